"""The intervals between waves, and the features that belong to one wave."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit
from stacks import ARCS, EDGES, ITEMS, LINKS, waved

import sca_bayes as sca
from sca_bayes.terms import History, Traits

METHOD = sca.infer.MAP(10)


def build_waves(names, **options):
    return waved(dict(zip(names, LINKS.values())), **options)


@pytest.mark.parametrize(
    "names",
    [
        [2010, 2011, 2020],
        [2010, 2012, 2015],
        ["2020-01-01", "2020-02-01", "2020-06-01"],
        ["Jan 2020", "Feb 2020", "Apr 2020"],
        ["2020Q1", "2020Q2", "2021Q1"],
        ["2010-11", "2011-12", "2018-19"],
        ["wave 1", "wave 2", "wave 4"],
        list(pd.PeriodIndex(["2020-01", "2020-02", "2020-04"], freq="M")),
    ],
    ids=str,
)
def test_uneven_waves_require_declaration(names):
    table = EDGES[EDGES["layer"] < 2022]
    table = table.assign(layer=table["layer"].map(dict(zip(LINKS, names))))
    for build in (
        lambda **options: build_waves(names, **options),
        lambda **options: waved(table, time="layer", **options),
    ):
        with pytest.raises(ValueError, match=r"unevenly spaced: the interval from .*evenly_spaced=True"):
            build()
        assert len(build(evenly_spaced=True).layers) == 3


@pytest.mark.parametrize(
    "names",
    [
        [1990, 2020],
        list(pd.date_range("2021-01-31", periods=4, freq="ME")),
        ["2018-03-01", "2019-03-20", "2020-02-11", "2021-03-09"],
        ["2021-01-04", "2021-01-12", "2021-01-18"],
        [202011, 202012, 202101],
        ["2020-W52", "2020-W53", "2021-W01"],
        ["2019-H2", "2020-H1", "2020-H2"],
        ["2010-11", "2011-12", "2012-13"],
    ],
    ids=str,
)
def test_calendar_intervals_and_jitter_count_as_even(names):
    assert list(build_waves(names).layers) == names


def test_skipped_period_or_named_wave_requires_declaration():
    with pytest.raises(ValueError, match=r"between the waves 2020 and 2022 \(1 empty"):
        waved(EDGES[EDGES["layer"] != 2021], time="layer", period=1)
    with pytest.raises(ValueError, match="from mid to last"):
        build_waves(["pre", "mid", "last"], order=["pre", "mid", "post", "last"])


def test_later_wave_must_be_whole_steps_ahead():
    result = fit(sca.SCA(0, terms=[History()]), build_waves([2000, 2005, 2010]), METHOD)
    expected = result.forecast(ARCS)["probability"]
    np.testing.assert_allclose(result.predict(ARCS, layer=2015)["probability"], expected)
    for year in (2011, 2018):
        with pytest.raises(ValueError, match="whole number of equal intervals"):
            result.predict(ARCS, layer=year)
    with pytest.raises(ValueError, match="2011 is not in the fit"):
        result.score(build_waves([2010, 2011]).only(2011))


def test_later_wave_is_counted_in_calendar_months():
    groups = build_waves(pd.to_datetime(["2021-02-01", "2021-03-01"]))._groups
    assert groups.find("2022-03-01") == 1 + 12


def test_time_after_uneven_waves_has_no_step_count():
    assert build_waves([2010, 2011, 2020], evenly_spaced=True)._groups.find(2025) is None


TABLES = {year: ITEMS.assign(x=np.roll(ITEMS["x"], year)).rename_axis("id") for year in LINKS}


def test_single_wave_has_its_own_features():
    data = waved(items=TABLES)
    for part in (data, *data.split(2)):
        for year in part.layers:
            pd.testing.assert_frame_equal(part.only(year).features, TABLES[year])
    separate = sca.PairData.from_links(TABLES[2021], LINKS[2021], directed=True)
    actual, expected = (
        fit(sca.SCA(0, terms=[Traits()]), each, METHOD) for each in (data.only(2021), separate)
    )
    np.testing.assert_allclose(
        actual.predict(ARCS)["probability"], expected.predict(ARCS)["probability"], 1e-4
    )


@pytest.mark.filterwarnings("error::sca_bayes.DataWarning")
def test_fit_to_waves_predicts_single_wave_from_earlier_features():
    data = waved(items=TABLES)
    train, test = data.split(1)
    result = fit(sca.SCA(0, terms=[Traits(), History()]), train, METHOD)
    for wave, year in [(test.only(2022), 2022), (data.only(2022), 2022), (data.only(2021), 2021)]:
        expected = result.predict(wave.pairs, layer=year)["probability"]
        np.testing.assert_allclose(result.predict(wave)["probability"], expected, rtol=1e-5)
