"""Every kind of network and model, from files to predictions, against the same call in Python."""

import io
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import all_pairs, fit

import sca_bayes as sca
from sca_bayes import fitting
from sca_bayes.cli import main

RNG = np.random.default_rng(0)
ITEMS = pd.DataFrame({"x": RNG.normal(size=12), "team": list("abc") * 4}, list("ABCDEFGHIJKL"))
FILMS = pd.DataFrame({"x": [1.0, 2, 4, 3]}, list("ABYZ"))  # ids and a column that the items have too
PAIRS = pd.DataFrame(ITEMS.index.to_numpy()[all_pairs(12)], columns=["source", "target"])
PAIRS = PAIRS.assign(n=RNG.poisson(0.7, 66), stars=RNG.normal(3, 1, 66).round(1))
PAIRS = PAIRS.assign(said=(PAIRS["n"] > 0) * 1, grade=np.array(["low", "mid", "top"])[PAIRS["n"].clip(0, 2)])
LINKS = PAIRS.loc[PAIRS["n"] > 0, ["source", "target"]]
SEEN = pd.DataFrame([(a, b) for a in ITEMS.index for b in FILMS.index if RNG.random() < 0.4])
GAPS = pd.DataFrame(abs(np.arange(12)[:, None] - np.arange(12)), ITEMS.index, ITEMS.index)
BRIEF = sca.infer.MAP(max_iterations=5)

pytestmark = pytest.mark.filterwarnings("ignore::sca_bayes.FitWarning")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(fitting._METHODS, "map", lambda: BRIEF)
    for name, table in {"items": ITEMS, "films": FILMS, "gaps": GAPS}.items():
        table.to_csv(f"{name}.csv", index_label="id")
    for name, table in {"pairs": PAIRS[:50], "links": LINKS, "seen": SEEN}.items():
        table.rename(columns={0: "source", 1: "target"}).to_csv(f"{name}.csv", index=False)


def fitted(arguments):
    assert main(["fit", *arguments.split(), "--method", "map", "-o", "fit.nc"]) == 0
    return sca.load("fit.nc")


def predicted(arguments=""):
    assert main(["predict", "fit.nc", *arguments.split(), "-o", "out.csv"]) == 0
    return pd.read_csv("out.csv")


def assert_same(table, expected):
    assert list(table) == [*expected.columns[:6], "reason", *expected.columns[6:]] and len(table) > 0
    pd.testing.assert_frame_equal(table.drop(columns="reason"), expected, check_dtype=False, rtol=1e-4)


def valued(column, kind):
    return sca.PairData.from_values(ITEMS, PAIRS[:50], column[:50], kind)


KINDS = {
    "links.csv": lambda: sca.PairData.from_links(None, LINKS),
    "items.csv links.csv --directed --covariate-matrix gaps.csv": lambda: sca.PairData.from_links(
        ITEMS, LINKS, directed=True, covariates={"gaps": GAPS}
    ),
    "items.csv seen.csv --targets films.csv": lambda: sca.PairData.from_links(ITEMS, SEEN, targets=FILMS),
    "seen.csv --two-mode": lambda: sca.PairData.from_links(None, SEEN, targets=FILMS[[]]),
    "items.csv pairs.csv --labels said": lambda: sca.PairData(ITEMS, PAIRS[:50], PAIRS["said"][:50]),
    "items.csv pairs.csv --values n --kind count": lambda: valued(PAIRS["n"], "count"),
    "items.csv pairs.csv --values stars --kind rating": lambda: valued(PAIRS["stars"], "rating"),
    "items.csv pairs.csv --values grade --levels low,mid,top": lambda: valued(
        pd.Categorical(PAIRS["grade"], ordered=True), "ordinal"
    ),
}


@pytest.mark.parametrize(
    "arguments", [pytest.param(each, marks=pytest.mark.slow if "pairs.csv" in each else []) for each in KINDS]
)
def test_the_command_fits_and_ranks_as_python_does(arguments):
    fitted(f"{arguments} --components 1")
    assert_same(predicted("--top 4"), fit(sca.SCA(1), KINDS[arguments](), BRIEF).top_links(4))


