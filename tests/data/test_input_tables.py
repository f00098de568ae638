"""Tables, ids and links in the forms that users have. Each must equal the clean form."""

import datetime
import io
import uuid
from contextlib import nullcontext
from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

import sca_bayes as sca
from sca_bayes.data.encode.encoding import Encoder
from sca_bayes.data.read.tables import as_table

pytestmark = pytest.mark.filterwarnings("error::sca_bayes.DataWarning")

RNG = np.random.default_rng(0)
ITEMS = pd.DataFrame({"x": np.arange(12) % 3 * 1.5, "y": RNG.normal(size=12), "team": list("abcd") * 3})
LINKS = np.array([(a, b) for b in range(12) for a in range(b) if (a - b) % 3 == 0])
EDGES = pd.DataFrame(LINKS, columns=["source", "target"])
ADJACENCY = sp.coo_array((np.ones(len(LINKS)), LINKS.T), (12, 12)).toarray()
ADJACENCY += ADJACENCY.T
SHUFFLE = RNG.permutation(12)


def linked_rows(data):
    return sorted(sorted(pair) for pair in data._pairs[data.labels == 1].tolist())


def assert_clean(data):
    assert linked_rows(data) == sorted(LINKS.tolist()) and data.feature_names == list(ITEMS)


def encoded(features):
    table = as_table(features)
    encoder = Encoder.fit(table, np.arange(len(table.ids)))
    return pd.DataFrame(encoder.encode(table, np.float64).values, columns=encoder.names)


def reread(frame, **options):
    return pd.read_csv(io.StringIO(frame.to_csv(**options)))


def warns(message):
    return pytest.warns(sca.DataWarning, match=message) if message else nullcontext()


@pytest.mark.parametrize(
    "name", ["id", "ID", "Node Id", "person_id", "userId", "Unnamed: 0", "index", "X", "...1"]
)
@pytest.mark.parametrize("start", [0, 1])
def test_ids_in_a_column_are_not_matched_by_row_number(name, start):
    with warns(f"ids from column '{name}'"):
        assert_clean(sca.PairData.from_links(ITEMS.assign(**{name: SHUFFLE + start}), SHUFFLE[LINKS] + start))


def test_a_column_of_ids_can_be_named_or_be_unmistakable():
    names = np.array([f"n{i}" for i in SHUFFLE])
    assert_clean(sca.PairData.from_links(ITEMS.assign(who=SHUFFLE), SHUFFLE[LINKS], ids="who"))
    assert_clean(sca.PairData.from_links(ITEMS.assign(id=names), names[LINKS]))
    assert_clean(sca.PairData.from_links(ITEMS.set_axis(names).reset_index(names="who"), names[LINKS]))
    with pytest.raises(ValueError, match="column 'id' must be unique"):
        sca.PairData.from_links(ITEMS.assign(id=[*names[:-1], names[0]]), names[LINKS])


def test_saved_row_counters_are_neither_ids_nor_features():
    with warns("column 'id'"):
        assert_clean(sca.PairData.from_links(reread(ITEMS.assign(id=SHUFFLE)), SHUFFLE[LINKS]))
    with warns("Ignoring 'id'.*index"):
        data = sca.PairData.from_links(ITEMS.assign(id=SHUFFLE + 1000), LINKS)
    assert_clean(data)
    older = Encoder(["id"], {}, np.zeros(1), np.array([10.0]), sparse=False, limits=np.array([[0.0], [1e4]]))
    np.testing.assert_array_equal(older.encode(data._ends.table, float).values[:, 0], (SHUFFLE + 1000) / 10)


@pytest.mark.parametrize(("start", "own"), [(2**60, "int64"), (2**60, "uint64"), (2**63 - 6, "uint64")])
def test_large_ids_are_exact(start, own):
    ids = np.array([start + i for i in range(12)], dtype=own)
    items, ends = ITEMS.set_axis(ids), pd.DataFrame(ids[LINKS], dtype="uint64")
    signed = ends[ends[0] < 2**63].astype({0: "int64"})
    for links in (ends, ends.to_numpy(), ends.to_numpy().tolist(), ends.astype("UInt64")):
        assert_clean(sca.PairData.from_links(items, links))
    assert linked_rows(sca.PairData.from_links(items, signed)) == sorted(LINKS[signed.index].tolist())
    for rounded in (ends.astype(float), ends.astype({0: float}), ends.astype(float).to_numpy().tolist()):
        with pytest.raises(ValueError, match="floats as large as"):
            sca.PairData.from_links(items, rounded)


