"""Directed, two-mode, unobserved and valued pairs, before any fit."""

import json
from itertools import combinations, permutations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import sca_bayes as sca
from sca_bayes.data.encode.encoding import Encoder
from sca_bayes.data.pairs import PairSpace
from sca_bayes.data.read.tables import as_table

pytestmark = pytest.mark.filterwarnings("error::sca_bayes.DataWarning")

ITEMS = pd.DataFrame({"age": [30.0, 41, np.nan, 67.5], "team": ["x", "y", "x", None]}, index=list("abcd"))
TARGETS = pd.DataFrame({"age": [1.0, 2, 4], "genre": list("ppq")}, index=[7, 8, 9])
PAIRS = [("a", "b"), ("b", "c"), ("c", "d")]
SQUARE = np.add.outer([1.0, 2, 4, 8], [1.0, 2, 4, 8]) * (1 - np.eye(4))
SPACES = [
    (PairSpace(6), list(combinations(range(6), 2))),
    (PairSpace(6, directed=True), list(permutations(range(6), 2))),
    (PairSpace(6, n_sources=2), list(product(range(2), range(2, 6)))),
]


def as_tuples(pairs):
    return set(map(tuple, pairs.tolist()))


@pytest.mark.parametrize(("space", "every"), SPACES)
def test_a_pair_space_equals_its_enumeration(space, every):
    keys = space.keys_by_rank(np.arange(space.count))
    assert space.rows(keys).tolist() == [list(pair) for pair in every]
    assert (space.keys(np.array(every)) == keys).all() and space.admits(np.array(every)).all()
    assert not space.admits(np.array([[1, 1], [0, 6], [-1, 3]])).any()
    free = np.setdiff1d(keys, keys[::3])
    assert (space.sample(keys[::3], len(free), np.random.default_rng(0)) == free).all()


def test_directed_links_and_unobserved_pairs():
    links, unobserved = [("a", "b"), ("b", "a"), ("c", "a")], [("a", "c"), ("d", "b")]
    data = sca.PairData.from_links(ITEMS, links, "all", directed=True, unobserved=unobserved)
    assert as_tuples(data.pairs[data.labels == 1]) == set(links)
    assert as_tuples(data.pairs) == set(permutations("abcd", 2)) - set(unobserved)
    assert data.non_link_rate == 1
    few = sca.PairData.from_links(ITEMS, links, 1, directed=True, unobserved=unobserved)
    assert few.non_link_rate == 3 / 7
    every = few.space.every()
    assert as_tuples(ITEMS.index.to_numpy()[every[~few._groups[0].is_known(every)]]) == set(unobserved)


def test_two_modes_have_their_own_ids():
    data = sca.PairData.from_links(ITEMS, [("a", 7), ("d", 9)], "all", targets=TARGETS)
    assert as_tuples(data.pairs) == set(product("abcd", [7, 8, 9]))
    assert data._pairs[data.labels == 1].tolist() == [[0, 4], [3, 6]]
    shared = sca.PairData.from_links(None, sp.eye_array(2, 3), "all", targets=np.empty((3, 0)))
    assert shared.pairs[shared.labels == 1].tolist() == [[0, 0], [1, 1]] and len(shared) == 6


def test_without_features_the_items_are_those_in_the_links():
    for data in (sca.PairData.from_links(None, PAIRS[::-1]), sca.PairData.from_networkx(nx.Graph(PAIRS))):
        assert data.ids.tolist() == list("abcd") and data.features.shape == (4, 0)
        assert as_tuples(data.pairs[data.labels == 1]) == set(PAIRS)
        assert Encoder.fit(data._ends.table, np.arange(4)).encode(
            data._ends.table, np.float32
        ).values.shape == (4, 0)
    with pytest.raises(ValueError, match="blank in place of an id"):
        sca.PairData.from_links(None, [*PAIRS, ("a", None)])


@pytest.mark.parametrize(
    "build",
    [
        lambda **k: sca.PairData(ITEMS, [("a", "b"), ("b", "a")], [0, 1], **k),
        lambda **k: sca.PairData.from_values(ITEMS, [("a", "b"), ("b", "a")], [3, 0], **k),
        lambda **k: sca.PairData.from_networkx(nx.DiGraph(PAIRS), **k),
        lambda **k: sca.PairData.from_links(ITEMS, sp.csr_array(np.eye(4, k=1) + np.eye(4, k=-2)), **k),
    ],
)
def test_a_direction_is_not_lost_in_silence(build):
    with pytest.warns(sca.DataWarning, match="directed=True"):
        build()
    assert build(directed=True).directed


