import hashlib
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from sklearn.decomposition import LatentDirichletAllocation

from sca_bayes import datasets
from sca_bayes.datasets import download


@pytest.mark.parametrize(
    ("load", "shape", "n_links"),
    [
        (datasets.load_lazega, (71, 7), 881),
        (datasets.load_facebook, (1045, 576), 26_749),
        (datasets.load_cora, (2708, 1433), 5278),
        (partial(datasets.load_nips, "tow"), (1642, 1000), 200_002),
    ],
)
def test_networks_have_their_published_sizes(load, shape, n_links, real_networks):
    network = load()
    assert (
        network.features.shape == shape and network.pair_data(1).labels.sum() == len(network.links) == n_links
    )


def test_nips_sections(real_networks):
    sizes = datasets.load_nips("bow").about["section"].value_counts()
    assert sizes.tolist() == [441, 271, 198, 175, 135, 128, 115, 94, 85]


@pytest.mark.parametrize(
    ("load", "shape", "n_links", "n_pairs"),
    [
        (datasets.load_swiss_climate, (34, 2), 207, 34 * 33),
        (partial(datasets.load_lazega, ["advice"], directed=True), (71, 7), 892, 71 * 70),
        (datasets.load_uk_faculty, (81, 1), 817, 81 * 80),
        (datasets.load_conflicts, (130, 3), 203, 130 * 129),
        (datasets.load_drug_receptors, (223, 223), 635, 223 * 95),
        (datasets.load_sheep, (28, 1), 250, 28 * 27),
        (datasets.load_mammals, (30, 288), 435, 30 * 29 // 2),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_relations_have_their_published_sizes(load, shape, n_links, n_pairs, real_networks):
    network = load()
    data = network.pair_data("all")
    assert (network.features.shape, np.count_nonzero(data.labels), len(data)) == (shape, n_links, n_pairs)


def test_advice_is_mostly_sought_from_seniors(real_networks):
    asker, adviser = datasets.load_lazega(["advice"], directed=True).links.T
    assert (adviser < asker).sum() == 618
    assert len(datasets.load_lazega(["advice"]).links) == 717


def test_swiss_covariates_run_from_sender_to_receiver(real_networks):
    network = datasets.load_swiss_climate()
    covariates, links = network.covariates, set(map(tuple, network.links))
    assert ("AB", "AA") in links and ("AA", "AB") not in links
    assert covariates["ally"].loc["AC", "AB"] == -1 and covariates["ally"].loc["AB", "AC"] == 0
    assert covariates["shared_forums"].loc["AA", ["AB", "AD", "AH"]].tolist() == [0, 1, 0]
    assert network.features["type"].nunique() == 5


def test_conflicts_have_the_covariates_of_their_file(real_networks):
    network = datasets.load_conflicts()
    at = {name: square.loc["AFG", "ALB"] for name, square in network.covariates.items()}
    assert at == pytest.approx({"distance": 4.33, "shared_igos": 18.91})
    assert network.features.loc["AFG"].tolist() == pytest.approx([np.log(24.78), np.log(19.29), -4.64])


def test_values_belong_to_their_pairs(real_networks):
    sheep, mammals = (
        dict(zip(map(tuple, data.pairs), data.labels))
        for data in (datasets.load_sheep().pair_data(), datasets.load_mammals().pair_data())
    )
    assert (sheep[2, 3], sheep[3, 2], sum(sheep.values())) == (0, 8, 658)
    assert mammals["bison", "cow"] == pytest.approx(0.6079, abs=1e-4)


def test_r_files_name_the_extra_that_reads_them(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(ImportError, match=r"sca-bayes\[datasets\]"):
        datasets.load_sheep()


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    (served := tmp_path / "served" / "repo").mkdir(parents=True)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served.parent))
    Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("SCA_BAYES_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "_HOST", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(download, "_FILES", {"a.txt": ("repo", hashlib.sha256(b"right").hexdigest())})
    yield served / "a.txt"
    server.shutdown()
    server.server_close()


def test_a_download_is_checked_and_kept(upstream):
    with pytest.raises(OSError, match="SCA_BAYES_DATA"):
        download.fetch("a.txt")
    upstream.write_bytes(b"wrong")
    with pytest.raises(ValueError, match="SHA256"):
        download.fetch("a.txt")
    upstream.write_bytes(b"right")
    download.fetch("a.txt")
    upstream.unlink()
    assert download.fetch("a.txt").read_bytes() == b"right"


def test_a_damaged_copy_is_named_and_a_download_is_as_readable_as_its_folder(upstream, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache").chmod(0o750)
    (tmp_path / "cache" / "a.txt").write_bytes(b"wrong")
    with pytest.raises(OSError, match="damaged"):
        download.fetch("a.txt")
    upstream.write_bytes(b"right")
    path = download.fetch("a.txt")
    assert path.read_bytes() == b"right" and path.stat().st_mode & 0o777 == 0o640


def test_nips_topics_load_without_a_writable_cache(real_networks, tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # no directory can be made under a file, even by root
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "file" / name)
    small_lda = LatentDirichletAllocation(2, max_iter=1, max_doc_update_iter=1, random_state=0)
    monkeypatch.setattr("sca_bayes.datasets.nips.LatentDirichletAllocation", lambda **_: small_lda)
    features = datasets.load_nips("top").features
    np.testing.assert_allclose(np.square(features).sum(axis=1), np.ones(1642))


def test_credits_state_the_licences_and_citations(real_networks):
    assert "CC BY-SA 2.0 UK" in datasets.load_uk_faculty().credit
    credit = datasets.load_primary_school().credit
    assert all(text in credit for text in ("CC BY-NC-SA 3.0", "Stehlé", "Gemmetto"))
