"""Links that `with_scores` was given are known, so no list offers them as missing."""

import re

import pytest
from helpers import fit
from kinds import BRIEF, table, teams
from stacks import layered, waved

import sca_bayes as sca


def to_pair_set(pairs):
    return {tuple(row[:2]) for row in pairs}


@pytest.fixture(scope="module")
def split_fit():
    train, test = sca.PairData(table(), *teams()).split(0.3)
    return fit(sca.SCA(1), train, BRIEF), test, to_pair_set(test.pairs[test.labels == 1])


@pytest.mark.parametrize("exclude", [None, "held_out", "training", [("p0", "p1")]])
def test_top_links_omits_exactly_the_held_out_links(split_fit, exclude):
    result, test, held_out_links = split_fit
    without_scores, with_scores = (
        to_pair_set(each.top_links(300, exclude=exclude).to_numpy())
        for each in (result, result.with_scores(test))
    )
    assert without_scores & held_out_links and with_scores == without_scores - held_out_links


def test_report_graph_and_next_pairs_agree_with_top_links(split_fit, tmp_path):
    result, test, held_out_links = split_fit
    result = result.with_scores(test)
    expected = list(map(tuple, result.top_links(25).to_numpy()[:, :2]))
    sca.plots.write_report(result, tmp_path / "report.html", networks=0)
    section = (tmp_path / "report.html").read_text("utf-8").split("<h2>Likely links")[1].split("</table>")[0]
    assert re.findall(r"<td>(p\d+)</td><td>(p\d+)</td>", section) == expected and "test set" in section
    assert set(map(frozenset, result.to_networkx(25).edges)) == set(map(frozenset, expected))
    assert to_pair_set(result.next_pairs(300).to_numpy()) == to_pair_set(test.pairs) - held_out_links


@pytest.mark.parametrize(
    ("make_data", "split_by", "layer"), [(layered, "pair", 2022), (waved, "pair", None), (waved, None, None)]
)
def test_top_links_omits_held_out_links_of_a_layer_or_the_last_wave(make_data, split_by, layer):
    train, test = make_data().split(0.25, split_by)
    result, last_group = fit(sca.SCA(1), train, BRIEF), test.only(2022)
    held_out_links = to_pair_set(last_group.pairs[last_group.labels == 1])
    without_scores, with_scores = (
        to_pair_set(each.top_links(200, layer=layer).to_numpy())
        for each in (result, result.with_scores(test))
    )
    assert without_scores & held_out_links and with_scores == without_scores - held_out_links
