from dataclasses import replace
from itertools import permutations, product

import networkx as nx
import numpy as np
import pytest
import torch
from helpers import fit, random_data
from kinds import BRIEF, KINDS, N, fit_of, shares_fits, table, teams
from scipy.special import expit

import sca_bayes as sca
from sca_bayes.analyse import goodness_of_fit
from sca_bayes.data.network_statistics import Statistics
from sca_bayes.data.training import prepare

POINT = sca.infer.MAP(max_iterations=100)
TARGETS = np.arange(10.0).reshape(5, 2)
SHAPES = {"undirected": {}, "directed": {"directed": True}, "two-mode": {"targets": TARGETS}}


def statistics_of(data):
    rows, groups = prepare(data)
    statistics = Statistics(rows.items, groups, 0)
    return statistics.of_pairs(data.labels) | statistics.of_structure(data.labels)


@pytest.mark.parametrize("shape", SHAPES)
def test_statistics_of_links_equal_brute_force(shape):
    data = random_data(n_items=12, **SHAPES[shape]).split(0.4)[0]
    graph = nx.empty_graph(17 if shape == "two-mode" else 12, nx.DiGraph if data.directed else nx.Graph)
    graph.add_edges_from(data.pairs[data.labels == 1] + [0, 12 * (shape == "two-mode")])
    lengths = [n for item in range(12) for n in nx.shortest_path_length(graph, item).values() if n]
    expected = {
        "density": data.labels.mean(),
        "isolates": nx.number_of_isolates(graph),
        "path length": np.mean(lengths),
        "connected pairs": len(lengths) / (12 * (len(graph) - 1)),
    }
    if data.directed:
        degrees = {"out-degree": graph.out_degree(), "in-degree": graph.in_degree()}
        expected["reciprocity"] = nx.reciprocity(graph)
    else:
        degrees = {"degree": graph.degree(range(12))}
    if shape == "two-mode":
        degrees["target degree"] = graph.degree(range(12, 17))
        paths = [p for p in product(range(12), range(12, 17), repeat=2) if nx.is_simple_path(graph, p)]
        common = [len(set(graph[a]) & set(graph[b])) for a, b in permutations(range(12), 2)]
        expected["four-cycle closure"] = np.mean([graph.has_edge(p[0], p[3]) for p in paths])
        expected["shared partners"] = np.mean([count for count in common if count])
    else:
        paths = [p for p in permutations(graph, 3) if nx.is_path(graph, p)]
        partners = np.array([sum(p[::2] == edge for p in paths) for edge in graph.edges])
        expected["transitivity"] = np.mean([graph.has_edge(p[0], p[2]) for p in paths])
        expected |= {"shared partners": partners.mean(), "links without a partner": np.mean(partners == 0)}
    for name, view in degrees.items():
        expected |= {f"{name} sd": np.std([d for _, d in view]), f"largest {name}": max(d for _, d in view)}
    assert statistics_of(data) == pytest.approx(expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_statistics_of_ratings_equal_brute_force(shape):
    data = random_data(kind="rating", **SHAPES[shape]).split(0.3)[0]
    z = np.full((9, 5 if shape == "two-mode" else 9), np.nan)
    z[tuple(data.pairs.T)] = (data.values - data.values.mean()) / data.values.std()
    z = np.fmax(z, z.T) if shape == "undirected" else z
    by_row, by_column = (np.nanmean(z, axis).std() * data.values.std() for axis in (1, 0))
    if shape == "two-mode":
        corners = product(permutations(range(9), 2), permutations(range(5), 2))
        expected = {"four-cycle closure": np.nanmean([z[np.ix_(*each)].prod() for each in corners])}
        expected |= {"item mean sd": by_row, "target mean sd": by_column}
    else:
        expected = {"transitivity": np.nanmean(np.einsum("ab,bc,ac->abc", z, z, z))}
        directed = {
            "reciprocity": np.nanmean(z * z.T),
            "sender mean sd": by_row,
            "receiver mean sd": by_column,
        }
        expected |= directed if data.directed else {"item mean sd": by_row}
    found = statistics_of(data)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("non_links", ["all", 1])
def test_a_coin_for_each_pair_gets_the_density_right_and_the_triangles_wrong(non_links):
    pairs, linked = teams(inside=0.9, outside=0.01)
    data = sca.PairData.from_links(table(), pairs[linked][10:], non_links, unobserved=pairs[linked][:10])
    train = data.split(0.2)[0]
    result = fit(sca.SCA(0, item_effects=False, terms=[]), train, POINT)
    found, coin = result.goodness_of_fit(500), result.predict(pairs[:1])["probability"][0]
    among_kept = coin / (coin + train.non_link_rate * (1 - coin))
    counts = np.random.default_rng(0).binomial(len(train), among_kept, 100_000)
    densities = counts / (counts + (len(train) - counts) / train.non_link_rate)
    expected = np.quantile(densities, [0.05, 0.95])
    np.testing.assert_allclose(
        found.loc["density", ["lower", "upper"]], expected, atol=0.35 * densities.std()
    )
    assert found["p"]["density"] > 0.5 and found["p"]["transitivity"] < 0.05
    assert ("Non-links were sampled" if non_links == 1 else "Only training pairs") in repr(found)


@pytest.mark.slow
def test_the_right_model_passes(people_fit):
    found = people_fit.goodness_of_fit(100)
    assert found["p"].notna().all() and (found["p"][["density", "transitivity"]] > 0.1).all()
    # This network's degree sd has p = 0.1 under its own truth, so allow the width of the 90% range: 3.3 sd.
    observed, lower, upper = found.loc["degree sd", ["observed", "lower", "upper"]]
    assert observed == pytest.approx((lower + upper) / 2, abs=upper - lower)


def test_gibbs_sampling_forgets_the_observed_network_and_finds_the_exact_distribution():
    pairs, linked = teams(directed=True, inside=0.1, outside=0.1)
    model = sca.SCA(0, item_effects=False, terms=[sca.terms.Reciprocity()])
    fitted = fit(model, sca.PairData(None, pairs, linked, directed=True), POINT).posterior
    # With log odds a + b × reverse, a dyad has 0, 1 or 2 arcs in proportion to 1, 2e^a and e^(2a + b).
    a, b, theta = -1.5, 2.5, fitted.draws.parameters
    leak, slope = expit(a + b * fitted.terms[0].centre[0]), b * fitted.terms[0].scale[0]
    theta = replace(
        theta, leak=0 * theta.leak + float(leak), coefficients=0 * theta.coefficients + float(slope)
    )
    result = sca.Result(replace(fitted, draws=replace(fitted.draws, parameters=theta)))
    weights = np.array([1, 2 * np.exp(a), np.exp(2 * a + b)])
    _, single, mutual = (
        np.random.default_rng(0).multinomial(N * (N - 1) // 2, weights / weights.sum(), 10**4).T
    )
    exact = {"density": (single + 2 * mutual) / len(pairs), "reciprocity": mutual / (single / 2 + mutual)}
    found = result.goodness_of_fit(50, interval=0.5)
    for name, values in exact.items():
        quartiles = np.quantile(values, [0.25, 0.75])
        np.testing.assert_allclose(found.loc[name, ["lower", "upper"]], quartiles, atol=0.7 * values.std())
    assert "Gibbs" in repr(found) and found["observed"]["reciprocity"] < 0.3


class Spy(sca.terms.Term):
    uses_graph = True

    def __init__(self):
        self.own_links, self.graphs = 0, []

    def columns(self, pairs):
        self.own_links += pairs.graph.neighbours[tuple(pairs.rows.T)].sum()
        self.graphs.append(pairs.graph.neighbours)
        return {"degrees": pairs.graph.degree[pairs.rows].sum(axis=1)}


def test_simulated_graphs_lack_held_out_pairs_and_the_pairs_being_drawn(tmp_path):
    spy, (train, test) = Spy(), random_data(n_items=12).split(0.3)
    result = fit(sca.SCA(0, terms=[spy]), train, BRIEF)
    state = torch.get_rng_state()
    found = result.goodness_of_fit(2)
    ever = sum(spy.graphs).toarray()
    assert spy.own_links == 0 and not ever[tuple(test.pairs.T)].any()
    assert ever[tuple(train.pairs[train.labels == 0].T)].any() and (torch.get_rng_state() == state).all()

    result.save(tmp_path / "fit.nc")
    assert sca.load(tmp_path / "fit.nc", terms=[spy]).goodness_of_fit(2).equals(found)
    assert np.isnan(sca.load(tmp_path / "fit.nc").goodness_of_fit(2)["p"]["transitivity"])
    with pytest.raises(ValueError, match=r"terms=\[Spy"):
        sca.load(tmp_path / "fit.nc").goodness_of_fit(gibbs=True)


@pytest.mark.slow
@shares_fits
@pytest.mark.parametrize("kind", KINDS)
def test_structure_is_judged_only_when_it_was_not_given(kind, monkeypatch):
    monkeypatch.setattr("sca_bayes.analyse.goodness_of_fit._FIRST_SWEEPS", 1)
    result = fit_of(kind)[0]
    closure = "four-cycle closure" if kind == "two-mode" else "transitivity"
    free, given = result.goodness_of_fit(2), result.goodness_of_fit(20, gibbs=False)
    assert free.notna().all(axis=None) and (free["lower"] <= free["upper"]).all()
    assert (
        np.isnan(given["p"][closure])
        == result.posterior.terms.uses_graph
        == ("cannot judge" in given._repr_html_())
    )
    first = given.iloc[0]
    assert first.name == ("mean" if kind in ("counts", "ratings", "levels") else "density")
    assert first["lower"] < 1.5 * first["observed"] and first["observed"] < 1.5 * first["upper"]


@shares_fits
def test_a_huge_network_is_refused(monkeypatch):
    monkeypatch.setattr(goodness_of_fit, "MOST_PAIRS", 100)
    with pytest.raises(sca.TooLargeError, match="at most 100"):
        fit_of("null")[0].goodness_of_fit()
