"""Every kind of data, under every method, through everything that a result offers."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from helpers import QUICK, all_pairs, fit

import sca_bayes as sca
from sca_bayes.analyse.search import top_links
from sca_bayes.backend.log_odds import log_odds

N, T = 16, 7


def table(count, prefix, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "age": rng.normal(40, 10, count),
        "size": rng.random(count),
        "team": rng.choice(["a", "b"], count),
    }
    items = pd.DataFrame(columns, index=[f"{prefix}{i}" for i in range(count)])
    items.iloc[0, 1] = np.nan
    return items


ITEMS, TARGETS = table(N, "i"), table(T, "t", 1).add_prefix("its ")
NEW, NEW_TARGETS = table(3, "new", 2), table(2, "new target", 3).add_prefix("its ")
IDS = ITEMS.index.to_numpy()
UNORDERED, ORDERED = IDS[all_pairs(N)], IDS[np.argwhere(~np.eye(N, dtype=bool))]
ACROSS = np.array([(a, b) for a in ITEMS.index for b in TARGETS.index], dtype=object)
MILES = {"miles": np.abs(np.subtract.outer(*[np.random.default_rng(4).random(N)] * 2))}
LEVELS = pd.CategoricalDtype(["low", "middle", "high"], ordered=True)


class Elder(sca.terms.Term):
    def columns(self, pairs):
        return {"age": np.maximum(*pairs.feature("age"))}


def some(pairs, fraction):
    return pairs[np.random.default_rng(5).random(len(pairs)) < fraction]


def with_values(pairs, kind, make, **options):
    pairs = some(pairs, 0.7)
    values = make(np.random.default_rng(6).random(len(pairs)))
    return sca.PairData.from_values(ITEMS, pairs, values, kind, **options)


from_links = sca.PairData.from_links
OWN_TERMS = [sca.terms.Traits(), sca.terms.Covariates(), sca.terms.Closure(), Elder()]
# A model, its data, and every pair that could be asked about.
CASES = {
    "terms": (
        sca.SCA(2, terms=OWN_TERMS),
        from_links(ITEMS, some(UNORDERED, 0.2), 2, covariates=MILES),
        UNORDERED,
    ),
    "directed": (sca.SCA(2, shift=True), from_links(ITEMS, some(ORDERED, 0.2), 2, directed=True), ORDERED),
    "two modes": (sca.SCA(2), from_links(ITEMS, some(ACROSS, 0.25), 2, targets=TARGETS), ACROSS),
    "count": (
        sca.SCA(2),
        with_values(ORDERED, "count", lambda u: np.floor(-2 * np.log(u)), directed=True),
        ORDERED,
    ),
    "rating": (sca.SCA(2), with_values(ACROSS, "rating", lambda u: 20 + 7 * u, targets=TARGETS), ACROSS),
    "ordinal": (
        sca.SCA(2),
        with_values(
            UNORDERED, "ordinal", lambda u: pd.Categorical.from_codes((3 * u).astype(int), dtype=LEVELS)
        ),
        UNORDERED,
    ),
    "no features": (sca.SCA(2), from_links(None, some(UNORDERED, 0.3), 2), UNORDERED),
    "no components": (sca.SCA(0), from_links(ITEMS, some(UNORDERED, 0.2), 2), UNORDERED),
}


class Watched(sca.infer.Method):
    def __init__(self, method):
        self.method = method

    def run(self, problem):
        self.problem, self.estimate = problem, self.method.run(problem)
        return self.estimate


@cache
def fitted(case, method):
    watched = Watched(QUICK[method])
    return fit(*CASES[case][:2], watched), watched


def combinations():
    """`make test` gives each kind of data one method, in turn."""
    for i, case in enumerate(CASES):
        for j, method in enumerate(QUICK):
            marks = [pytest.mark.xdist_group(case)] + [pytest.mark.slow] * (j != (i + 2) % len(QUICK))
            yield pytest.param(case, method, marks=marks)


for_every_fit = pytest.mark.parametrize(("case", "method"), list(combinations()))


@for_every_fit
def test_predictions_are_the_fitted_models_own(case, method):
    """On training pairs, at the method's own points, before components were matched and sorted."""
    (result, watched), data = fitted(case, method), CASES[case][1]
    likelihood, points = watched.problem.program.likelihood, watched.estimate.points[0]
    if (latents := watched.estimate.item_effects) is not None:  # they are drawn on demand, so hold them still
        points = np.column_stack([points, np.tile(latents[0], (len(points), 1))])
        draws = replace(result.posterior.draws, latent_sd=0 * result.posterior.draws.latent_sd)
        result = sca.Result(replace(result.posterior, draws=draws))
    found, is_whole = result.link_draws(data)[0].to_numpy(), ~np.isin(data.pairs, ["i0", "t0"]).any(axis=1)
    pointwise = result.to_arviz(log_likelihood=True).log_likelihood["link"][0] if len(points) > 1 else None
    for draw in {0, len(points) - 1}:
        theta = watched.problem.density.parameters(points[draw]).map(torch.tensor)
        link = likelihood.observation.combined(*log_odds(theta, likelihood.rows)[:2])
        calibrated = torch.from_numpy(result.posterior.calibrate(link.numpy(), 0))
        expected = likelihood.observation.mean(calibrated, theta.observation)[: len(data)]
        np.testing.assert_allclose(found[draw, is_whole], expected[is_whole], rtol=1e-3, atol=1e-5)
        if pointwise is not None:
            labels = likelihood.observation.distribution(link, theta.observation, likelihood.rows.rates)
            expected = labels.log_prob(torch.tensor(likelihood.rows.labels))
            np.testing.assert_allclose(pointwise[draw], expected, rtol=1e-3, atol=1e-3)


