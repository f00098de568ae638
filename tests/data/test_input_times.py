"""Times as people write them, from a table and from a file. The k-th row of events is the k-th pair."""

import numpy as np
import pandas as pd
import pytest
from files import load, save
from helpers import all_pairs

import sca_bayes as sca
from sca_bayes import PairData

pytestmark = pytest.mark.filterwarnings("error::sca_bayes.DataWarning", "ignore:The events cover only")

PAIRS = np.char.add("n", all_pairs(9).astype(str)).astype(object)
ITEMS = pd.DataFrame(index=np.unique(PAIRS))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def events(times):
    return pd.DataFrame(PAIRS[: len(times)], columns=["source", "target"]).assign(time=times)


def from_table(times, **options):
    return PairData.from_waves(ITEMS, events(times), "all", evenly_spaced=True, **options)


def from_file(times, **options):
    flags = [
        f"--{name.replace('_', '-')}={v if isinstance(v, str) else ','.join(v)}"
        for name, v in options.items()
    ]
    save("items.csv", ITEMS.assign(x=range(9)).to_csv())
    return load(
        "items.csv",
        save("links.csv", events(times).to_csv(index=False)),
        "--time=time",
        *flags,
        "--non-links=all",
        "--evenly-spaced",
    )


def wave_numbers(data):
    """For each event, the place of its wave."""
    is_link = data.labels == 1
    found = dict(zip(map(frozenset, data.pairs[is_link]), data.layers.get_indexer(data.layer[is_link])))
    return [found[frozenset(pair)] for pair in PAIRS[: len(found)]]


both_ways = pytest.mark.parametrize("read", [from_table, from_file])
AUTUMN = [
    "2022-11-06T00:30-04:00",
    "2022-11-06T01:30-04:00",
    "2022-11-06T01:30-05:00",
    "2022-11-06T23:30-05:00",
]


@both_ways
@pytest.mark.parametrize(
    ("times", "period", "expected"),
    [
        (["2022-05-31T23:00-07:00", "2022-05-31T01:00-07:00", "2022-06-01T00:10-07:00"], "M", [0, 0, 1]),
        (["2022-05-02 00:30+09:00", "2022-05-02 23:30+09:00", "2022-05-01 23:30+09:00"], "D", [1, 1, 0]),
        ([*AUTUMN, "2022-11-07T00:10-05:00"], "1D", [0, 0, 0, 0, 1]),
        (AUTUMN, "1h", [0, 1, 2, 3]),
        (["2022-01-05 9:30 PM PST", "2022-07-05 11:30 PM PDT", "2022-07-05 08:00 AM PDT"], "D", [0, 1, 1]),
        (["Sat Dec 31 23:00:00 -0500 2022", "Sun Jan 01 01:00:00 -0500 2023"], "Y", [0, 1]),
        (
            ["Mon Jan  2 10:00:00 2023", "Mon Jan  2 10:59:00 2023", "Mon Jan  2 11:00:00 2023"],
            "h",
            [0, 0, 1],
        ),
        (
            ["Mon, 02 Jan 2023 23:00 -0800 (PST)", "Tue, 03 Jan 2023 02:10 -0500 (EST)", "2023-01-03 08:00Z"],
            "1h",
            [0, 0, 1],
        ),
        ([20221230, 20230105, 20230106], "7D", [0, 0, 1]),
        (["2022-11", "2022-12", "2023-01"], "1Y", [0, 0, 1]),
        (["12/2022", "01/2023", "03/2023"], "Q", [0, 1, 1]),
        ([2001, 2005, 2006], "5Y", [0, 0, 1]),
        (["2022-02-20", "2022-04-30", "2022-05-01", "2022-11-01"], "3M", [0, 0, 1, 2]),
        (["2022-02-20", "2022-04-30", "2022-05-01"], "3MS", [0, 0, 1]),
        (["2023-01-08", "2023-01-09", "2023-01-15"], "W", [0, 1, 1]),
        (["2023-01-08", "2023-01-21", "2023-01-22"], "2W", [0, 0, 1]),
        ([0.1, 0.49, 0.5], "0.5", [0, 0, 1]),
    ],
)
def test_events_fall_in_the_periods_of_their_own_clock(read, times, period, expected):
    assert wave_numbers(read(times, period=period)) == expected


@pytest.mark.parametrize("period", ["1h", "1D", "M"])
def test_text_and_parsed_times_give_the_same_waves(period):
    times = [*AUTUMN, "2022-11-30T22:00-05:00", "2022-12-01T10:00-05:00"]
    parsed = pd.to_datetime(times, utc=True).tz_convert("America/New_York")
    one, other = (from_table(each, period=period) for each in (times, parsed))
    assert wave_numbers(one) == wave_numbers(other) and one.layers.equals(other.layers)


