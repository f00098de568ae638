import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import xarray as xr
from helpers import QUICK, fit, random_data

import sca_bayes as sca
from sca_bayes.io.netcdf import write_groups

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.mark.filterwarnings("ignore:.*test pairs are training pairs")
@pytest.mark.parametrize("method", QUICK)
@pytest.mark.parametrize("options", [{"blanks": True}, {"sparse": True, "rate": 0.5}])
def test_a_fit_comes_back_whole(method, options, tmp_path):
    data = random_data(**options)
    result = fit(sca.SCA(2, item_effects=True), data, QUICK[method]).with_scores(data)
    result.save(tmp_path / "fit.nc")
    loaded = sca.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(result)
    pd.testing.assert_frame_equal(loaded.predict(data.pairs), result.predict(data.pairs), check_exact=True)
    pd.testing.assert_series_equal(loaded.held_out_scores, result.held_out_scores)
    xr.testing.assert_equal(*(each.to_arviz(sites=True).posterior for each in (loaded, result)))


@pytest.mark.arviz
def test_arviz_opens_the_file(chains, tmp_path):
    chains.save(tmp_path / "fit.nc")
    opened = az.from_netcdf(tmp_path / "fit.nc")
    assert (opened.posterior["bias"] == chains.to_arviz().posterior["bias"]).all()
    assert len(az.summary(opened, var_names=["bias"])) == 2


@pytest.mark.slow
def test_a_new_process_needs_no_prior_class(tmp_path):
    class Private(sca.priors.MetricPrior):
        def sample(self, n_components, features):
            return sca.Metric(
                pyro.sample("v", dist.Exponential(1.0).expand([n_components, len(features)]).to_event(2))
            )

    result = fit(sca.SCA(2, Private(), item_effects=True), random_data(blanks=True), QUICK["svi"])
    result.save(tmp_path / "fit.nc")
    code = "import sca_bayes as sca; print(sca.load('fit.nc').predict([(0, 1)])['upper'][0])"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert float(printed) == result.predict([(0, 1)])["upper"][0]


@pytest.mark.arviz
@pytest.mark.filterwarnings("ignore:MAP gives one estimate")
@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.nc")), ids=lambda path: path.name)
def test_fits_saved_by_releases_still_predict_the_same(path):
    expected, result = pd.read_csv(path.with_suffix(".csv")), sca.load(path)
    found, is_seen = result.predict(expected), np.full(len(expected), True)
    if "unseen" in path.name:  # these answers are learned anew
        is_seen = expected[["source", "target"]].isin(list(result.items().query("seen").index)).all(axis=1)
        assert is_seen.any() and not is_seen.all() and found["probability"].between(0.001, 0.999).all()
    pd.testing.assert_frame_equal(found[is_seen], expected[is_seen], atol=1e-5)
    score_count = 8 if "waves" in path.name else 4 if "raters" in path.name else 6
    score_count += 3 * (result.posterior.calibration is not None)  # the scores over all pairs
    assert len(result.history) and len(result.held_out_scores) == score_count and "SCA fit" in repr(result)
    assert "item_effect_raw" in result.to_arviz(log_likelihood=True, sites=True).posterior


def test_a_fit_whose_terms_acted_in_the_gate_keeps_its_answers_when_saved_again(tmp_path):
    path = FIXTURES / "format2_svi_directed_counts.nc"
    sca.load(path).save(tmp_path / "again.nc")
    expected, result = pd.read_csv(path.with_suffix(".csv")), sca.load(tmp_path / "again.nc")
    pd.testing.assert_frame_equal(result.predict(expected), expected, atol=1e-5)
    assert result.effects()["rate_ratio"].isna().all()


def test_unreadable_files_name_the_cause(people_fit, tmp_path):
    path = tmp_path / "fit.nc"
    people_fit.save(path)
    whole = path.read_bytes()
    write_groups({}, {"sca_bayes_format": 99}, path)
    with pytest.raises(ValueError, match="version 99"):
        sca.load(path)
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ValueError, match="truncated"):
        sca.load(path)
    xr.Dataset({"x": ("n", np.ones(3))}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="not a fit"):
        sca.load(path)


def test_an_interrupted_save_leaves_the_old_file(people_fit, tmp_path, monkeypatch):
    def interrupted(self, path, **_):
        path.write(b"half")
        raise KeyboardInterrupt

    (tmp_path / "fit.nc").write_text("old")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", interrupted)
    with pytest.raises(KeyboardInterrupt):
        people_fit.save(tmp_path / "fit.nc")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
