"""The calls that people type first, and leaving one out. CI runs these under both lines of ArviZ."""

from functools import cache
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import xarray as xr
from helpers import QUICK, all_pairs, fit, random_data
from stacks import LINKS, MILES, layered, waved

import sca_bayes as sca
from sca_bayes.data.splits import Side

pytestmark = [
    pytest.mark.arviz,
    pytest.mark.filterwarnings("ignore:ArviZ plots 40", "ignore:Estimated shape", "ignore:.*look binary"),
]

IS_OLD_LINE = az.__version__.startswith("0.")


def sparse_network():
    """So few links that a fit adds near misses. One age is blank."""
    whole = sca.datasets.make_multiplex(70).data
    people = whole.features.assign(age=lambda table: table["age"].where(table.index != "p001"))
    return sca.PairData.from_links(people, whole.pairs[whole.labels == 1][::9], 10)


CASES = {
    "sampled": (sca.SCA(), sparse_network),
    "layers": (sca.SCA(), lambda: layered(non_links=1, covariates=MILES)),
    "waves": (sca.SCA(), lambda: waved(non_links=1)),
    "counts": (sca.SCA(), lambda: random_data(kind="count", directed=True)),
    "ratings": (sca.SCA(), lambda: random_data(kind="rating", targets=np.eye(5))),
    "levels": (sca.SCA(), lambda: random_data(kind="ordinal")),
    "poster": (sca.SCA(14, sca.priors.LowRank(2), sca.priors.OR()), random_data),
    "null": (sca.SCA(0, terms=[], item_effects=False), random_data),
}


@cache
def fitted(case):
    model, make = CASES[case]
    return fit(model, data := make(), sca.infer.Langevin(draws=100, max_steps=200)), data


def n_quantities(exported):
    return sum(each[0, 0].size for each in exported.posterior.values())


@pytest.mark.parametrize(
    "case", [case if case == "sampled" else pytest.param(case, marks=pytest.mark.slow) for case in CASES]
)
def test_the_first_calls_need_no_arguments(case):
    result, data = fitted(case)
    exported = result.to_arviz(log_likelihood=True, posterior_predictive=True)
    summary = az.summary(result.to_arviz())
    assert len(summary) == n_quantities(exported) <= 40 and "leak" in summary.index
    check = az.plot_ppc if IS_OLD_LINE else az.plot_ppc_pava if data.kind == "link" else az.plot_ppc_dist
    for plot in (az.plot_trace, az.plot_forest, az.plot_rank, check):
        plot(exported)
        assert any(ax.has_data() for ax in plt.gcf().axes)
        plt.close("all")
    assert np.isfinite(az.loo(exported).se)
    other = fit(sca.SCA(0, terms=[]), data, QUICK["svi"]).to_arviz(log_likelihood=True)
    assert set(az.compare({"this": exported, "other": other}).index) == {"this", "other"}


def test_the_summary_takes_every_variable_and_the_saved_file(tmp_path):
    class Clashing(sca.priors.MetricPrior):
        def sample(self, n_components, features):
            shape = [n_components, len(features)]
            return sca.Metric(pyro.sample("metric", dist.Exponential(1.0).expand(shape).to_event(2)))

    result = fit(sca.SCA(1, Clashing()), random_data(), QUICK["svi"])
    everything = result.to_arviz(sites=True)
    assert len(az.summary(everything)) == n_quantities(everything) == 4 + 4 + 4 * 4 + 4 + 4
    result.save(tmp_path / "fit.nc")
    assert len(az.summary(az.from_netcdf(tmp_path / "fit.nc"))) == n_quantities(result.to_arviz()) == 4 + 4


def test_arviz_saves_the_pairs_whatever_their_waves_are_called(tmp_path):
    months = dict(zip(pd.period_range("2021-01", periods=4, freq="M"), LINKS.values()))
    result = fit(sca.SCA(0, terms=[]), waved(months), QUICK["svi"])
    result.to_arviz(log_likelihood=True).to_netcdf(str(tmp_path / "arviz.nc"), engine="h5netcdf")
    assert az.from_netcdf(tmp_path / "arviz.nc").constant_data["wave"][0] == "2021-01"


