"""A query is read with the schema of the training table, also after saving."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import all_pairs, fit
from stacks import EDGES, ITEMS, LINKS, waved

import sca_bayes as sca
from sca_bayes import PairData
from sca_bayes.data.read.schema import Schema
from sca_bayes.terms import History

METHOD = sca.infer.MAP(10)
RNG = np.random.default_rng(0)
SHOWN = ITEMS.index.to_numpy()[[RNG.choice(12, 3, replace=False) for _ in range(40)]]
TRIALS = pd.DataFrame(SHOWN, columns=["item", "target", "foil"]).assign(
    error=RNG.random(40) < 0.5, subject=np.repeat(["s1", "s2"], 20), block=np.arange(40) % 4
)
RATINGS = pd.DataFrame(np.tile(all_pairs(8), (2, 1)), columns=["source", "target"]).assign(
    judge=np.repeat(["low", "high"], 28), score=RNG.normal(np.repeat([0, 5], 28))
)


def fit_and_reload(model, data, directory):
    fit(model, data, METHOD).save(directory / "fit.nc")
    return sca.load(directory / "fit.nc")


@pytest.fixture(scope="module")
def triplet_data():
    roles = {"answer": "error", "true_option": "foil", "raters": "subject"}
    return PairData.from_triplets(ITEMS, TRIALS, "nearer", columns=("item", "target", "foil"), **roles)


@pytest.fixture(scope="module")
def triplet_fit(triplet_data, tmp_path_factory):
    return fit_and_reload(sca.SCA(1), triplet_data, tmp_path_factory.mktemp("triplets"))


@pytest.fixture(scope="module")
def rating_fit(tmp_path_factory):
    data = PairData.from_values(None, RATINGS, "score", "rating", raters="judge")
    return fit_and_reload(sca.SCA(0), data, tmp_path_factory.mktemp("ratings"))


@pytest.fixture(scope="module")
def wave_fit():
    return fit(sca.SCA(0, terms=[History()]), waved(), METHOD)


def test_training_table_is_predicted_as_it_was_fitted(triplet_fit, triplet_data):
    expected = triplet_fit.predict(triplet_data)
    for table in (
        TRIALS,
        TRIALS.iloc[:, ::-1].rename(columns=str.upper),
        TRIALS.set_index(["subject", "item"]),
    ):
        pd.testing.assert_frame_equal(triplet_fit.predict(table), expected)
    pd.testing.assert_frame_equal(triplet_fit.predict(expected), expected)
    assert triplet_fit.explain(TRIALS).index.get_level_values(1).tolist() == expected["nearer"].tolist()


def test_query_without_answers_is_read_in_declared_order(triplet_fit):
    actual = triplet_fit.predict(TRIALS[["foil", "item", "target"]])
    pd.testing.assert_frame_equal(actual, triplet_fit.predict(SHOWN))


def test_triplet_fit_predicts_pairs(triplet_fit):
    expected = triplet_fit.predict(SHOWN[:, :2])
    pd.testing.assert_frame_equal(triplet_fit.predict(expected), expected)


@pytest.mark.parametrize(
    ("renamed", "message"),
    [
        ({"item": "source"}, "rename the id columns to 'item', 'target', 'foil'"),
        ({"error": "wrong"}, "'wrong' has no role.*rename it to 'error'"),
        ({"subject": "person"}, "'person' has no role.*rater="),
    ],
)
def test_renamed_query_column_is_rejected(triplet_fit, renamed, message):
    with pytest.raises(ValueError, match=message):
        triplet_fit.predict(TRIALS.rename(columns=renamed))


def test_rater_is_read_from_any_index_level(rating_fit):
    pairs = RATINGS[["source", "target"]]
    expected = rating_fit.predict(pairs.to_numpy(), rater=RATINGS["judge"].tolist())
    assert expected["mean"][:28].max() < expected["mean"][28:].min()
    queries = [RATINGS.set_index("judge"), pairs.set_axis(pd.Index(RATINGS["judge"], name="Rater"))]
    for query in [*queries, RATINGS.set_index(["judge", "source", "target"]), rating_fit.explain(RATINGS)]:
        pd.testing.assert_frame_equal(rating_fit.predict(query), expected)
    with pytest.raises(ValueError, match="'level_0' has no role"):
        rating_fit.predict(pairs.set_axis(RATINGS["judge"].to_numpy()))
    with pytest.raises(ValueError, match="both name the rater"):
        rating_fit.predict(RATINGS.assign(rater="low"))


def test_declared_direction_applies_to_queries(tmp_path):
    arcs = pd.DataFrame(LINKS[2019][:, ::-1], columns=["cited", "citing"])
    data = PairData.from_links(ITEMS, arcs, directed=True, columns=("citing", "cited"))
    result = fit_and_reload(sca.SCA(0), data, tmp_path)
    np.testing.assert_array_equal(result.predict(arcs)[["source", "target"]], LINKS[2019])
    top = result.top_links(3)
    excluded = top[["target", "source"]].set_axis(["cited", "citing"], axis=1)
    assert result.top_links(3, exclude=excluded).merge(top, on=["source", "target"]).empty
    with pytest.raises(ValueError, match="do not say which is the source"):
        result.predict(arcs.set_axis(["b", "a"], axis=1))


def test_table_without_header_is_read_by_position():
    data = PairData.from_links(ITEMS, pd.DataFrame(LINKS[2019])[[1, 0]], directed=True)
    table = fit(sca.SCA(0), data, METHOD).predict(pd.DataFrame([("A", "B")]))
    assert table[["source", "target"]].to_numpy().tolist() == [["A", "B"]]


def test_forecast_reads_wave_column_and_index(wave_fit, monkeypatch):
    monkeypatch.setattr("sca_bayes.predict.by_draw.PATHS", 3)
    pairs = EDGES[["source", "target"]][:5]
    expected = wave_fit.forecast(pairs, steps=3)["probability"]
    assert not np.allclose(expected, wave_fit.forecast(pairs)["probability"])
    for query in (pairs.assign(wave=2025), pairs.assign(Wave=2025).set_index("Wave")):
        for predict in (wave_fit.forecast, wave_fit.predict):
            np.testing.assert_allclose(predict(query)["probability"], expected)
    with pytest.warns(sca.DataWarning, match="name the waves 2023.*steps=3"):
        np.testing.assert_allclose(wave_fit.forecast(pairs.assign(wave=2023), 3)["probability"], expected)
    with pytest.raises(ValueError, match="conflict with steps=1"):
        wave_fit.forecast(pairs[:2].assign(wave=[2020, 2024]))
    with pytest.raises(ValueError, match="'when' has no role"):
        wave_fit.forecast(pairs.assign(when=2025))


@pytest.mark.parametrize(
    ("period", "times", "offset"),
    [
        ("7D", pd.date_range("2021-01-04", periods=5, freq="7D"), pd.Timedelta(days=6)),
        ("3M", pd.date_range("2021-02-01", periods=5, freq="3MS"), pd.Timedelta(days=80)),
        (60, np.arange(5) * 60, 59),
    ],
)
@pytest.mark.filterwarnings("ignore:The events cover only")
def test_query_times_are_binned_as_in_training(period, times, offset, tmp_path):
    events = EDGES[["source", "target"]].assign(at=np.asarray(times[EDGES["layer"] - 2019]))
    result = fit_and_reload(sca.SCA(0), data := waved(events, time="at", period=period), tmp_path)
    actual = result.predict(pd.DataFrame({"source": "A", "target": "B", "at": times[[1, 4]] + offset}))
    expected = [
        result.predict([("A", "B")], layer=layer)["probability"][0] for layer in (data.layers[1], None)
    ]
    np.testing.assert_allclose(actual["probability"], expected, rtol=1e-5)
    pd.testing.assert_frame_equal(result.predict(actual), actual)


def test_format_4_rater_column_is_migrated():
    path = next((Path(__file__).parent.parent / "fixtures").glob("format4*raters*.nc"))
    assert sca.load(path).posterior.groups.schema == Schema(raters="rater")
