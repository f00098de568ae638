"""Graphs for Gephi, coordinates for nearest neighbours, and the scikit-learn estimator."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import QUICK, all_pairs, fit, random_data
from scipy.spatial.distance import pdist
from scipy.special import logit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import NearestNeighbors

import sca_bayes as sca
from sca_bayes.data.pairs import PairSpace
from sca_bayes.io.networks import as_graph

pytestmark = pytest.mark.filterwarnings("ignore::sca_bayes.FitWarning")

BRIEF = sca.infer.SVI(draws=20, max_steps=20)
POINTS = np.random.default_rng(0).normal(size=(30, 3))
PAIRS = all_pairs(30)
IS_NEAR = abs(np.diff(POINTS[PAIRS, 0]))[:, 0] < 0.5
NAMES = ["<b>&", "é", *"cdefghi"]


@pytest.fixture(scope="module")
def named():
    noise = random_data()
    items = pd.DataFrame(noise.features * [1, 10, 100, 0.1], NAMES, list("wxyz"))
    return items, fit(sca.SCA(2), sca.PairData(items, np.array(NAMES)[noise.pairs], noise.labels), BRIEF)


@pytest.fixture(scope="module")
def two_modes():
    targets = np.random.default_rng(1).normal(size=(4, 2))
    data = random_data(kind="count", targets=targets)
    return data, fit(sca.SCA(1), data, QUICK["map"])


def through_files(graph, folder):
    nx.write_gexf(graph, folder / "g.gexf")
    nx.write_graphml(graph, folder / "g.graphml")
    return nx.read_gexf(folder / "g.gexf"), nx.read_graphml(folder / "g.graphml")


def test_a_graph_has_the_top_links_and_survives_both_formats(named, tmp_path):
    result = named[1]
    top, graph = result.top_links(5), result.to_networkx(5)
    likeliest = result.explain(top).idxmax(axis=1)
    for each in (graph, result.to_networkx(top), *through_files(graph, tmp_path)):
        assert not each.is_directed() and each.number_of_edges() == 5
        for row, component in zip(top.itertuples(), likeliest):
            edge = each.edges[row.source, row.target]
            found = [edge[name] for name in ("probability", "weight", "lower", "upper")]
            assert found == pytest.approx([row.probability, row.probability, row.lower, row.upper], rel=1e-5)
            assert edge["reason"].startswith(f"{component}: ")


def test_a_graph_keeps_direction_and_has_no_blank_interval(tmp_path):
    result = fit(sca.SCA(0), random_data(directed=True), QUICK["map"])
    for graph in through_files(result.to_networkx(iter([(0, 1), (1, 0), (2, 0)])), tmp_path):
        assert set(graph.edges) == {("0", "1"), ("1", "0"), ("2", "0")}
        assert "lower" not in graph.edges["0", "1"]
    with pytest.raises(ValueError, match="no component 0; the null model"):
        result.transform()


def test_an_item_and_a_target_with_one_id_stay_two_nodes(two_modes, tmp_path):
    data, result = two_modes
    for graph in through_files(result.to_networkx(data), tmp_path):
        assert len(graph) == 9 + 4 and nx.is_bipartite(graph)
        assert graph.nodes["target 0"] == {"bipartite": 1, "label": "0"}
        assert graph.edges["0", "target 0"]["mean"] == pytest.approx(result.predict([(0, 0)])["mean"][0])
    assert result.to_networkx().number_of_edges() == 0  # every pair has a value


def test_distances_are_those_of_the_mean_metric(named):
    items, result = named
    for k in (0, 1):
        expected = pdist(items, "mahalanobis", VI=result.metrics(k).to_numpy())
        np.testing.assert_allclose(pdist(result.transform(items.iloc[:, ::-1], component=k)), expected, 1e-4)
    own, given = result.transform(), result.transform(items)
    assert own.shape[1] > given.shape[1] and (own[:, : given.shape[1]] == given).all()
    assert np.isfinite(result.transform(items.assign(x=np.nan))).all()
    with pytest.raises(ValueError, match="they are 0 to 1"):
        result.transform(items, component=2)


@pytest.mark.parametrize("has_features", [True, False])
def test_distances_with_positions_give_back_the_predictions(has_features):
    data = random_data(sparse=True, n_items=12)
    data = data if has_features else sca.PairData(None, data.pairs, data.labels)
    metric = (
        sca.priors.Sum(sca.priors.Diagonal(), sca.priors.Spectral(directions=4)) if has_features else None
    )
    result = fit(sca.SCA(1, metric, sca.priors.OR(), positions=True), data, sca.infer.MAP(max_iterations=3))
    coordinates, bias = result.transform(), result.components()["bias"][0]
    assert sp.issparse(coordinates) == has_features
    squares = pdist(sp.csr_array(coordinates).toarray(), "sqeuclidean")
    # With one component, the chance of a link is (1 + exp(-bias)) σ(bias - distance).
    alike = result.predict(data.pairs)["probability"] / (1 + np.exp(-bias))
    np.testing.assert_allclose(bias - logit(alike), squares, rtol=1e-3, atol=1e-4)


def test_items_and_targets_share_one_space(two_modes):
    data, result = two_modes
    both = result.transform(data.features, targets=data.targets)
    np.testing.assert_allclose(result.transform(targets=data.targets), both[9:], atol=1e-6)
    np.testing.assert_allclose(result.transform()[:, : both.shape[1]], both, atol=1e-6)


def classifier(**options):
    return sca.PairClassifier(1, metric=sca.priors.Diagonal(), method=QUICK["map"], **options)


def test_cross_validation_on_points_and_on_ids_agree():
    folds, y = KFold(2, shuffle=True, random_state=0), np.where(IS_NEAR, 1, -1)
    on_points = cross_val_score(classifier(), POINTS[PAIRS], y, cv=folds)
    on_ids = cross_val_score(classifier(preprocessor=POINTS), PAIRS, y, cv=folds, scoring="roc_auc")
    assert on_points.min() > 0.97
    np.testing.assert_allclose(on_points, on_ids, atol=0.005)


def test_the_pairs_may_be_named_as_in_scikit_learn():
    first = classifier(preprocessor=POINTS).fit(X=PAIRS, y=IS_NEAR)
    second = classifier(preprocessor=POINTS).fit(PAIRS, IS_NEAR)
    np.testing.assert_array_equal(first.predict_proba(X=PAIRS), second.predict_proba(PAIRS))
    np.testing.assert_array_equal(first.decision_function(X=PAIRS), second.pair_score(PAIRS))
    assert first.score(X=PAIRS, y=IS_NEAR) == second.score(PAIRS, IS_NEAR) > 0.97
    assert first.n_features_in_ == PAIRS.shape[1] and not hasattr(clone(first), "n_features_in_")


def test_a_classifier_has_the_covariates_of_items_that_it_never_saw():
    gaps, seen = pd.DataFrame(abs(POINTS[:, :1] - POINTS[:, 0])), PAIRS[:, 1] < 22
    settings = {"terms": [sca.terms.Covariates()], "item_effects": False, "method": QUICK["map"]}
    fitted = sca.PairClassifier(0, covariates={"gap": gaps}, **settings).fit(PAIRS[seen], IS_NEAR[seen])
    assert fitted.score(PAIRS[~seen], IS_NEAR[~seen]) == 1


def test_a_grid_search_prefers_a_component_to_none():
    estimator = sca.PairClassifier(method=QUICK["map"], terms=[], preprocessor=POINTS.__getitem__)
    folds = KFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(estimator, {"n_components": [0, 1]}, cv=folds, error_score="raise")
    search.fit(PAIRS[PAIRS[:, 1] < 25], IS_NEAR[PAIRS[:, 1] < 25])
    assert search.best_params_ == {"n_components": 1}
    unseen = PAIRS[:, 1] >= 25
    assert np.mean(search.predict(PAIRS[unseen]) == IS_NEAR[unseen]) > 0.9


def test_a_fitted_classifier_pickles_clones_and_finds_neighbours():
    fitted = classifier().fit(POINTS[PAIRS], np.where(IS_NEAR, "same", "other"))
    new = np.array([[[0, 2, -2], [0.1, -2, 2]], [[-1, 0, 0], [1, 0, 0]], [[1, 1, 1], [1, 1, 1]]])
    assert pickle.loads(pickle.dumps(fitted)).predict(new).tolist() == ["same", "other", "same"]
    with pytest.raises(NotFittedError):
        clone(fitted).predict(new)
    nearest = NearestNeighbors(n_neighbors=1).fit(fitted.result_.transform(POINTS)).kneighbors()[1][:, 0]
    assert np.median(abs(POINTS[nearest, 0] - POINTS[:, 0])) < 0.1


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (pd.to_datetime(["2020-01-01", "2020-02-01"]), ["2020-01-01", "2020-02-01"]),
        (pd.period_range("2020-01", periods=2, freq="M"), ["2020-01", "2020-02"]),
        (pd.Categorical([2020, 2021]), [2020, 2021]),
        ([1, "late"], ["1", "late"]),
        ([("a", 1), None], ["('a', 1)", None]),
    ],
)
def test_wave_names_of_any_type_survive_both_formats(names, expected, tmp_path):
    links = pd.DataFrame({"source": "a", "target": ["b", "c"], "probability": 0.5, "wave": names})
    for graph in through_files(as_graph(links, PairSpace(3)), tmp_path):
        assert [wave for *_, wave in graph.edges(data="wave")] == expected