def test_what_the_brief_export_lacks_is_named_and_can_be_asked_for():
    result = fitted("layers")[0]
    with pytest.warns(UserWarning, match=r"lacks \d+ of the \d+ coefficients.*var_names"):
        brief = result.to_arviz().posterior
    whole = result.to_arviz(var_names="all").posterior
    assert whole.sizes["effect"] == result.effects()["term"].ne("Shift").sum() > brief.sizes["effect"]
    assert all(name in brief or name in brief.attrs["left_out"] for name in whole)
    assert list(brief.indexes.get("component", [])) == result.components().query("active").index.tolist()
    for name, values in brief.items():
        xr.testing.assert_equal(values, whole[name].sel(values.coords))
    asked = result.to_arviz(var_names=["metric_matrix", "coefficient"]).posterior
    assert list(asked) == ["metric_matrix", "coefficient"]
    metric = np.concatenate(asked["metric_matrix"].to_numpy())
    weights = np.einsum("skii->ski", metric)
    stretch = np.sqrt(np.median(weights, axis=0) / weights)
    typical = (metric * stretch[..., None] * stretch[..., None, :]).mean(axis=0)
    np.testing.assert_allclose(typical, result.metrics(), atol=1e-3)
    with pytest.raises(ValueError, match=r"no variable 'metric'.*'metric_matrix'"):
        result.to_arviz(var_names="metric")


@pytest.mark.parametrize("case", ["sampled", "layers", "waves"])
def test_the_pointwise_terms_add_up_to_the_fits_likelihood(case, tmp_path):
    class Fixed(sca.infer.Method):
        def run(self, problem):
            points, density = (
                0.4 * np.random.default_rng(0).standard_normal((3, problem.size)),
                problem.density,
            )
            self.values = [density.likelihood.value_and_grad(density.parameters(each))[0] for each in points]
            return sca.infer.Estimate(kind="independent", points=points[None])

    model, make = CASES[case]
    fit(model, data := make(), method := Fixed()).save(tmp_path / "fit.nc")
    exported = sca.load(tmp_path / "fit.nc").to_arviz(log_likelihood=True)
    np.testing.assert_allclose(exported.log_likelihood["link"][0].sum("pair"), method.values, rtol=2e-5)
    pairs = pd.DataFrame({name: each.to_numpy() for name, each in exported.constant_data.items()})
    given, labels = pairs[: len(data.labels)], exported.observed_data["link"].to_numpy()
    assert (given[["source", "target"]] == data.pairs).all(axis=None) and not given["is_added"].any()
    assert pairs["is_added"].sum() == len(pairs) - len(given) > 0
    assert labels.tolist() == [*data.labels, *[0] * pairs["is_added"].sum()]


def test_simulated_labels_are_kept_at_each_pairs_own_rate():
    result = fitted("sampled")[0]
    exported = result.to_arviz(log_likelihood=True, posterior_predictive=True)
    same = exported.posterior_predictive["link"] == exported.observed_data["link"]
    chances = np.exp(exported.log_likelihood["link"])
    assert abs((same - chances).sum()) < 4 * np.sqrt((chances * (1 - chances)).sum())


@pytest.mark.slow
def test_leaving_one_out_gives_what_a_refit_does():
    """Eight pairs tie in one layer, and four of them in the other, where a fit keeps them all: at rate 1."""
    pairs = np.random.default_rng(0).permutation(all_pairs(120))
    data = sca.PairData.from_layers(None, {"a": pairs[:8], "b": pairs[4:50]}, 10, ids=range(120))
    model = sca.SCA(0, item_effects=False, terms=[sca.terms.OtherLayers()])
    place = np.flatnonzero((data.layer == "b") & (data.pairs == pairs[4]).all(axis=1)).item()
    rest = data._take(Side(np.arange(len(data)) != place, 1.0), "training set")
    whole, refit = (
        fit(model, each, sca.infer.Langevin(draws=2000, min_steps=12_000)) for each in (data, rest)
    )
    expected, with_it = (each.predict(pairs[[4]], layer="b").iloc[0] for each in (refit, whole))
    error = 4 * expected["sd"] * np.sqrt(2 / 2000)  # of two means, each with an ESS of half its draws
    assert data.non_link_rate < 0.1 and with_it["probability"] - expected["probability"] > 2 * error

    left_out = az.loo(whole.to_arviz(log_likelihood=True), pointwise=True)
    by_arviz = np.exp((left_out.loo_i if IS_OLD_LINE else left_out.elpd_i)[place].item())
    listed = whole.surprising_links(99, label=1, layer="b").set_index(["source", "target"])["probability"]
    assert [by_arviz, listed[tuple(pairs[4])]] == pytest.approx([expected["probability"]] * 2, abs=error)


def test_a_fit_that_was_saved_without_its_added_non_links_says_so():
    result = sca.load(Path(__file__).parent.parent / "fixtures" / "format3_langevin_unseen_items.nc")
    for call in (result.surprising_links, lambda: result.to_arviz(log_likelihood=True)):
        with pytest.warns(sca.FitWarning, match="saved by version 0.1.*Fit again"):
            call()
