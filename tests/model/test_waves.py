"""Which wave a question is about, and what a forecast reads."""

import numpy as np
import pandas as pd
import pytest
from helpers import all_pairs, fit
from scipy.special import expit
from stacks import ARCS, ITEMS, LINKS, MILES, layered, waved

import sca_bayes as sca
from inference import stack_truths
from sca_bayes.terms import Covariates, History, Lasting, Traits

BRIEF = sca.infer.MAP(10)
MODEL = sca.SCA(0, terms=[History()])
CALENDARS = {
    "numbers": [2010, 2012, 2014, 2016, 2018, 2020, 2022],
    "dates": list(pd.date_range("2021-01-01", periods=7, freq="MS")),
    "periods": list(pd.period_range("2021Q1", periods=7)),
    "months as numbers": [202008, 202009, 202010, 202011, 202012, 202101, 202102],
    "weeks as text": [f"2019-W{week}" for week in range(48, 53)] + ["2020-W1", "2020-W2"],
    "numbered names": [f"wave {number}" for number in range(6, 13)],
}


def chances(table):
    return table["probability"].to_numpy()


@pytest.mark.parametrize("names", CALENDARS.values(), ids=CALENDARS)
def test_a_later_wave_is_placed_by_its_time(names, monkeypatch):
    monkeypatch.setattr("sca_bayes.predict.by_draw.PATHS", 3)
    result = fit(MODEL, waved(dict(zip(names, LINKS.values()))), BRIEF)
    for steps in (1, 3):
        later = waved({names[3 + steps]: LINKS[2019]})
        expected = chances(result.forecast(later.pairs, steps))
        for found in (result.predict(later), result.predict(later.pairs, layer=str(names[3 + steps]))):
            np.testing.assert_allclose(chances(found), expected, rtol=1e-5)
    assert not np.allclose(expected, chances(result.forecast(later.pairs)))


def test_waves_whose_names_tell_no_time_are_placed_by_the_order_that_they_were_given(monkeypatch):
    monkeypatch.setattr("sca_bayes.predict.by_draw.PATHS", 3)
    names = ["before", "during", "after", "long after"]
    train, test = waved(dict(zip(names, LINKS.values())), order=names).split(2)
    result, last = fit(MODEL, train, BRIEF), test.only("long after")
    np.testing.assert_allclose(chances(result.predict(last)), chances(result.forecast(last.pairs, 2)))
    with pytest.raises(ValueError, match="no wave 'never'"):
        result.predict(ARCS, layer="never")


def test_held_out_wave_is_next_step_when_declared_evenly_spaced():
    train, test = waved(dict(zip([2000, 2001, 2002, 2005], LINKS.values())), evenly_spaced=True).split(1)
    result = fit(MODEL, train, BRIEF)
    np.testing.assert_array_equal(chances(result.predict(test)), chances(result.forecast(test.pairs)))


def test_a_list_of_pairs_names_its_wave_and_a_forecast_is_for_the_next_one():
    result = fit(MODEL, waved(), BRIEF)
    top = result.top_links(4, layer=2020)
    np.testing.assert_allclose(chances(result.predict(top)), chances(top), rtol=1e-5)
    with pytest.warns(sca.DataWarning, match="name the waves 2020"):
        forecast = result.forecast(top)
    np.testing.assert_allclose(chances(forecast), chances(result.predict(top[["source", "target"]])))
    with pytest.raises(TypeError, match="one wave"):
        result.effects(layer=[2020, 2021])


def test_a_tie_that_the_last_wave_did_not_observe_is_not_forecast_as_lapsed():
    rng, pairs, waves = np.random.default_rng(0), all_pairs(60), {}
    ties, missed = rng.random(len(pairs)) < 0.15, pairs[:, 0] < 9
    for wave in range(3):
        before, ties = ties, rng.random(len(pairs)) < np.where(ties, 0.8, 0.035)
        waves[wave] = pairs[ties & ~(missed & (wave == 2))]
    result = fit(
        MODEL, sca.PairData.from_waves(None, waves, ids=range(60), unobserved={2: pairs[missed]}), "map"
    )
    found = chances(result.forecast(pairs[missed]))
    # Two steps of the chain. The rates are known to about 0.03 and 0.005.
    assert found[before[missed]].mean() == pytest.approx(0.8 * 0.8 + 0.2 * 0.035, abs=0.12)
    assert found[~before[missed]].mean() == pytest.approx(0.035 * 0.8 + 0.965 * 0.035, abs=0.03)


def test_a_time_between_two_fitted_waves_is_refused():
    result = fit(MODEL, waved(dict(zip(CALENDARS["numbers"], LINKS.values()))), BRIEF)
    with pytest.raises(ValueError, match="2013 is not in the fit"):
        result.predict(waved({2013: LINKS[2019]}))


def test_a_fitted_wave_is_not_scored_as_the_next():
    result = fit(MODEL, data := waved(), BRIEF)
    with pytest.warns(sca.DataWarning, match="training pairs"):
        assert result.score(data.only(2022))["auc"] < 0.95
    with pytest.warns(sca.DataWarning, match="just those of the wave before"):
        result.score(sca.PairData.from_links(ITEMS, LINKS[2022], directed=True))


def test_a_question_is_read_by_the_column_that_the_fit_was_made_from():
    edges = pd.concat(
        pd.DataFrame(each, columns=["source", "target"]).assign(term=t) for t, each in LINKS.items()
    )
    result = fit(MODEL, waved(edges, time="term"), BRIEF)
    asked = pd.DataFrame({"source": "A", "target": "B", "term": [2020, 2023]})
    expected = [chances(result.predict([("A", "B")], layer=layer))[0] for layer in (2020, None)]
    np.testing.assert_allclose(chances(result.predict(asked)), expected, rtol=1e-5)