@both_ways
@pytest.mark.parametrize(
    ("times", "options", "names"),
    [
        ([2020.0, 2019.0], {}, ["2019", "2020"]),
        (["10", "02"], {}, ["2", "10"]),
        ([1.5, 0.25], {}, ["0.25", "1.5"]),
        (["2020-W10", "2020-W9"], {}, ["2020-W9", "2020-W10"]),
        (["post", "pre "], {"order": ["pre", "post"]}, ["pre", "post"]),
        (["2021-03-02T00:00+01:00", "2021-03-01T00:00+01:00"], {}, ["2021-03-01", "2021-03-02"]),
        (["01/02/2021", "02/01/2021"], {"date_order": "dmy"}, ["2021-01-02", "2021-02-01"]),
        (["13.01.05", "13.01.98"], {}, ["1998-01-13", "2005-01-13"]),
    ],
)
def test_waves_come_in_order_under_plain_names(read, times, options, names):
    data = read(times, **options)
    assert data.layers.astype(str).tolist() == names and wave_numbers(data) == [1, 0]


@both_ways
@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (["12.2019", "01.2020"], {}, r"months or decimals: (line 2|row 0) has '12.2019'"),
        ([12.2019, 1.202], {}, "months or decimals"),
        (["2019.9", "2019.10"], {}, "months or decimals"),
        (["Autumn 2019", "Winter 2019", "Spring 2020"], {}, "order in time .*(order=|--order)"),
        (["FY99", "FY00"], {}, "order in time"),
        (["31122020", "01012021"], {}, "order in time"),
        (["30.01", "02.02"], {}, "order in time"),
        (["12 pm", "1 pm"], {}, "order in time"),
        (["wave 1", "wave 01"], {}, "order in time"),
        (["19-12-05", "20-01-03", "21-02-04"], {}, "order is ambiguous"),
        (["2022-01-05", "2022-02-06"], {"period": "1m"}, "15min.* M"),
        (["t-1", "t-2"], {}, "order in time"),
        (["pre", "post", "late"], {"order": ["pre", "post"]}, "order lacks 'late'"),
        (["13/01/64", "20/01/65"], {}, "'13/01/64', whose century"),
        (["21-03-01", "21-03-09"], {}, "'21-03-01', whose order is ambiguous"),
        (["2022-01-05 09:30 IST", "2022-01-05 11:30 IST"], {"period": "1h"}, "IST', whose time zone"),
        (["2022-01-05", "2022-01-06", "soon"], {}, r"(line 4|row 2) has 'soon'.* 2021-03-14\.$"),
        ([1_600_000_000, 1_600_900_000], {"period": "7D"}, "a number in their own units"),
        (["2022-01-05", "2022-02-06"], {"period": "7"}, "does not suit"),
        (["2022-01-05", "2022-02-06"], {"period": "fortnight"}, "does not suit"),
        (np.arange(30) * 7.3, {}, "30 different times"),
    ],
)
def test_doubtful_times_are_asked_about(read, times, options, message):
    with pytest.raises(ValueError, match=message):
        read(times, **options)


def test_the_keys_of_a_dict_are_not_trusted_to_be_in_order():
    by_name = {name: rows[["source", "target"]] for name, rows in events(["before", "after"]).groupby("time")}
    with pytest.raises(ValueError, match="order in time"):
        PairData.from_waves(ITEMS, by_name)
    with pytest.raises(TypeError, match="must be a list"):
        PairData.from_waves(ITEMS, by_name, order={"before", "after"})
    assert wave_numbers(PairData.from_waves(ITEMS, by_name, order=["before", "after"])) == [0, 1]
    assert wave_numbers(from_table(pd.Categorical(["after", "before"], ["before", "after"], True))) == [1, 0]


@pytest.mark.parametrize("heading", ["time", "wave"])
def test_unobserved_pairs_are_cut_into_the_periods_of_the_links(heading):
    unseen = pd.DataFrame({"source": ["n7"], "target": ["n8"], heading: ["2022-03-10"]})
    data = from_table(pd.date_range("2022-03-01", periods=21), period="7D", unobserved=unseen)
    assert [len(data.only(wave)) for wave in data.layers] == [36, 35, 36]
    data = PairData.from_waves(
        ITEMS, {"2022-03-09": PAIRS[:2], "2022-03-10": PAIRS[:3]}, "all", unobserved=unseen
    )
    assert [len(data.only(wave)) for wave in data.layers] == [36, 35]


def assert_second_wave(data, name):
    found = data.only(name)
    assert found._groups[0] is data._groups[1] and found._names[0] == data.layers[1]


def test_a_wave_is_found_by_the_spelling_that_it_came_in():
    days = from_table(["02.01.2021", "01.02.2021"])
    for name in ("01.02.2021", "2021-02-01", days.layers[1]):
        assert_second_wave(days, name)
    with pytest.raises(ValueError, match="ambiguous"):
        days.only("01/02/2021")
    for times in (AUTUMN, AUTUMN[:2]):
        assert_second_wave(from_table(times), times[1])
    tables = dict.fromkeys(["2021-01", "2021-02"], ITEMS)
    assert len(PairData.from_waves(tables, events(days.layers), period="M").layers) == 2
    assert from_table([0.1, 0.2, 0.3], period=0.1).layers.tolist() == [0.1, 0.2, 0.3]


@pytest.mark.parametrize("ends", [[3, 3], [2, 3], ["2022-01-01"] * 2])
def test_the_end_of_a_spell_is_not_dropped_in_silence(ends):
    with pytest.warns(sca.DataWarning, match="'until'.*lasting tie in each of its waves"):
        PairData.from_waves(ITEMS, events([1, 2]).assign(until=ends))
