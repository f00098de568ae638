"""Reading and splitting layers and waves."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from stacks import ARCS, EDGES, ITEMS, LINKS, layered, waved

import sca_bayes as sca
from sca_bayes import PairData


def ties(data):
    linked = data.labels == 1
    return {(name, *pair) for name, pair in zip(data.layer[linked], data.pairs[linked])}


def as_matrix(links):
    return pd.crosstab(*links.T).reindex(index=ITEMS.index, columns=ITEMS.index, fill_value=0)


@pytest.mark.parametrize("make", [PairData.from_layers, PairData.from_waves])
@pytest.mark.parametrize("form", ["lists", "matrices", "graphs", "table"])
def test_every_form_gives_the_same_cells(make, form):
    def as_graph(links):
        return nx.compose(nx.empty_graph(ITEMS.index, nx.DiGraph), nx.DiGraph(links.tolist()))

    convert = {"matrices": as_matrix, "graphs": as_graph}.get(form, lambda links: links)
    links = {name: convert(each) for name, each in LINKS.items()}
    if form == "table":
        links = EDGES.rename(columns={"layer": "layer" if make == PairData.from_layers else "year"})
    data = make(ITEMS, links, "all", directed=True)
    assert len(data) == len(LINKS) * len(ARCS) and list(data.layers) == list(LINKS)
    assert ties(data) == {(name, *pair) for name, each in LINKS.items() for pair in each}


def test_unobserved_cells_are_left_out_of_their_own_layer_only():
    data = layered(
        unobserved={2020: [pair for pair in ARCS[:30].tolist() if pair not in LINKS[2020].tolist()]}
    )
    assert len(data.only(2019)) == len(ARCS) > len(data.only(2020))
    assert data.only(2020).labels.sum() == len(LINKS[2020])


def test_folds_over_layers_hold_each_cell_out_once():
    def cells(data):
        return [(name, *pair) for name, pair in zip(data.layer, data.pairs)]

    folds = (data := layered()).folds(4)
    assert sorted(cell for _, test in folds for cell in cells(test)) == sorted(cells(data))
    assert all(not set(cells(train)) & set(cells(test)) for train, test in folds)


def test_waves_are_sorted_and_split_by_time():
    data = PairData.from_waves(ITEMS, dict(reversed(LINKS.items())), directed=True)
    assert [list(side.layers) for side in data.split(1)] == [[2019, 2020, 2021], [2022]]
    assert [(train.layers[-1], *test.layers) for train, test in data.folds(2)] == [(2020, 2021), (2021, 2022)]
    with pytest.raises(ValueError, match=r"split by time"):
        data.split(1, by="item")
    with pytest.raises(ValueError, match=r"training needs two"):
        data.split(3)


def test_waves_named_in_words_sort_by_their_numbers():
    links = dict(zip(["wave 10", "wave 9", "wave 8"], LINKS.values()))
    assert list(PairData.from_waves(ITEMS, links, directed=True).layers) == ["wave 8", "wave 9", "wave 10"]


@pytest.mark.parametrize(
    ("times", "period"),
    [(["2024-01-31", "2024-01-02", "2024-02-01", "2024-03-15"], "M"), ([59, 0, 60, 170], 60)],
)
def test_events_become_waves_by_a_period(times, period):
    events = pd.DataFrame({"source": list("AABC"), "target": list("BBCD"), "when": times})
    data = PairData.from_waves(ITEMS, events, "all", time="when", period=period)
    assert ties(data) == {(wave, *pair) for wave, pair in zip(data.layers, ["AB", "BC", "CD"], strict=True)}


def test_an_item_that_is_away_has_no_pairs_in_that_wave():
    links = {year: each[(each != "A").all(axis=1)] if year == 2020 else each for year, each in LINKS.items()}
    tables = {year: ITEMS.drop("A") if year == 2020 else ITEMS for year in LINKS}
    data = PairData.from_waves(tables, links, "all", directed=True)
    assert [("A" in data.only(year).pairs) for year in LINKS] == [True, False, True, True]
    with pytest.raises(ValueError, match=r"2020.*'A'"):
        PairData.from_waves(tables, LINKS, "all", directed=True)


@pytest.mark.parametrize("make", [layered, waved])
def test_other_kinds_are_refused_by_name(make):
    with pytest.raises(ValueError, match=r"kind='count'"):
        make(kind="count")


@pytest.mark.parametrize(("column", "hint"), [("layer", "from_layers"), ("year", "from_waves")])
def test_a_table_that_is_read_as_one_network_gets_a_hint(column, hint):
    with pytest.warns(sca.DataWarning) as caught:
        PairData.from_links(ITEMS, EDGES.rename(columns={"layer": column}), directed=True)
    assert any(hint in str(each.message) for each in caught)


@pytest.mark.parametrize(
    ("name", "items", "networks"),
    [("lazega_layers", 71, 3), ("aucs", 61, 5), ("classroom", 26, 4), ("primary_school", 242, 7)],
)
def test_the_real_networks_load(name, items, networks, real_networks):
    data = getattr(sca.datasets, f"load_{name}")().pair_data(1)
    assert (len(data.ids), len(data.layers)) == (items, networks)


def daily(last):
    days = pd.date_range("2021-01-04", last)
    return pd.DataFrame({"source": "A", "target": np.resize(list("BCD"), len(days)), "date": days})


@pytest.mark.filterwarnings("error")
def test_weeks_count_from_the_first_event_and_a_part_week_warns():
    data = PairData.from_waves(ITEMS, daily("2021-01-31"), period="7D")
    assert data.layers.day.tolist() == [4, 11, 18, 25]
    for period in ("7D", "M"):
        with pytest.warns(sca.DataWarning, match="of the last wave"):
            PairData.from_waves(ITEMS, daily("2021-02-02"), period=period)


def test_tables_may_spell_their_dates_as_the_edges_do():
    days = {year: f"{year}-01-13" for year in LINKS}
    edges = EDGES.assign(layer=EDGES["layer"].map(days))
    assert len(waved(edges, items=dict.fromkeys(days.values(), ITEMS), time="layer").layers) == 4


@pytest.mark.parametrize(
    "names", [["t-2", "t-1", "t-0"], ["pilot", 2019, "2020"], ["spring", "autumn", "may"]]
)
def test_an_unclear_order_of_waves_is_refused(names):
    with pytest.raises(ValueError, match="order in time"):
        waved(dict(zip(names, LINKS.values())))
