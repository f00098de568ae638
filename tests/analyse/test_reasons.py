"""Relevance, the number of reasons and evidence, on parameters that are set by hand."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, all_pairs, fit, random_data
from scipy.special import expit, logit

import sca_bayes as sca
from sca_bayes.analyse.effects import is_clear
from sca_bayes.analyse.gaps import Gaps
from sca_bayes.analyse.reasons import with_reasons
from sca_bayes.analyse.relevance import relevance_draws
from sca_bayes.backend.log_odds import log_odds
from sca_bayes.predict.by_draw import reader
from sca_bayes.priors import Diagonal, LowRank, Spectral, Sum

N = 70
RNG, PAIRS = np.random.default_rng(0), all_pairs(N)
X = RNG.standard_normal((N, 3))
X = (X - X.mean(axis=0)) / X.std(axis=0)
SQUARES = np.diff(X[PAIRS], axis=1)[:, 0] ** 2
TWO = np.array([[30.0, 1, 0], [0, 0, 40]])


def alike(d, decay=1.0):
    return expit(1 - d**decay) / expit(1)


def chance(squares, weights, strength, decay=1.0):
    return 1 - 0.99 * (1 - strength * alike(squares @ np.transpose(weights), decay)).prod(axis=-1)


@pytest.fixture(scope="module")
def set_to():
    """A fit to two reasons, with four components whose parameters are then given."""
    labels = np.random.default_rng(1).random(len(PAIRS)) < chance(SQUARES, TWO, 0.7)
    data = sca.PairData(pd.DataFrame(X, columns=list("abc")), PAIRS, labels)
    posterior = fit(sca.SCA(4, Diagonal()), data, sca.infer.MAP(1)).posterior

    def result(weights, strength, decay=1.0):
        given = {"diagonal": weights, "strength": [strength], "bias": [1] * 4, "leak": [0.01], "decay": decay}
        theta = replace(posterior.draws.parameters, **{n: np.float32([[x]]) for n, x in given.items()})
        return sca.Result(
            with_reasons(replace(posterior, draws=replace(posterior.draws, parameters=theta)), True)
        )

    return result


@pytest.mark.parametrize("decay", [1.0, 0.5])
def test_relevance_is_the_part_of_pairs_that_a_column_rules_out(set_to, decay):
    table = set_to([*TWO, *TWO], [0.7, 0.7, 0, 0], decay).relevance()
    assert table.columns.tolist() == ["component", "column", "mean", "lower", "upper", "matters"]
    found = table.pivot(index="component", columns="column", values="mean").sort_values("c")
    means = [alike(SQUARES * (np.arange(3) != j) @ TWO.T, decay).mean(axis=0) for j in range(4)]
    np.testing.assert_allclose(found, 1 - (means[3] / means[:3]).T, atol=1e-4)
    assert table.query("matters > 0.5")["column"].sort_values().tolist() == list("abc")


def test_a_twin_counts_with_its_reason_and_a_stand_in_with_the_leak(set_to):
    weights, strength = np.array([*TWO, TWO[1] / 3, [0.01, 0, 0]]), np.array([0.7, 0.6, 0.1, 0.02])
    result = set_to(weights, strength)
    assert result.n_reasons().tolist() == [0, 0, 1, 0, 0]
    assert sorted(result.components().query("active")["top_features"]) == ["a, b", "c"]
    found, quiet = result.explain(PAIRS), 1 - strength * alike(SQUARES @ weights.T)
    found = found[[*result.components()["top_features"][:2].argsort(), 2, 3, "leak"]]
    fires = 1 - np.column_stack(
        [quiet[:, 0], quiet[:, 1] * quiet[:, 2], quiet[:, :2] ** 0, 0.99 * quiet[:, 3]]
    )
    np.testing.assert_allclose(found, fires / chance(SQUARES, weights, strength)[:, None], atol=1e-4)


def test_reasons_that_share_a_column_are_no_twins(set_to):
    assert set_to([[6, 6, 0], [0, 6, 6], *TWO], [0.7, 0.6, 0, 0]).n_reasons().idxmax() == 2


def test_evidence_is_each_columns_shapley_value(set_to):
    result, rows = set_to([*TWO, *TWO], [0.7, 0.7, 0, 0]), np.argsort(SQUARES @ TWO[0])[[5, 1500]]
    for row in rows:
        found, expected = result.evidence(PAIRS[[row]]).set_index("column")["log_odds"], np.zeros(3)
        # The mean chance after each step of every order, whose change the columns share by what they add.
        orders = np.array(list(permutations(range(3))))
        means = np.array(
            [
                [
                    chance(np.where(np.isin(range(3), o[:n]), SQUARES[row], SQUARES), TWO, 0.7).mean()
                    for n in range(4)
                ]
                for o in orders
            ]
        )
        slopes = np.diff(logit(means.mean(axis=0))) / np.diff(means.mean(axis=0))
        np.add.at(expected, orders, np.diff(means) * slopes / len(orders))
        # 2,000 random pairs, of which a tenth are alike, leave an error of about 0.05.
        np.testing.assert_allclose(found[list("abc")], expected, atol=0.2)
        assert (
            found["a random pair"] == pytest.approx(logit(means[0, 0]), abs=0.2)
            and abs(found["doubt"]) < 1e-3
        )


CASES = {
    "blanks": (sca.SCA(2), {"blanks": True}),
    "directed": (sca.SCA(2), {"directed": True, "covariates": {"km": RNG.random((9, 9))}}),
    "sparse": (sca.SCA(2, Sum(Diagonal(), LowRank(2))), {"sparse": True}),
    "cosine": (sca.SCA(2, Sum(Diagonal(), Spectral(2, directions=3)), positions=True), {"sparse": True}),
    "two modes": (sca.SCA(2), {"targets": RNG.standard_normal((5, 2))}),
    "count": (sca.SCA(2), {"kind": "count"}),
    "null": (sca.SCA(0), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_columns_parts_add_up_to_the_distance_and_to_the_log_odds(case):
    model, options = CASES[case]
    result = fit(model, data := random_data(**options), sca.infer.SVI(draws=8, max_steps=20))
    rows = result.posterior.rows
    theta = replace(reader(result.posterior, rows)[0], coefficients=None, decay=None)
    for k, d in enumerate(log_odds(theta, rows, "distances").distances):
        np.testing.assert_allclose(Gaps(rows).split(theta, k).total, d, rtol=1e-3, atol=1e-4)
    found, mean = result.evidence(data.pairs[:3]), result.predict(data.pairs[:3]).iloc[:, 2]
    totals = found.groupby(["source", "target"], sort=False)["log_odds"].sum()
    np.testing.assert_allclose(totals, np.log(mean) if case == "count" else logit(mean), atol=1e-6)
    assert ("km" in found.query("kind == 'covariate'")["column"].tolist()) == (case == "directed")
    assert "Traits" not in found["column"].tolist() and sca.plots.evidence(result, data.pairs[0]).has_data()


def test_the_default_finds_the_three_reasons_of_the_generated_people(people, people_fit):
    used = people_fit.relevance().query("matters > 0.5")
    found = {frozenset(own) for _, own in used.groupby("component")["column"]}
    assert found == set(
        map(frozenset, [["school", "age"], ["zip"], ["chess", "climbing", "choir", "cycling"]])
    )
    assert people_fit.n_reasons()[3] > 0.8 and repr(people_fit).startswith("SCA fit: 3 reasons")
    assert used.set_index("column")["mean"]["zip"] == pytest.approx(1 - 9 / 99, abs=0.02)
    exported = people_fit.to_arviz(var_names="relevance").posterior["relevance"]
    assert exported.sel(column="zip").mean(["chain", "draw"]).max() == pytest.approx(used["mean"].max())
    assert any("relevance of school" in name for name in people_fit.sensitivity()["name"])
    own = sca.compare({"a": people_fit}, people[2], reference="a").iloc[0]
    assert (own["relevance_error"], own["relevance_sd_ratio"]) == (0, 1)
    assert len(sca.plots.relevance(people_fit).get_legend().texts) == 3


def test_across_two_modes_the_default_finds_which_columns_go_together():
    rng, pairs = np.random.default_rng(0), np.indices((60, 40)).reshape(2, -1).T
    people = pd.DataFrame({"dept": list("abcd") * 15, "town": rng.choice(list("xyz"), 60), "age": X[:60, 0]})
    books = pd.DataFrame({"field": list("abcd") * 10, "pages": X[:40, 1]})
    labels = rng.random(len(pairs)) < np.where(np.diff(pairs % 4)[:, 0], 0.02, 0.4)
    data = sca.PairData(people, pairs, labels, targets=books)
    result = fit(sca.SCA(3), data, sca.infer.Langevin(2, 100, max_steps=4000))
    found = result.relevance().set_index("column")
    assert found.index[found["matters"] > 0.5].sort_values().tolist() == ["dept", "field"]
    # Three in four of the alike pairs are lost when one end is given a random label.
    np.testing.assert_allclose(found["mean"][["dept", "field"]], 0.75, atol=0.06)


def test_swapping_a_column_gives_the_distance_of_the_swapped_pair():
    result = fit(sca.SCA(1, Sum(Diagonal(), LowRank(2))), sca.PairData(X, PAIRS, PAIRS[:, 0] % 3 == 0), "map")
    rows, donors = result.posterior.rows, np.random.default_rng(0).permutation(len(PAIRS))
    theta, gaps = reader(result.posterior, rows)[0], Gaps(rows)
    found, own = (
        gaps.split(theta, 0).total + gaps.swapped(theta, 0, donors),
        np.diff(X[rows.pairs], axis=1)[:, 0],
    )
    for column in range(3):
        swapped = np.where(np.arange(3) == column, own[donors], own)
        expected = np.einsum("pi,ij,pj->p", swapped, result.metrics(0), swapped)
        np.testing.assert_allclose(found[column], expected, rtol=0.03, atol=1e-4)


def test_evidence_begins_from_the_density_also_with_terms(people, people_fit):
    train = people[1]
    start = people_fit.evidence(train.pairs[:20]).query("kind == 'baseline'")["log_odds"]
    np.testing.assert_allclose(expit(start), train.labels.mean(), rtol=0.1)


def test_evidence_shows_cells_as_they_were_given():
    born = pd.date_range("2000-01-01", periods=N, freq="90D")
    table = pd.DataFrame({"team": list("ab") * (N // 2), "born": born, "pay": 41_000.0 + 100 * np.arange(N)})
    result = fit(sca.SCA(1, Diagonal()), sca.PairData(table, PAIRS, PAIRS.sum(axis=1) % 2 == 0), QUICK["map"])
    new = table[:2].assign(team=["c", "d"]).set_axis(["p", "q"])
    with pytest.warns(sca.DataWarning, match="never saw"):
        found = result.evidence([("p", "q")], new).set_index("column")["values"]
    assert found[["team", "born", "pay"]].tolist() == [
        "a new label and a new label",
        "2000-01-01 and 2000-03-31",
        "41000 and 41100",
    ]


def test_a_printed_reason_says_which_way_its_links_point():
    pairs = np.argwhere(~np.eye(N, dtype=bool))
    labels = np.random.default_rng(0).random(len(pairs)) < alike(8 * (np.diff(X[pairs, 0])[:, 0] - 1) ** 2)
    data = sca.PairData(pd.DataFrame({"rank": X[:, 0]}), pairs, labels, directed=True)
    printed = repr(fit(sca.SCA(1, Diagonal(), shift=True), data, "map"))
    row = next(line for line in printed.splitlines() if " rank " in line)
    assert "target less source" in printed and float(row.split("+")[1].split()[0]) == pytest.approx(
        1, abs=0.05
    )


def test_the_error_of_sampling_pairs_is_in_the_interval_and_not_in_the_mean(people_fit):
    exact, sampled = (relevance_draws(people_fit.posterior, count) for count in (12_000, 600))
    errors = (sampled - exact)[:, exact.mean(axis=0) > 0.2]
    assert (errors.std(axis=0) > 0.002).all()
    assert (np.abs(errors.mean(axis=0)) < 4 * errors.std(axis=0) / np.sqrt(20)).all()


def test_positions_and_paths_find_no_reason_in_a_random_graph():
    rng, pairs = np.random.default_rng(0), all_pairs(100)
    data = sca.PairData(rng.standard_normal((100, 3)), pairs, rng.random(len(pairs)) < 0.06)
    assert fit(sca.SCA(3), data, sca.infer.Langevin(2, 100, 3000, 3000)).n_reasons()[0] > 0.9


def test_a_path_term_may_fall_where_links_clearly_do():
    """Two hidden sides, with most links between them: a shared neighbour tells against a link."""
    pairs = all_pairs(150)
    labels = np.random.default_rng(0).random(len(pairs)) < np.where(pairs.sum(axis=1) % 2, 0.1, 0.005)
    effects = fit(sca.SCA(1), sca.PairData(None, pairs, labels), QUICK["map"]).effects().set_index("name")
    assert effects["mean"][["shared neighbours", "overlap of walks"]].min() < -0.1


def test_a_steep_slope_keeps_its_size():
    rng, pairs = np.random.default_rng(0), all_pairs(50)
    z = np.triu(rng.standard_normal((50, 50)), 1)
    data = sca.PairData(
        None, pairs, rng.random(len(pairs)) < expit(6 * z[tuple(pairs.T)] - 2), covariates={"z": z + z.T}
    )
    found = fit(sca.SCA(0, terms=[sca.terms.Covariates()]), data, sca.infer.Langevin(2, 100, max_steps=1000))
    assert found.effects()["mean"][0] == pytest.approx(6, abs=2 * found.effects()["sd"][0])


def test_an_effect_is_clear_only_beyond_what_so_many_would_reach_by_chance():
    table = pd.DataFrame({"mean": [2.5, -4.0] + [0.0] * 28, "sd": 1.0}).eval(
        "lower = mean - 1.6\nupper = mean + 1.6"
    )
    assert is_clear(table[:2]).tolist() == [True, True] and is_clear(table)[:2].tolist() == [False, True]


def test_one_wild_draw_rules_neither_weights_nor_metrics(people_fit):
    draws = people_fit.posterior.draws
    diagonal = draws.parameters.diagonal.copy()
    diagonal[0, 0] *= 1e6
    wild = sca.Result(
        replace(
            people_fit.posterior,
            draws=replace(draws, parameters=replace(draws.parameters, diagonal=diagonal)),
        )
    )
    np.testing.assert_allclose(wild.feature_weights(), people_fit.feature_weights(), rtol=0.1)
    np.testing.assert_allclose(np.diag(wild.metrics(0)), wild.feature_weights().loc[0], rtol=1e-3)


@pytest.mark.parametrize("method", ["svi", "map", "em"])
def test_only_chains_give_probabilities_for_the_reasons(method, people):
    result = fit(sca.SCA(3), people[1].sample(1500), QUICK[method])
    estimate = result.n_reasons()
    assert estimate.name == "estimate" and sorted(estimate) == [0, 0, 0, 1]
    assert result.components()["is_reason"].isna().all()
    assert "probability" not in repr(result).splitlines()[0]
    assert "a reason with probability" not in repr(result) + result._repr_html_()
