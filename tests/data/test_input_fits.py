"""Unusual ids and values, all the way through a fit, its answers and its file."""

import datetime
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import all_pairs, fit
from threadpoolctl import threadpool_info, threadpool_limits

import sca_bayes as sca
from sca_bayes.cli import main

RNG = np.random.default_rng(0)
ITEMS = pd.DataFrame({"x": [np.nan, *RNG.normal(size=11)], "team": list("abc") * 4})
ROWS = all_pairs(12)[RNG.random(66) < 0.35]
BRIEF = sca.infer.MAP(max_iterations=3)
IDS = {
    "uuid": lambda i: uuid.UUID(int=i),
    "timestamp": lambda i: pd.Timestamp("2020-01-01") + pd.Timedelta(days=i),
    "zoned": lambda i: pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.Timedelta(days=i),
    "date": lambda i: datetime.date(2020, 1, i + 1),
    "tuple": lambda i: (i // 4, f"k{i}"),
    "decimal": lambda i: Decimal(i) / 4,
    "past int64": lambda i: 2**63 - 6 + i,
    "mixed": lambda i: i if i % 2 else f"n{i}",
}


def ends(table):
    return list(zip(table["source"], table["target"]))


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[] if k in ("timestamp", "tuple") else pytest.mark.slow) for k in IDS]
)
def test_ids_of_any_type_work_in_every_call(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = [IDS[kind](i) for i in range(13)]
    index = pd.Index(ids, tupleize_cols=False)
    data = sca.PairData.from_links(ITEMS.set_axis(index[:12]), [(ids[a], ids[b]) for a, b in ROWS])
    train, test = data.split(0.3)
    result = fit(sca.SCA(1), train, BRIEF).with_scores(test)
    result.save("fit.nc")
    loaded, new = sca.load("fit.nc"), ITEMS.iloc[[1]].set_axis(index[12:])
    pairs = [(ids[0], ids[7]), (ids[12], ids[11])]
    table = loaded.predict(pairs, new)
    pd.testing.assert_frame_equal(table, result.predict(pairs, new))
    assert ends(table) == pairs == loaded.explain(table, new).index.tolist()
    assert loaded.contributions(pairs, new).index.tolist() == pairs
    assert list(loaded.link_draws(pairs, new)["source"].to_index()) == [ids[0], ids[12]]
    assert loaded.items().index.tolist() == ids[:12]
    pd.testing.assert_series_equal(loaded.score(test), result.held_out_scores)
    top = loaded.top_links(2, [ids[7]], exclude="held_out")
    assert top["source"].tolist() == [ids[7]] * 2 and ends(
        loaded.top_links(2, ids[7], exclude="held_out")
    ) == ends(top)
    nx.write_gexf(graph := loaded.to_networkx(top), "top.gexf")
    assert set(graph.edges(ids[7])) == set(ends(top))
    assert main(["predict", "fit.nc", "--top", "3", "-o", "top.csv"]) == 0
    assert main(["predict", "fit.nc", "--pairs", "top.csv", "-o", "again.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), pd.read_csv("top.csv").iloc[:, :-1], rtol=1e-4)


@pytest.fixture(scope="module")
def directed():
    data = sca.PairData.from_links(ITEMS, ROWS, directed=True)
    return fit(sca.SCA(2), data, sca.infer.SVI(draws=20, max_steps=20))


@pytest.mark.parametrize("value", [50.0, 1e45, -1.7e308])
def test_a_far_out_item_is_named_and_gets_a_probability(value, directed):
    new = pd.DataFrame({"x": [value, value], "team": "a"}, ["far", "twin"])
    pairs = [("far", 3), (3, "far"), ("far", "twin")]
    with pytest.warns(sca.DataWarning, match="'far', far outside"):
        table, reasons = directed.predict(pairs, new), directed.explain(pairs, new)
    assert table[["probability", "lower", "upper"]].stack().between(0, 1).sum() == 9
    assert np.isfinite(reasons).all(axis=None)


@pytest.mark.parametrize("unit", [1e300, 1e-300])
def test_an_absurd_unit_changes_no_prediction_and_leaves_weights_finite(unit):
    def fitted(items):
        return fit(sca.SCA(1), sca.PairData.from_links(items, ROWS), BRIEF)

    with pytest.warns(sca.DataWarning, match="'x' in units of"):
        scaled = fitted(ITEMS.assign(x=ITEMS["x"] * unit))
    pd.testing.assert_frame_equal(scaled.predict(ROWS), fitted(ITEMS).predict(ROWS), rtol=1e-3)
    assert (
        np.isfinite(scaled.feature_weights()).all(axis=None) and np.isfinite(scaled.effects()["mean"]).all()
    )


def test_threads_predict_alike_and_leave_blas_as_it_was(directed):
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as pool:
        tables = list(pool.map(directed.predict, [ROWS] * 6))
        assert {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"} == {2}
    for table in tables:
        pd.testing.assert_frame_equal(table, directed.predict(ROWS))