def test_flags_choose_the_model(capsys):
    result = fitted("items.csv links.csv --components 1 --no-positions --no-item-effects --terms closure")
    assert set(result.effects()["term"]) == {"Closure"} and result.posterior.draws.latents is None
    assert "off; turn on with --item-effects\n" in capsys.readouterr().out
    null = fitted("items.csv links.csv --components 0 --no-terms")
    assert null.components().empty and null.effects().empty
    assert set(predicted()["reason"]) == {"leak: unexplained"}


def test_new_items_and_new_targets():
    result = fitted("items.csv seen.csv --targets films.csv --components 1")
    new, film = pd.DataFrame({"team": ["a"], "x": [0.3]}, ["N"]), pd.DataFrame({"x": [2.5]}, ["N"])
    new.to_csv("new.csv")
    film.to_csv("film.csv")
    Path("ask.txt").write_text("N N\nA N\nN A\n")
    expected = result.predict([("N", "N"), ("A", "N"), ("N", "A")], new, targets=film)
    assert_same(predicted("--pairs ask.txt --features new.csv --targets film.csv"), expected)
    assert predicted("--targets film.csv")["target"].tolist() == ["N"] * 12
    assert set(predicted("--item Z")["target"]) == {"Z"}


def test_covariates_of_a_new_item(capsys):
    result = fitted("items.csv links.csv --covariate-matrix gaps.csv --components 1 --terms covariates")
    (new := pd.DataFrame({"team": ["a"], "x": [0.3]}, ["N"])).to_csv("new.csv")
    Path("ask.csv").write_text("source,target,gaps\nN,A,1\nB,N,9\n")
    Path("row.csv").write_text("id,A,B\nN,1,9\n")
    expected = result.predict([("N", "A"), ("B", "N")], new, covariates={"gaps": [1, 9]})
    for flags in ("--covariates ask.csv", "--covariate-matrix gaps=row.csv"):
        assert_same(predicted(f"--pairs ask.csv --features new.csv {flags}"), expected)
    assert "unknown for" not in capsys.readouterr().err
    predicted("--pairs ask.csv --features new.csv")
    assert "Give them with --covariates." in capsys.readouterr().err


def test_output_is_utf8_whatever_the_code_page_which_is_left_as_it_was(monkeypatch):
    data = sca.PairData.from_links(None, LINKS.replace("A", "Łucja"))
    fit(sca.SCA(0, terms=[]), data, BRIEF).save("fit.nc")
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["predict", "fit.nc", "--item", "Łucja"]) == 0
    assert '"Łucja"'.encode() in stream.buffer.getvalue() and stream.encoding == "cp1252"


def test_a_new_item_of_a_fit_with_no_features():
    result = fitted("links.csv --components 1")
    Path("new.csv").write_text("id\nN\n")
    assert_same(predicted("--features new.csv"), result.top_links(features=pd.DataFrame(index=["N"])))


def test_the_top_leaves_out_held_out_links():
    result = fitted("items.csv links.csv --test-size 0.3 --components 1")
    links = set(map(tuple, LINKS.to_numpy()))
    top = set(map(tuple, predicted("--top 66").to_numpy()[:, :2]))
    assert len(top) == 66 - len(links) and not top & links
    assert top == set(map(tuple, result.top_links(66).to_numpy()[:, :2]))


def test_an_interval_for_a_new_value():
    result = fitted("items.csv pairs.csv --values n --kind count --components 1")
    assert_same(predicted("--pairs links.csv --of value"), result.predict(LINKS, of="value"))
    top = predicted("--top 3 --of value")
    assert len(top) == 3 and (top["upper"] % 1 == 0).all() and predicted("--top 3")["upper"].isna().all()