@pytest.mark.parametrize(
    "make",
    [
        lambda i: uuid.UUID(int=i),
        lambda i: pd.Timestamp("2020-01-01") + pd.Timedelta(days=i),
        lambda i: pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.Timedelta(days=i),
        lambda i: datetime.date(2020, 1, i + 1),
        lambda i: pd.Period("2020-01") + i,
        lambda i: (i // 4, f"k{i}"),
        lambda i: Decimal(i) / 4,
        lambda i: i / 4,
        lambda i: b"%02d" % i,
        lambda i: i if i % 2 else str(i),
    ],
)
def test_ids_of_any_ordinary_type(make):
    ids = [make(i) for i in range(12)]
    links = [(ids[a], ids[b]) for a, b in LINKS]
    for form in (links, pd.DataFrame(links), nx.Graph(links).edges):
        data = sca.PairData.from_links(ITEMS.set_axis(ids), form)
        assert_clean(data)
        assert (sca.PairData(data.features, data.pairs, data.labels)._pairs == data._pairs).all()
        bare = sca.PairData.from_links(None, form)
        assert set(bare.ids) == set(ids) and bare.labels.sum() == len(links)


@pytest.mark.parametrize(
    "links",
    [
        EDGES.rename(columns=str.title).assign(Type="Undirected", Id=range(18), Label=None, Weight=2.0),
        EDGES.set_axis(["from", "to"], axis=1).assign(kind="friend")[["kind", "to", "from"]],
        EDGES.set_axis(["u", "v"], axis=1).assign(weight=1),
        reread(pd.DataFrame(LINKS)),
        pd.DataFrame({"X": range(1, 19), "V1": LINKS[:, 0], "V2": LINKS[:, 1]}),
        EDGES.astype(float),
        EDGES.astype(float).astype(str),
        pd.Series(map(tuple, LINKS)),
        ADJACENCY,
        ADJACENCY > 0,
        ADJACENCY.tolist(),
        np.where(np.eye(12), np.nan, ADJACENCY),
        pd.DataFrame(ADJACENCY).iloc[SHUFFLE, ::-1],
        reread(pd.DataFrame(ADJACENCY).iloc[SHUFFLE]),
        nx.MultiGraph(LINKS.tolist()).edges,
        nx.Graph(LINKS.tolist()).edges(data=True),
        torch.tensor(LINKS.T),
        torch.tensor(LINKS),
        torch.tensor(ADJACENCY).to_sparse(),
        LINKS.T,
    ],
)
def test_links_in_any_form(links):
    assert_clean(sca.PairData.from_links(ITEMS, links))


def test_an_iterator_of_links_is_read_once():
    assert_clean(sca.PairData.from_links(ITEMS, zip(*torch.tensor(LINKS.T))))
    assert_clean(sca.PairData.from_links(ITEMS, zip(*LINKS.T)))


def test_named_ends_keep_their_direction():
    edges = EDGES.set_axis(["From", "To"], axis=1).iloc[:, ::-1].assign(Type="Directed")
    data = sca.PairData.from_links(ITEMS, edges, directed=True)
    assert sorted(data.pairs[data.labels == 1].tolist()) == sorted(LINKS.tolist())
    with warns("directed=True"):
        sca.PairData.from_links(ITEMS, edges)


def test_a_first_link_taken_as_the_header_is_noticed():
    with warns("header=None"):
        sca.PairData.from_links(ITEMS, reread(EDGES, header=False, index=False))


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [("label", 1, 0), ("Label", True, False), ("label", "yes", "no"), ("Weight", 0.3, 0)],
)
def test_rows_marked_as_no_link_are_not_links(name, yes, no):
    edges = pd.DataFrame([*LINKS, (0, 1), (0, 2)], columns=["source", "target"])
    edges[name] = [yes] * 18 + [no] * 2
    with warns(f"'{name}'.* 2 of 20 rows"):
        assert_clean(sca.PairData.from_links(ITEMS, edges))
    graph = nx.empty_graph(12)
    graph.update(nx.from_pandas_edgelist(edges, edge_attr=True))
    with warns(f"'{name}'.* 2 of 20 rows"):
        assert linked_rows(sca.PairData.from_networkx(graph)) == sorted(LINKS.tolist())