def test_covariates_are_matched_by_id_or_by_position():
    frame = pd.DataFrame(SQUARE, ITEMS.index, ITEMS.index).loc[list("cadb"), list("dbac")]
    triangle = np.where(np.tri(4), np.nan, SQUARE)
    given = {"frame": frame, "array": SQUARE, "sparse": sp.coo_array(SQUARE), "triangle": triangle}
    for matrix in sca.PairData.from_links(ITEMS, PAIRS, covariates=given)._covariates.values():
        np.testing.assert_array_equal(sp.csr_array(matrix).toarray(), SQUARE)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"directed": True, "targets": TARGETS}, "directed=True.*targets="),
        ({"targets": TARGETS}, r"Unknown ids: 'b'.*\(item, target\)"),
        ({"unobserved": [("b", "a")]}, "both in links and in unobserved.*'a', 'b'"),
        ({"unobserved": [("a", "zed")]}, "'zed'.*unobserved"),
        ({"covariates": {"km": np.ones((3, 4))}}, r"'km' has shape \(3, 4\)"),
        ({"covariates": {"km": np.triu(SQUARE)}}, "'km' is not symmetric.*directed=True"),
        ({"covariates": {"km": sp.triu(SQUARE)}}, "'km' is not symmetric"),
        ({"covariates": {"km": np.where(SQUARE == 3, np.inf, SQUARE)}}, "infinite for .'a', 'b'"),
        ({"covariates": {"km": pd.DataFrame(SQUARE, list("abcz"), list("abcd"))}}, "unknown ids.*'z'"),
        ({"covariates": {"km": pd.DataFrame(1, list("abc"), list("abcd"))}}, "lacks a row for 'd'"),
        ({"covariates": {"km": np.full((4, 4), "far")}}, "'km' must be a matrix of numbers"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(keywords, message):
    with pytest.raises(ValueError, match=message):
        sca.PairData.from_links(ITEMS, PAIRS, **keywords)


@pytest.mark.parametrize(
    ("kind", "values", "labels", "levels"),
    [
        ("count", [0, 7, 2], [0, 7, 2], None),
        ("rating", [-0.5, 7, 2], [-0.5, 7, 2], None),
        ("ordinal", [10, 50, 20.0], [0, 2, 1], [10, 20, 50]),
        (
            "ordinal",
            pd.Categorical(["low", "high", "low"], ["low", "high"], True),
            [0, 1, 0],
            ["low", "high"],
        ),
    ],
)
def test_values_of_each_kind(kind, values, labels, levels):
    data = sca.PairData.from_values(ITEMS, PAIRS, values, kind=kind)
    assert (data.labels.tolist(), data.levels, list(data.values)) == (labels, levels, list(values))


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        ("count", [0, -1, 2], "negative.*pair 1"),
        ("count", [0, 1.5, 2], 'whole number.*kind="rating"'),
        ("rating", [0, "good", 2], "'good'.*not a finite number"),
        ("rating", [0, np.inf, 2], "inf.*not a finite number"),
        ("rating", [0, np.nan, 2], "blank.*1"),
        ("rating", [2, 2, 2], "same value"),
        ("ordinal", ["low", "high", "low"], "ordered=True"),
        ("weight", [0, 1, 2], "kind must be"),
    ],
)
def test_bad_values_are_named(kind, values, message):
    with pytest.raises(ValueError, match=message):
        sca.PairData.from_values(ITEMS, PAIRS, values, kind=kind)


def test_folds_hold_each_pair_or_item_out_once():
    pairs = np.array(list(permutations(range(12), 2)))
    data = sca.PairData.from_values(None, pairs, pairs[:, 0] * (pairs[:, 1] % 3 == 0), directed=True)
    folds = data.folds(4)
    assert sorted(pair for _, test in folds for pair in as_tuples(test.pairs)) == sorted(as_tuples(pairs))
    assert np.ptp([(test.labels > 0).sum() for _, test in folds]) <= 1
    for train, test in folds:
        assert as_tuples(train.pairs) == as_tuples(pairs) - as_tuples(test.pairs)
        assert (test.values == test.pairs[:, 0] * (test.pairs[:, 1] % 3 == 0)).all()
    held = [np.setdiff1d(range(12), train.pairs) for train, _ in data.folds(3, by="item")]
    assert sorted(np.concatenate(held)) == list(range(12))


@pytest.mark.parametrize("targets", [TARGETS, TARGETS[[]], sp.eye_array(3, 200)])
def test_a_joined_encoder_survives_saving_and_decodes(targets):
    tables = as_table(ITEMS), as_table(targets)
    own = [Encoder.fit(table, np.arange(len(table.ids))) for table in tables]
    settings, arrays = Encoder.joined(*own).to_saved()
    encoder = Encoder.from_saved(json.loads(json.dumps(settings)), arrays)
    items, others = (encoder.encode(table, np.float32, target=bool(i)) for i, table in enumerate(tables))
    expected = sp.block_diag([sp.csr_array(e.encode(t, np.float32).values) for e, t in zip(own, tables)])
    found = sp.vstack([sp.csr_array(items.values), sp.csr_array(others.values)])
    np.testing.assert_array_equal(found.toarray(), expected.toarray())
    assert encoder.n_source_features == 3 and others.novel.shape == (3, len(encoder.levels))
    np.testing.assert_array_equal(encoder.decode(items.values, "age"), ITEMS["age"])
    assert encoder.decode(items.values, "team").tolist() == ["x", "y", "x", None]
    if targets is TARGETS:
        assert encoder.columns == ["age", "team", "target age", "genre"]
        assert encoder.decode(others.values, "target age").tolist() == [1, 2, 4]
