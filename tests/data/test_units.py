"""A column's unit must not change a fit, and a log scale or an outlier must be handled alike everywhere."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import QUICK, all_pairs, fit
from scipy.special import expit

import sca_bayes as sca
from sca_bayes.data.training import prepare
from sca_bayes.model.assembly import assemble

pytestmark = pytest.mark.filterwarnings("ignore::sca_bayes.DataWarning")

RNG, PAIRS = np.random.default_rng(0), all_pairs(60)
COLUMNS = {
    "skewed": 10 ** RNG.uniform(-12, -1, 60),
    "skewed_with_zeros": RNG.lognormal(0, 2.5, 60) * (RNG.random(60) < 0.8),
    "proportion_with_outlier": np.append(RNG.uniform(0, 0.01, 59), 0.9),
    "flag": 1.0 * (RNG.random(60) < 0.3),
    "mostly_zero": RNG.uniform(1, 5, 60) * (RNG.random(60) < 0.2),
    "normal": RNG.normal(size=60),
}
LABELS = RNG.random(len(PAIRS)) < expit(np.ptp(COLUMNS["normal"][PAIRS], axis=1) * 1.5 - 3)


def build_design(features, **options):
    """The encoded features and the terms' columns, which are all that the likelihood reads."""
    rows = assemble(sca.SCA(), *prepare(sca.PairData(features, PAIRS, LABELS, **options)))[1].likelihood.rows
    return sp.csr_array(rows.items.values).toarray(), rows.columns


def assert_same_design(actual, expected):
    for each, other in zip(actual, expected):
        np.testing.assert_allclose(each, other, atol=2e-3)


@pytest.mark.parametrize("factor", [1e-13, 1e6])
@pytest.mark.parametrize("name", COLUMNS)
def test_rescaled_column_gives_the_same_design(name, factor):
    items = pd.DataFrame(COLUMNS)
    assert_same_design(build_design(items.assign(**{name: items[name] * factor})), build_design(items))


@pytest.mark.parametrize("width", [6, 150])
def test_rescaled_counts_give_the_same_design(width):
    rng = np.random.default_rng(1)
    counts = rng.poisson(0.3, (60, width)).astype(float)
    rescaled = counts * 10 ** rng.uniform(-4, 4, width)
    assert_same_design(build_design(sp.csr_array(rescaled)), build_design(sp.csr_array(counts)))


def test_rescaled_covariate_gives_the_same_design():
    matrix = np.triu(np.random.default_rng(2).uniform(0, 0.01, (60, 60)), 1)
    matrix[0, 1] = 0.9
    assert_same_design(*(build_design(None, covariates={"c": (matrix + matrix.T) * x}) for x in (1, 1000)))


@pytest.mark.parametrize("power", [1, 0.5])
def test_topic_proportions_stay_linear_in_any_unit(power):
    rng = np.random.default_rng(3)
    topics = rng.dirichlet(np.full(12, 0.05), 60) ** power * 10 ** rng.uniform(-3, 3, 12)
    items = pd.DataFrame(topics).add_prefix("topic").assign(mass=COLUMNS["skewed"])
    assert list(prepare(sca.PairData(items, PAIRS, LABELS))[0].items.encoder.warps) == ["mass"]


def test_shift_on_a_log_scale_is_a_ratio():
    rng = np.random.default_rng(4)
    log_masses = rng.uniform(-9, -1, 70)
    links = np.argwhere(rng.random((70, 70)) < 0.9 * np.exp(-2 * (log_masses - log_masses[:, None] - 2) ** 2))
    data = sca.PairData.from_links(pd.DataFrame({"mass": 10**log_masses}), links, directed=True)
    result = fit(sca.SCA(1, graph_terms=False), data, sca.infer.SVI(draws=100))
    (shift,) = result.effects().query("term == 'Shift'").itertuples()
    assert shift.unit == "doubling" and shift.odds_ratio == pytest.approx(100, rel=0.25)
    assert f"{shift.odds_ratio:.3g} times" in repr(result)


def test_coefficient_on_a_log_scale_is_per_doubling():
    rng = np.random.default_rng(5)
    doublings = rng.normal(0, 3.5, 60)
    labels = rng.random(len(PAIRS)) < expit(0.3 * doublings[PAIRS].sum(axis=1) - 1)
    data = sca.PairData(pd.DataFrame({"mass": 1e-6 * 2**doublings}), PAIRS, labels)
    result = fit(sca.SCA(0, item_effects=False, terms=[sca.terms.Traits()]), data, "map")
    (effect,) = result.effects().itertuples()
    assert effect.unit == "doubling" and effect.mean == pytest.approx(0.3, abs=0.04)
    curve = result.curve("mass")
    assert np.polyfit(np.log2(curve["value"]), curve["mean"], 1)[0] == pytest.approx(effect.mean, rel=0.05)


@pytest.mark.parametrize("outlier", [-999, 1e7])
@pytest.mark.parametrize("is_held_out", [False, True])
def test_new_outlier_is_moved_to_two_sds_beyond_the_training_values(outlier, is_held_out):
    rng = np.random.default_rng(6)
    ages = rng.uniform(20, 60, 60)
    labels = rng.random(len(PAIRS)) < expit(-1 - 0.05 * (ages[PAIRS].sum(axis=1) - 80))
    limit = ages.min() - 2 * ages.std() if outlier < 0 else ages.max() + 2 * ages.std()
    items = pd.DataFrame({"age": [*ages, outlier, limit]})
    model = sca.SCA(0, item_effects=False, terms=[sca.terms.Traits()])
    result = fit(model, sca.PairData(items if is_held_out else items[:60], PAIRS, labels), QUICK["map"])
    actual, expected = result.predict([(60, 0), (61, 0)], None if is_held_out else items[60:])["probability"]
    assert actual == pytest.approx(expected, rel=1e-4) and 0.001 < actual < 0.95


def test_missing_value_code_in_a_query_covariate_is_a_missing_value():
    distances = np.abs(np.subtract.outer(COLUMNS["normal"], COLUMNS["normal"]))
    result = fit(sca.SCA(0), sca.PairData(None, PAIRS, LABELS, covariates={"km": distances}), QUICK["map"])
    with pytest.warns(sca.DataWarning, match="'km' is -999"):
        actual = result.predict([(0, 1)], covariates={"km": [-999]})
    pd.testing.assert_frame_equal(actual, result.predict([(0, 1)], covariates={"km": [np.nan]}))


@pytest.mark.parametrize("training_value", [0.0, 7.0, np.nan])
def test_column_that_never_varied_in_training_does_not_change_a_prediction(training_value):
    items = pd.DataFrame({"x": COLUMNS["normal"], "constant": training_value})
    result = fit(sca.SCA(1, sca.priors.Diagonal()), sca.PairData(items, PAIRS, LABELS), QUICK["svi"])
    new_items = pd.DataFrame({"x": items["x"][0], "constant": [training_value, 1, 50]}, list("abc"))
    probabilities = result.predict([(name, 0) for name in "abc"], new_items)["probability"]
    np.testing.assert_allclose(probabilities, probabilities[0], rtol=1e-5)