def test_an_unknown_column_of_flags_is_not_ignored_in_silence():
    edges = EDGES.assign(friends=[0, 1] * 9)
    with pytest.raises(ValueError, match=r"'friends' has no role.*columns="):
        sca.PairData.from_links(ITEMS, edges)
    with warns("'friends'.*count as links"):
        assert_clean(sca.PairData.from_links(ITEMS, edges, columns=("source", "target")))


def test_a_series_of_labels_is_matched_by_name():
    labels = pd.Series(np.arange(18) < 5)
    with warns("matched by index"):
        assert (sca.PairData(ITEMS, EDGES, labels[::-1]).labels == labels).all()
    by_pair = labels.set_axis(pd.MultiIndex.from_frame(EDGES))[::-1]
    assert (sca.PairData(ITEMS, LINKS, by_pair).labels == labels).all()
    with warns("matched by position"):
        assert (sca.PairData(ITEMS, EDGES, labels.set_axis(range(50, 68))).labels == labels).all()


@pytest.mark.parametrize("library", ["polars", "lazy", "arrow", "arrow-backed"])
def test_other_libraries_tables_equal_pandas(library):
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    convert = {
        "polars": pl.from_pandas,
        "lazy": lambda frame: pl.from_pandas(frame).lazy(),
        "arrow": pa.Table.from_pandas,
        "arrow-backed": lambda frame: pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype),
    }[library]
    items = ITEMS.assign(
        count=pd.array([*range(11), None], dtype="Int64"),
        flag=pd.array([True, False, None] * 4),
        kind=pd.Categorical(list("uv") * 6),
        day=[datetime.date(2020, 1, i + 1) for i in range(12)],
        time=pd.date_range("2020", periods=12, tz="UTC"),
        wait=pd.to_timedelta(range(12), unit="h"),
        price=[Decimal(i) / 4 for i in range(12)],
        place=[[i, i % 2] for i in range(12)],
    )
    pd.testing.assert_frame_equal(encoded(convert(items)), encoded(items))
    names = np.array([f"n{i}" for i in SHUFFLE])
    edges = pd.DataFrame({"target": names[LINKS[:, 1]], "source": names[LINKS[:, 0]]})
    data = sca.PairData.from_links(convert(ITEMS.assign(id=names)), convert(edges), directed=True)
    assert_clean(data)
    assert (np.diff(data._pairs[data.labels == 1]) > 0).all()
    encoder = Encoder.fit(data._ends.table, np.arange(12))
    backward = encoder.encode(as_table(convert(ITEMS.iloc[:, ::-1])), float).values
    np.testing.assert_array_equal(backward, encoded(ITEMS))


@pytest.mark.parametrize("form", [np.array, list, tuple, torch.tensor])
def test_a_vector_attribute_is_spread_over_columns(form):
    graph, numbers = nx.empty_graph(12), ITEMS[["x", "y"]].to_numpy(copy=True)
    graph.add_edges_from(LINKS.tolist())
    graph.add_nodes_from((node, {"v": form(numbers[node])}) for node in range(1, 12))
    numbers[0] = np.nan
    data = sca.PairData.from_networkx(graph)
    assert data.feature_names == ["v[0]", "v[1]"]
    np.testing.assert_array_equal(data.features, numbers)
    graph.nodes[0]["v"] = form(np.ones(3))
    with pytest.raises(ValueError, match="'v' holds vectors of 3 numbers, but item 1 has 2"):
        sca.PairData.from_networkx(graph)


def test_tensors_and_masked_arrays():
    numbers = ITEMS[["x", "y"]].to_numpy()
    for features in (torch.tensor(numbers, requires_grad=True), torch.tensor(numbers).to_sparse()):
        np.testing.assert_allclose(encoded(features), encoded(numbers))
    masked = np.ma.masked_greater(numbers, 2)
    np.testing.assert_array_equal(encoded(masked), encoded(np.where(numbers > 2, np.nan, numbers)))


def test_a_table_too_large_to_hold_is_refused_at_once():
    for features in (
        sp.coo_array((10**11, 5)),
        sp.coo_array((5, 10**11)),
        np.broadcast_to(1.0, (10**7, 10**6)),
    ):
        with pytest.raises(sca.TooLargeError, match="GB"):
            sca.PairData.from_links(features, [(0, 1)])
