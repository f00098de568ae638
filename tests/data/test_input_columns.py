"""Dates, twin labels, wild cells and extreme values in a column."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import QUICK, all_pairs, fit

import sca_bayes as sca
from sca_bayes.data.encode.encoding import Encoder
from sca_bayes.data.read.tables import as_table
from sca_bayes.io import migration

pytestmark = pytest.mark.filterwarnings("error::sca_bayes.DataWarning", "error::RuntimeWarning")

DAYS = pd.Series(pd.date_range("2021-01-03", periods=28, freq="9D"))
NORMAL = np.random.default_rng(0).normal(size=200)


def learn(features):
    """An encoder that has been through saving, as every check here must hold for a loaded fit."""
    table = as_table(features)
    settings, arrays = Encoder.fit(table, np.arange(len(table.ids))).to_saved()
    return Encoder.from_saved(json.loads(json.dumps(settings, allow_nan=False)), arrays)


def encode(encoder, features):
    return encoder.encode(as_table(features), np.float32).values


def column(values):
    return pd.DataFrame({"c": values})


def standard(values):
    return (values - values.mean()) / values.std()


@pytest.mark.parametrize(
    "style",
    [
        *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M"),
        *("%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%A, %B %d, %Y", "%d.%m.%y", "%d-%m-%y"),
    ],
)
def test_dates_as_text_equal_dates(style):
    text = column([*DAYS.dt.strftime(style), " ", None])
    encoder, expected = learn(text), standard((DAYS - DAYS[0]).dt.days.to_numpy())
    np.testing.assert_allclose(encode(encoder, text)[:, 0], [*expected, np.nan, np.nan], atol=1e-6)
    # Alone, 03/01/2021 is ambiguous: it is read as the training column was.
    assert encode(encoder, text[:1])[0, 0] == pytest.approx(expected[0])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["03/01/2021", "04/02/2021"], "'03/01/2021'.*ambiguous.*dayfirst"),
        (["13/01/2021", "01/13/2021"], "day first and with the month first"),
        (["2021-01-03", "2021-01-04", 44200], "item 2 has 44200"),
        (["2021-01-03", "2021-01-04", "2021"], "item 2 has '2021'"),
        ([DAYS[0], DAYS[1], 7.5], "item 2 has 7.5"),
        (["2021-01-03", "2021-02-30"], "item 1 has '2021-02-30'"),
    ],
)
def test_doubtful_dates_are_named(cells, message):
    with pytest.raises(ValueError, match=message):
        learn(column(cells))


def test_periods_are_dates():
    periods = column(DAYS.dt.to_period("D"))
    np.testing.assert_array_equal(encode(learn(periods), periods), encode(learn(column(DAYS)), column(DAYS)))


def test_new_items_do_not_swap_dates_and_numbers():
    with pytest.raises(ValueError, match="holds dates, but item 0 has 2021"):
        encode(learn(column(DAYS)), column([2021]))
    with pytest.raises(ValueError, match="in training it held numbers"):
        encode(learn(column(NORMAL)), column(DAYS))


def test_labels_that_only_resemble_dates_stay_labels():
    for labels in (
        ["May", "June", "May"],
        ["v1.2.10", "v1.3.11"],
        ["2020-21", "2021-22"],
        ["Mars 2020", "x"],
    ):
        assert learn(column(labels)).levels == {"c": sorted(set(labels))}


def test_case_twins_are_named():
    with pytest.warns(sca.DataWarning, match="'c'.*'Sales', 'sales'"):
        assert len(learn(column(["Sales", "sales", "Legal"])).levels["c"]) == 3


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_columns_are_only_standardised(seed):
    rng = np.random.default_rng(seed)
    second_cluster = rng.normal(size=200) + 12 * (np.arange(200) < 35)
    draws = [rng.normal(9e9, 5, 200), rng.exponential(size=200), rng.poisson(3, 200), rng.standard_t(5, 200)]
    table = np.column_stack([*draws, second_cluster, rng.lognormal(0, 0.6, 200), rng.beta(0.7, 9, 200)])
    expected = (table - table.mean(axis=0)) / table.std(axis=0)
    np.testing.assert_allclose(encode(learn(table), table), expected, atol=1e-5)


@pytest.mark.parametrize("wild", [[999999999], [-1e300], [1.7e308, -1.7e308], [999999999] * 30])
@pytest.mark.parametrize("with_labels", [False, True])
def test_wild_cells_are_named_and_leave_the_column_its_spread(wild, with_labels):
    table = column([*wild, *(50_000 + 10_000 * NORMAL).round()])
    table = table.assign(team=np.arange(len(table)) % 2 * 1.0).astype(
        {"team": "category" if with_labels else float}
    )
    with pytest.warns(sca.DataWarning, match="'c' is .* for item 0"):
        encoder = learn(table)
    values = encode(encoder, table)
    assert values[len(wild) :, 0].std() > 0.5 and abs(values).max() < 6
    np.testing.assert_array_equal(encoder.decode(values, "c")[len(wild) :], table["c"][len(wild) :])


def test_counts_keep_their_bursts_but_not_a_wild_cell():
    counts = np.random.default_rng(0).poisson(0.1, (200, 150)).astype(float)
    counts[3, 5] = 80
    assert not learn(sp.csr_array(counts)).warps
    counts[3, 5] = 999999999
    for form in (counts, sp.csr_array(counts)):
        with pytest.warns(sca.DataWarning, match="'x5' is 999999999 for item 3"):
            assert np.median(encode(learn(form), form)[:, [5]].data) > 0.5


@pytest.mark.parametrize("shape", [lambda x: x, lambda x: -x, lambda x: x + 1e6])
def test_a_skewed_column_is_compared_on_a_log_scale(shape):
    table = column(shape(np.exp(6 + 2 * NORMAL).round()))
    with pytest.warns(sca.DataWarning, match="log scale: 'c'"):
        encoder = learn(table)
    values = encode(encoder, table)
    assert abs(np.corrcoef(values[:, 0], NORMAL)[0, 1]) > 0.98
    np.testing.assert_array_equal(encoder.decode(values, "c"), table["c"])


@pytest.mark.parametrize("unit", [1e300, 1e-300, 1e30, 1e-30])
def test_the_unit_of_a_column_does_not_matter(unit):
    table = column((NORMAL + 5) * unit)
    with pytest.warns(sca.DataWarning, match="'c' in units of"):
        encoder = learn(table)
    np.testing.assert_allclose(encode(encoder, table)[:, 0], standard(NORMAL), atol=1e-6)


def test_far_out_new_items_are_named_and_stay_finite():
    encoder = learn(column(NORMAL))
    assert encode(encoder, column([4.5]))[0, 0] == pytest.approx((4.5 - NORMAL.mean()) / NORMAL.std())
    with pytest.warns(sca.DataWarning, match="'c' is 30 for item 0, far outside"):
        values = encode(encoder, column([30, 1e45, 1e46, 1.7e308]))[:, 0]
    assert (np.diff(values) > 0).all() and np.isfinite(values**2).all()


def test_an_older_fit_encodes_as_it_did():
    settings = {"columns": ["c", "day"], "levels": {"day": ["2021-01-03", "2021-01-04"]}, "sparse": False}
    migration._items_from_3(
        settings, arrays := {"centre": np.array([5e6, 0, 0]), "scale": np.array([1e8, 1, 1])}
    )
    encoder = Encoder.from_saved(settings, arrays)
    assert encode(encoder, column([1.005e9]).assign(day="2021-01-04")).tolist() == [[10, 0, 1]]


@pytest.mark.parametrize("spoil", [lambda x: np.append(999999999, x[1:]), lambda x: np.exp(2.5 * x)])
def test_a_spoiled_column_still_predicts(spoil):
    rng, pairs = np.random.default_rng(0), all_pairs(80)
    items = pd.DataFrame(rng.normal(size=(80, 2)), columns=["income", "noise"])
    labels = rng.random(len(pairs)) < np.exp(-8 * np.diff(items["income"].to_numpy()[pairs])[:, 0] ** 2)

    def auc(table):
        train, test = sca.PairData(table, pairs, labels).split(0.3)
        return fit(sca.SCA(1, sca.priors.Diagonal()), train, QUICK["map"]).score(test)["auc"]

    with pytest.warns(sca.DataWarning, match="'income'"):
        spoiled = auc(items.assign(income=spoil(items["income"].to_numpy())))
    assert spoiled > auc(items) - 0.03