@pytest.mark.slow
def test_every_output_holds_the_same_links_and_reads_back_as_pairs(capsys):
    ids = [f"={uuid.UUID(int=n)}" if n % 2 else uuid.UUID(int=n) for n in range(12)]
    data = sca.PairData(ITEMS.set_axis(ids), np.array(ids)[all_pairs(12)], PAIRS["said"], directed=True)
    fit(sca.SCA(1), data, BRIEF).save("fit.nc")
    expected = predicted("--top 5").sort_values(["source", "target"], ignore_index=True)
    assert expected["source"].str.startswith("'=").any() or expected["target"].str.startswith("'=").any()
    for name in ("top.csv", "top.tsv", "top.parquet", "top.gexf", "top.graphml"):
        assert main(["predict", "fit.nc", "--top", "5", "-o", name]) == 0
        again = predicted(f"--pairs {name}").sort_values(["source", "target"], ignore_index=True)
        pd.testing.assert_frame_equal(again, expected.drop(columns="false_share"), rtol=1e-4)
    reasons = nx.get_edge_attributes(nx.read_gexf("top.gexf"), "reason")
    assert sorted(reasons.values()) == sorted(expected["reason"])
    assert main(["predict", "fit.nc", "-o", "top.xlsx"]) == 1 and ".parquet" in capsys.readouterr().err
    if hasattr(os, "mkfifo"):
        os.mkfifo(pipe := Path("pipe"))
        with ThreadPoolExecutor(1) as pool:
            received = pool.submit(pipe.read_bytes)
            assert main(["predict", "fit.nc", "--top", "5", "-o", "pipe"]) == 0
        assert pipe.is_fifo() and len(pd.read_csv(io.BytesIO(received.result()))) == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("items.csv links.csv -o absent/fit.nc", "there is no folder"),
        ("items.csv links.csv -o fit.nc --components -1", "--components must be"),
        ("items.csv links.csv -o fit.nc --components 0 --positions", "has none"),
        ("items.csv links.csv -o fit.nc --test-size 0.001", "--test-size 0.001 holds out 0"),
    ],
)
def test_mistakes_are_found_before_the_fit(arguments, message, monkeypatch, capsys):
    monkeypatch.setattr(sca, "fit", lambda *_, **__: pytest.fail("The fit began."))
    assert main(["fit", *arguments.split()]) == 1 and message in capsys.readouterr().err


def test_a_term_that_does_not_suit_the_data_names_the_flag(capsys):
    assert main(["fit", "items.csv", "links.csv", "-o", "fit.nc", "--terms", "reciprocity"]) == 1
    assert "--directed" in capsys.readouterr().err


def test_a_link_that_a_term_explains_names_it():
    cliques = [(a, b) for a, b in all_pairs(24) if a // 6 == b // 6]
    data = sca.PairData.from_links(None, cliques[1:], "all")
    fit(sca.SCA(0, terms=[sca.terms.Closure()]), data, sca.infer.MAP(max_iterations=30)).save("fit.nc")
    Path("ask.txt").write_text("0 1\n0 23\n")
    assert predicted("--pairs ask.txt")["reason"].tolist() == ["leak: raised by Closure", "leak: unexplained"]


def test_a_warning_is_said_once_and_a_huge_request_is_refused(monkeypatch, capsys):
    fitted("items.csv links.csv --components 1")
    Path("new.csv").write_text("id,x,team\nN,0,z\n")
    predicted("--features new.csv")
    assert capsys.readouterr().err.count("never saw") == 1
    assert main(["fit", "items.csv", "links.csv", "-o", "fit.nc", "--components", str(10**10)]) == 1
    assert "10,000,000,000 components would take" in capsys.readouterr().err
    result = sca.load("fit.nc")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=5000))
    with pytest.raises(sca.TooLargeError, match="top 1,000,000 pairs"):
        result.top_links(10**6)


def test_two_modes_in_a_graph_that_does_not_mark_them_are_refused(capsys):
    nx.write_graphml(nx.path_graph(7), "both.graphml")
    assert main(["fit", "both.graphml", "--two-mode", "-o", "fit.nc"]) == 1
    assert "who a target" in capsys.readouterr().err