@for_every_fit
def test_the_tables_agree_with_each_other(case, method):
    result, (model, data, every) = fitted(case, method)[0], CASES[case]
    predicted, has_draws = result.predict(every), method in ("svi", "langevin", "nuts")
    mean = predicted["probability" if data.kind == "link" else "mean"]
    np.testing.assert_allclose(mean, result.link_draws(every).mean(["chain", "draw"]))
    assert (predicted["lower"] <= predicted["upper"]).all() == has_draws
    new = result.predict(every, of="value")
    assert not has_draws or new["sd"].mean() > predicted["sd"].mean()
    if every is not ACROSS:
        assert np.allclose(result.predict(every[:, ::-1])[mean.name], mean) != data.directed

    reasons = result.explain(every)
    assert list(reasons) == [*range(model.n_components), "leak"]
    assert (reasons.sum(axis=1) > 0.999).all() and (reasons < 1.001).all(axis=None)
    effects, posterior = result.effects().query("term != 'Shift'"), result.to_arviz(sites=True).posterior
    np.testing.assert_allclose(effects["mean"], posterior["coefficient"].mean(["chain", "draw"]), atol=1e-6)
    shifts, columns = (
        result.contributions(data),
        fitted(case, method)[1].problem.program.likelihood.rows.columns,
    )
    assert set(shifts) >= set(effects["term"])
    np.testing.assert_allclose(columns.mean(axis=0), 0, atol=1e-4)  # over the data and any added non-links
    slopes = result.posterior.draws.flat.coefficients.mean(axis=0)[0]
    np.testing.assert_allclose(shifts.sum(axis=1), columns[: len(data)] @ slopes, atol=1e-4)
    items = result.items()
    assert sorted(items.index) == sorted(set(every.ravel()))
    assert np.isfinite(items[["sender", "receiver"] if data.directed else "effect"]).all(axis=None)
    assert len(result.components()) == len(result.feature_weights()) == model.n_components
    assert "SCA fit" in repr(result) and "SCA fit" in result._repr_html_()


@for_every_fit
def test_top_links_equal_scoring_every_pair(case, method, monkeypatch):
    result, (_, data, every) = fitted(case, method)[0], CASES[case]
    key = tuple if data.directed else frozenset
    known = set(map(key, data.pairs[data.labels == 1] if data.kind == "link" else data.pairs))
    scored = result.predict([pair for pair in every if key(pair) not in known])
    name = scored.columns[2]
    touching = scored[(scored[["source", "target"]] == "i3").any(axis=1)]
    for limit in (top_links.EXHAUSTIVE_PAIRS, 0):  # with 0, it has to search for candidates
        monkeypatch.setattr(top_links, "EXHAUSTIVE_PAIRS", limit)
        np.testing.assert_allclose(result.top_links(8)[name], scored[name].nlargest(8), rtol=1e-5)
        np.testing.assert_allclose(result.top_links(2, "i3")[name], touching[name].nlargest(2), rtol=1e-5)