def test_every_pair_of_the_next_wave_may_be_labelled():
    result = fit(MODEL, waved(), sca.infer.SVI(max_steps=50, draws=20))
    assert len(result.next_pairs(1000)) == len(ARCS)


def test_items_that_only_a_held_out_wave_names_do_not_reach_the_fit():
    def forecast(last):
        train, _ = sca.PairData.from_waves(None, LINKS | {2022: last}, directed=True).split(1)
        return len(train), chances(fit(MODEL, train, "map").forecast(ARCS))

    (count, found), (expected_count, expected) = (
        forecast([*LINKS[2022], ("Y", "A"), ("Z", "Y")]),
        forecast(LINKS[2022]),
    )
    assert count == expected_count
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_one_wave_keeps_its_absent_items_when_saved(tmp_path):
    links = LINKS | {2022: LINKS[2022][(LINKS[2022] != "A").all(axis=1)]}
    data = waved(links, items=dict.fromkeys(LINKS, ITEMS) | {2022: ITEMS.drop("A")})
    fit(sca.SCA(0), data.only(2022), BRIEF).save(tmp_path / "fit.nc")
    listed = sca.load(tmp_path / "fit.nc").top_links(200)[["source", "target"]]
    assert len(listed) == 11 * 10 - len(links[2022]) and "A" not in listed.to_numpy()


def test_what_keeps_a_tie_reads_the_questions_covariates():
    result = fit(sca.SCA(0, terms=[Covariates(), History(), Lasting()]), waved(covariates=MILES), "map")
    slopes = result.effects().query("name == 'miles'").set_index("term")["mean"]
    pairs = [
        tuple(LINKS[2022][0]),
        next(p for p in map(tuple, ARCS) if p not in set(map(tuple, LINKS[2022]))),
    ]
    near, far = (result.contributions(pairs, covariates={"miles": [miles] * 2}) for miles in (2, 5))
    np.testing.assert_allclose((far - near)["Lasting"], [3 * slopes["Lasting"], 0], atol=1e-6)
    assert abs(slopes["Lasting"]) > 1e-4


def test_a_questions_covariates_hold_in_the_simulated_waves_too():
    """A pair's own chain, at the fit's own chances of forming and keeping a tie with that covariate."""
    rng, pairs = np.random.default_rng(0), all_pairs(30)
    z, ties, links = np.triu(rng.normal(size=(30, 30)), 1), np.zeros(len(pairs), bool), {}
    for wave in range(4):
        links[wave] = pairs[ties := rng.random(len(pairs)) < expit(1.5 * z[*pairs.T] - 1.5 + 2.5 * ties)]
    data = sca.PairData.from_waves(None, links, covariates={"z": z + z.T})
    result = fit(sca.SCA(0, item_effects=False, terms=[Covariates(), History()]), data, "map")
    low = {"z": np.full(len(pairs), -1.0)}
    first, second = (chances(result.forecast(pairs, steps, covariates=low)) for steps in (1, 2))
    expected = first * first[ties].mean() + (1 - first) * first[~ties].mean()
    assert second.mean() == pytest.approx(expected.mean(), abs=0.03)


class Reach(sca.terms.Term):
    uses_graph = True

    def columns(self, pairs):
        return {"reach": pairs.covariate("miles") * pairs.graph.degree[pairs.rows[:, 0]]}


def test_a_users_graph_term_reads_the_questions_covariates_for_training_pairs_too():
    result = fit(sca.SCA(0, terms=[Reach()]), layered(covariates=MILES).only(2019), BRIEF)
    own = np.array([MILES["miles"].loc[a, b] for a, b in ARCS[:5]])
    same, none, double = (
        result.contributions(ARCS[:5], covariates={"miles": k * own})["Reach"] for k in (1, 0, 2)
    )
    np.testing.assert_allclose(same, result.contributions(ARCS[:5])["Reach"], atol=1e-6)
    np.testing.assert_allclose(double - same, same - none, atol=1e-6)
    assert (double != same).all()


def test_a_covariate_and_a_trait_may_share_a_name():
    rng, pairs = np.random.default_rng(0), all_pairs(25)
    items, noise = pd.DataFrame({"age": rng.normal(40, 9, 25)}), rng.normal(size=(25, 25))
    waves = {wave: pairs[rng.random(len(pairs)) < 0.3] for wave in range(3)}

    def names(covariate):
        data = sca.PairData.from_waves(items, waves, covariates={covariate: noise + noise.T})
        result = fit(sca.SCA(0), data, BRIEF)
        return result, result.effects(every=True)["name"].tolist()

    (result, clashing), (_, distinct) = names("age"), names("other")
    assert len(clashing) == len(distinct) and "age (trait)" in clashing
    assert result.curve("age")["value"].max() < 10 < result.curve("age (trait)")["value"].min()


@pytest.mark.slow
def test_traits_keep_their_size_over_waves():
    """Last wave's degrees could stand in for the traits and the item effects, and would halve them."""
    model, found = sca.SCA(2).replace(terms=[Traits(), Covariates(), History()]), []
    for seed in range(3):
        truth = stack_truths.waves(60, seed, n_waves=4)
        effects = fit(model, truth.train, sca.infer.Langevin(max_steps=1500)).effects().set_index("name")
        found.append(effects.loc[list("abcd")].assign(true=truth.coefficients))
    found = pd.concat(found)
    error = np.sqrt((found["true"] ** 2 * found["sd"] ** 2).sum()) / (found["true"] ** 2).sum()
    assert found["mean"] @ found["true"] / (found["true"] ** 2).sum() == pytest.approx(1, abs=3 * error)
    assert error < 0.15
