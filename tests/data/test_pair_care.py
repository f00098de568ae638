"""Codes, blanks and gaps in covariates and values; and what is known, unknown or the same."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import all_pairs, asked_of, fit
from scipy.special import expit

import sca_bayes as sca
from sca_bayes.data.training import prepare
from sca_bayes.io.migration import OldTies
from sca_bayes.predict.question import ask
from sca_bayes.terms import Closure, Covariates, Reciprocity

pytestmark = pytest.mark.filterwarnings("error::sca_bayes.DataWarning")

N, RNG = 60, np.random.default_rng(0)
PAIRS, HOMES = all_pairs(N), RNG.uniform(0, 8, N)
MILES = abs(HOMES[:, None] - HOMES)
LINKED = RNG.random(len(PAIRS)) < expit(2.5 - 1.5 * MILES[*PAIRS.T])
PEOPLE = pd.DataFrame({"height": RNG.normal(170, 9, N)})
NEW = pd.DataFrame({"height": [171.0]}, index=["new"])
ASKED = [("new", 3), (5, "new")]
MODEL = sca.SCA(0, item_effects=False, terms=[Covariates()])


def data_with(miles, name="miles"):
    return sca.PairData(PEOPLE, PAIRS, LINKED, covariates={name: miles})


def with_cells(value, share):
    chosen = np.triu(np.random.default_rng(1).random(MILES.shape) < share, 1)
    return np.where(chosen | chosen.T, value, MILES)


def slope(result):
    return result.effects().set_index("name").loc["miles", "mean"]


@pytest.fixture(scope="module")
def result():
    return fit(MODEL, data_with(MILES), "map")


@pytest.mark.parametrize(("code", "share"), [(999999, 0.004), (-999, 0.2), (123456, 0.004)])
def test_a_wild_covariate_is_named_and_keeps_its_coefficient(code, share, result):
    with pytest.warns(sca.DataWarning, match=rf"'miles' is {code} for \(\d+, \d+\)"):
        found = fit(MODEL, data_with(with_cells(code, share)), "map")
    assert slope(found) == pytest.approx(slope(result), rel=0.1)


def test_a_code_outside_the_training_pairs_is_a_blank():
    miles = MILES.copy()
    miles[[0, 1], [1, 0]] = 9999
    with pytest.warns(sca.DataWarning, match="'miles' is 9999,"):
        found = fit(MODEL, sca.PairData(PEOPLE, PAIRS[1:], LINKED[1:], covariates={"miles": miles}), "map")
    assert found.contributions([(0, 1)])["Covariates"].item() == 0


def test_the_diagonal_and_a_long_tail_are_not_wild():
    for miles in (MILES + 5000, np.exp(MILES)):
        assert prepare(data_with(miles))[0].items.covariate_rules.limits == {}


def test_many_blanks_get_a_level_of_their_own(result):
    miles = with_cells(np.nan, 0.4)
    found, blank = fit(MODEL, data_with(miles), "map"), np.isnan(miles[*PAIRS.T])
    assert slope(found) == pytest.approx(slope(result), rel=0.1)
    assert found.predict(PAIRS[blank])["probability"].mean() == pytest.approx(LINKED[blank].mean(), abs=0.01)


@pytest.mark.parametrize(("filler", "side"), [(0, LINKED), (np.nan, LINKED), (-1, LINKED), (np.nan, ~LINKED)])
def test_a_covariate_of_one_class_alone_is_named(filler, side):
    miles = np.full(MILES.shape, float(filler))
    miles[*PAIRS[side].T] = miles[*PAIRS[side].T[::-1]] = MILES[*PAIRS[side].T]
    with pytest.warns(sca.DataWarning, match=r"'miles'.*gives the labels away"):
        prepare(data_with(miles))


def test_unused_covariates_are_named():
    with pytest.warns(sca.DataWarning, match=r"'miles' are not used.*Covariates\(\)"):
        fit(sca.SCA(1, sca.priors.Diagonal()), data_with(MILES), sca.infer.MAP(2))
    with pytest.warns(sca.DataWarning, match="'flat' are not used: each has one value"):
        fit(MODEL, data_with(np.ones((N, N)), "flat"), sca.infer.MAP(2))


def whole(fill):
    matrix = np.pad(MILES, (0, 1), constant_values=fill)
    matrix[[N, N, 3, 5], [3, 5, N, N]] = [0.5, 6, 0.5, 6]
    return matrix


@pytest.mark.parametrize(
    "given",
    [
        [0.5, 6],
        pd.DataFrame({5: [6], 3: [0.5]}, index=["new"]),
        pd.Series({(3, "new"): 0.5, (5, "new"): 6}),
        whole(np.nan),
        sp.csr_array(whole(0)),
    ],
)
def test_covariates_of_a_new_item_in_any_form(given, result):
    found = result.contributions(ASKED, NEW, covariates={"miles": given})["Covariates"]
    np.testing.assert_allclose(found, slope(result) * (np.array([0.5, 6]) - MILES[*PAIRS.T].mean()), 1e-4)


def test_every_call_takes_covariates(result):
    given = {"covariates": {"miles": pd.DataFrame([abs(HOMES - HOMES[7])], ["new"])}}
    expected = result.predict([(7, 3), (5, 7)])["probability"]
    np.testing.assert_allclose(result.predict(ASKED, NEW, **given)["probability"], expected)
    np.testing.assert_allclose(result.link_draws(ASKED, NEW, **given)[0, 0], expected)
    assert result.expected_links(ASKED, NEW, **given)["mean"] == pytest.approx(expected.sum())
    assert result.explain(ASKED, NEW, **given)["leak"].tolist() == pytest.approx([1, 1])
    assert result.top_links(1, features=NEW, **given)["target"].item() == 7
    assert result.to_networkx(1, NEW, **given).has_edge("new", 7)


def test_a_given_covariate_replaces_the_fits_own_for_that_pair_alone(result):
    found = result.predict([(0, 1), (0, 2)], covariates={"miles": pd.Series({(1, 0): MILES[4, 9]})})
    assert found["probability"].tolist() == result.predict([(4, 9), (0, 2)])["probability"].tolist()


def test_absent_misspelt_and_far_covariates_are_named(result):
    for call in (lambda: result.predict(ASKED, NEW), lambda: result.top_links(2, features=NEW)):
        with pytest.warns(sca.DataWarning, match="'miles' are unknown for 2 pairs"):
            call()
    with pytest.raises(ValueError, match="no covariate 'mile'; it has 'miles'"):
        result.predict(ASKED, NEW, covariates={"mile": [1, 2]})
    with pytest.raises(ValueError, match="each of the 2 pairs"):
        result.predict(ASKED, NEW, covariates={"miles": [1, 2, 3]})
    with pytest.warns(sca.DataWarning, match="'mile', which the fit lacks"):
        result.predict(data_with(MILES, "mile"))
    with pytest.warns(sca.DataWarning, match="'miles' is 1600 .*far outside"):
        result.predict(ASKED, NEW, covariates={"miles": [1600, 2]})


@pytest.mark.parametrize("kind", ["rating", "count", "ordinal"])
def test_a_code_among_values_is_left_out_and_another_wild_value_is_named(kind):
    values = np.arange(200) % 5
    with pytest.warns(sca.DataWarning, match=r"999, of \(0, 1\).*left out"):
        data = sca.PairData.from_values(PEOPLE, PAIRS[:201], [999, *values], kind)
    assert (data.labels == values).all() and (data.pairs == PAIRS[1:201]).all()
    with pytest.warns(sca.DataWarning, match=r"450, of \(0, 1\).*kept"):
        assert len(sca.PairData.from_values(PEOPLE, PAIRS[:201], [450, *values], kind)) == 201


@pytest.mark.parametrize("form", [lambda t: t, lambda t: t.to_numpy(), lambda t: t.rename_axis("id")])
def test_the_id_says_who_an_item_is(form):
    def scored(table):
        return found.predict(sca.PairData(form(table), test.pairs, test.labels))["probability"]

    train, test = sca.PairData(form(PEOPLE), PAIRS, LINKED).split(0.2)
    found = fit(sca.SCA(0, terms=[Closure()]), train, sca.infer.MAP(20))
    np.testing.assert_array_equal(scored(PEOPLE.round()), scored(PEOPLE))


def test_other_features_are_a_change_under_ids_and_strangers_under_row_numbers(result):
    def rows(table):
        asked = ask(result.posterior, sca.PairData(table, PAIRS, LINKED, covariates={"miles": MILES}))
        return asked.items.table_rows

    others = pd.DataFrame({"height": np.roll(PEOPLE["height"], 1)})
    with pytest.warns(sca.DataWarning, match="count as the same items"):
        assert rows(others.rename_axis("id")).tolist() == list(range(N))
    with pytest.warns(sca.DataWarning, match="count as new items"):
        assert (rows(others) == -1).all()
    assert (rows(others.to_numpy()) == -1).all()


def test_an_unobserved_reverse_is_unknown_where_non_links_are_sampled():
    data = sca.PairData.from_links(PEOPLE, [(0, 1), (2, 3)], 3, directed=True, unobserved=[(3, 2)])
    np.testing.assert_array_equal(asked_of(data, [(1, 0), (0, 1), (2, 3)]).reverse(), [1, 0, np.nan])


@pytest.mark.parametrize("said", [[1, 0, 0, 0], [0, 0, 0, 1]])
def test_repeated_judgements_count_as_their_mean_but_an_older_fit_keeps_the_first(said):
    data = sca.PairData(None, [(2, 1), *[(0, 1)] * 4], [1, *said], directed=True)
    assert asked_of(data, [(1, 0), (1, 2)]).reverse().tolist() == [0.25, 1]
    assert OldTies(data.space, data.pairs, data.labels, pools=False).values(np.array([(0, 1)])) == said[0]


def test_a_saved_fit_reads_pairs_as_it_did(tmp_path):
    miles, unobserved = with_cells(9999, 0.2), PAIRS[::3, ::-1]
    data = sca.PairData.from_links(
        PEOPLE, PAIRS[LINKED], 2, directed=True, covariates={"miles": miles}, unobserved=unobserved
    )
    with pytest.warns(sca.DataWarning, match="9999"):
        found = fit(sca.SCA(0, terms=[Covariates(), Reciprocity()]), data, sca.infer.MAP(10))
    found.save(tmp_path / "fit.nc")
    assert {"miles unknown", "reverse unknown"} <= set(found.effects()["name"])
    pd.testing.assert_frame_equal(sca.load(tmp_path / "fit.nc").predict(PAIRS), found.predict(PAIRS))