def ask_about_newcomers(result, case):
    if case == "no features":
        return result.predict([("new0", "i1"), ("new0", "new1")], NEW[[]])
    if CASES[case][2] is ACROSS:
        pairs = [("new0", "t1"), ("i1", "new target0"), ("new1", "new target1")]
        return result.predict(pairs, NEW, targets=NEW_TARGETS)
    return result.predict([("new0", "i1"), ("i2", "new1"), ("new1", "new2")], NEW)


@for_every_fit
def test_a_fit_comes_back_with_the_same_answers(case, method, tmp_path):
    result, every = fitted(case, method)[0], CASES[case][2]
    result.save(tmp_path / "fit.nc")
    loaded = sca.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(result)
    for name, arguments in {"predict": [every], "contributions": [every], "effects": [], "items": []}.items():
        pd.testing.assert_frame_equal(*(getattr(each, name)(*arguments) for each in (loaded, result)))
    xr.testing.assert_equal(*(each.to_arviz(sites=True).posterior for each in (loaded, result)))
    if case == "terms":
        with pytest.raises(ValueError, match=r"new items.*terms=\[Elder"):
            ask_about_newcomers(loaded, case)
        with pytest.raises(ValueError, match=r"a contrast.*terms=\[Elder"):
            loaded.contrast("age")
        loaded = sca.load(tmp_path / "fit.nc", terms=[Elder()])
        pd.testing.assert_series_equal(loaded.contrast("age"), result.contrast("age"))
    newcomers = ask_about_newcomers(loaded, case)
    assert np.isfinite(newcomers.iloc[:, 2]).all()
    pd.testing.assert_frame_equal(newcomers, ask_about_newcomers(result, case))


@pytest.mark.parametrize(
    ("model", "case", "message"),
    [
        (sca.SCA(shift=True), "terms", "directed=True"),
        (sca.SCA(terms=[sca.terms.Reciprocity()]), "two modes", "Reciprocity.*directed=True"),
        (sca.SCA(terms=[sca.terms.Covariates()]), "directed", "Covariates.*covariates="),
        (sca.SCA(terms=[sca.terms.Traits()]), "no features", "Traits.*no features"),
        (sca.SCA(positions=False), "no features", "positions=True"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused_by_name(model, case, message):
    with pytest.raises(ValueError, match=message):
        fit(model, CASES[case][1])


def test_matching_components_moves_their_positions_and_shifts_too():
    class Rolled(sca.infer.Method):
        def run(self, problem):
            sites = problem.sites(np.random.default_rng(0).standard_normal(problem.size))
            axes = {site.name: 0 for site in problem.density.component_sites} | {"position_raw": -1}
            rolled = {
                name: value.roll(1, axes[name]) if name in axes else value for name, value in sites.items()
            }
            both = {name: torch.stack([sites[name], rolled[name]])[None] for name in sites}
            return sca.infer.Estimate(kind="independent", sites=both)

    model = sca.SCA(3, sca.priors.Diagonal(1.0), positions=True, shift=True)
    result = fit(model, CASES["directed"][1], Rolled())
    complete_pairs = ORDERED[(ORDERED != "i0").all(axis=1)]  # each draw has its own imputation of i0
    np.testing.assert_allclose(*result.link_draws(complete_pairs)[0], atol=1e-5)
    xr.testing.assert_allclose(*result.to_arviz(sites=True).posterior.drop_vars("draw")["position_raw"][0])


@pytest.mark.slow
def test_counts_with_no_zero_fit_and_say_what_unlisted_pairs_mean(tmp_path):
    rng, pairs = np.random.default_rng(0), np.column_stack(np.triu_indices(15, 1))
    x = rng.standard_normal((15, 2))
    counts = 1 + rng.poisson(20 * np.exp(-(np.diff(x[pairs, 0])[:, 0] ** 2)))
    with pytest.warns(sca.DataWarning, match="taken as unobserved"):
        data = sca.PairData.from_values(x, pairs[:90], counts[:90])
    result = fit(sca.SCA(1), data, sca.infer.SVI(draws=50))
    assert np.corrcoef(result.predict(pairs[90:])["mean"], counts[90:])[0, 1] > 0.7
    assert result.diagnose().ok and result.components()["share_upper"].max() <= 1
    sca.plots.write_report(result, tmp_path / "report.html")
