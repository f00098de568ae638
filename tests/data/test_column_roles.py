"""A column has a role only if an argument declares it or its header is documented."""

import numpy as np
import pandas as pd
import pytest
from helpers import all_pairs

import sca_bayes as sca
from sca_bayes import PairData

pytestmark = pytest.mark.filterwarnings("error::sca_bayes.DataWarning")

EXPECTED = [list("abc"), list("dca"), list("bda"), list("cab")]
TRIALS = pd.DataFrame({"cue": list("adbc"), "img_1": list("badb"), "img_2": list("ccaa")})
ID_COLUMNS = ("cue", "img_1", "img_2")
ORDERED = pd.DataFrame(EXPECTED, columns=["anchor", "nearer", "further"])
ITEMS = pd.DataFrame({"x": np.arange(4.0)}, list("abcd"))
ARCS = pd.DataFrame({"cited": list("bcd"), "citing": list("aab")})
EXPECTED_ARCS = {("a", "b"), ("a", "c"), ("b", "d")}


def read_triplets(table, **options):
    return PairData.from_triplets(None, table, "nearer", **options)


def get_links(data):
    return set(map(tuple, data.pairs[data.labels == 1]))


@pytest.mark.parametrize(
    "answers", [[False, True] * 2, [0, 1] * 2, ["no", "Yes"] * 2, pd.array([False, True] * 2, "boolean")]
)
def test_boolean_answer_requires_true_option(answers):
    table, options = TRIALS.assign(second=answers), {"columns": ID_COLUMNS, "answer": "second"}
    with pytest.raises(ValueError, match=r"'second' are booleans.*true_option="):
        read_triplets(table, **options)
    assert read_triplets(table, **options, true_option="img_2").pairs.tolist() == EXPECTED
    inverted = read_triplets(table, **options, true_option="IMG_1").pairs
    assert inverted[:, [0, 2, 1]].tolist() == EXPECTED


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"answer": [1, 0, 1, 0], "true_option": "cue"}, "one of the option columns"),
        ({"true_option": "img_1"}, "with a boolean answer="),
        ({"answer": [1, 0, None, 0], "true_option": "img_1"}, "Row 2 .* neither true nor false"),
        ({"answer": "img_1"}, "both ids and answers"),
        ({"columns": ("cue", "img_1")}, "must list 3 different columns"),
        ({"columns": ("cue", "img_1", "img_1")}, "must list 3 different columns"),
        ({"columns": ("cue", "img_1", "img_3")}, "no column 'img_3'.*'img_2'"),
    ],
)
def test_invalid_role_arguments_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        read_triplets(TRIALS, **{"columns": ID_COLUMNS} | options)


@pytest.mark.parametrize(
    "header",
    [ID_COLUMNS, ("sample", "target", "foil"), ("anchor", "left", "right"), ("x", "chosen", "rejected")],
)
def test_undocumented_triplet_header_lists_columns(header):
    table = ORDERED.set_axis(header, axis=1)
    with pytest.raises(ValueError, match=f"{', '.join(map(repr, header))}.*columns="):
        read_triplets(table)
    assert read_triplets(table.iloc[:, ::-1], columns=header).pairs.tolist() == EXPECTED


@pytest.mark.parametrize(
    "extra", [{"key": list("bcda")}, {"correct": [1, 0, 1, 1]}, {"n": [3, 1, 2, 1]}, {"sess": list("uuvv")}]
)
@pytest.mark.parametrize("in_index", [False, True])
def test_extra_triplet_column_requires_declared_roles(extra, in_index):
    table = ORDERED.assign(**extra)
    table = table.set_index(list(extra)) if in_index else table
    with pytest.raises(ValueError, match=f"'{next(iter(extra))}' could hold"):
        read_triplets(table)
    assert read_triplets(table, columns=list(ORDERED)).pairs.tolist() == EXPECTED


def test_declared_answer_takes_precedence_over_answer_key():
    table = TRIALS.set_axis(["sample", "left", "right"], axis=1)
    table = table.assign(answer=table["left"], pressed=["left", "right"] * 2, seconds=[0.4, 0.7, 0.2, 0.9])
    with pytest.raises(ValueError, match="'answer', 'pressed'"):
        read_triplets(table)
    with pytest.warns(sca.DataWarning, match="Ignoring the columns 'answer', 'seconds'"):
        assert read_triplets(table, answer="pressed").pairs.tolist() == EXPECTED


def test_answer_series_named_after_an_option_keeps_that_column():
    answers = TRIALS["img_1"].where([True, False] * 2, TRIALS["img_2"])
    assert read_triplets(TRIALS, answer=answers).pairs.tolist() == EXPECTED


def test_rater_header_is_read_from_a_column_or_the_index():
    table = ORDERED.assign(Rater=list("uuvv"), study="pilot")
    for form in (table, table.set_index("Rater"), table.set_index(["Rater", "anchor"])):
        data = read_triplets(form)
        assert data.rater.tolist() == list("uuvv") and data.pairs.tolist() == EXPECTED


@pytest.mark.parametrize("raters", [["7", "7.0", "8", " 8"], [7, "7", 8.0, 8]])
def test_numeral_spellings_are_one_rater(raters):
    assert read_triplets(ORDERED, raters=raters).rater.tolist() == list("7788")


@pytest.mark.parametrize(
    "build",
    [
        lambda table, **options: PairData.from_links(ITEMS, table, **options),
        lambda table, **options: PairData.from_layers(ITEMS, table.assign(layer="a"), **options),
        lambda table, **options: PairData.from_waves(ITEMS, {1: table}, **options),
        lambda table, **options: PairData(ITEMS, table.iloc[[0, 1, 2, 0]], [1, 1, 1, 0], **options),
    ],
    ids=["links", "layers", "waves", "labels"],
)
def test_direction_requires_declared_endpoints(build):
    with pytest.raises(ValueError, match=r"'cited' and 'citing'.*columns="):
        build(ARCS, directed=True)
    assert get_links(build(ARCS, directed=True, columns=("citing", "cited"))) == EXPECTED_ARCS
    assert get_links(build(ARCS.set_axis(["TO", "From"], axis=1), directed=True)) == EXPECTED_ARCS
    assert set(map(frozenset, get_links(build(ARCS)))) == set(map(frozenset, EXPECTED_ARCS))


def test_two_mode_endpoints_need_declaring_only_if_swappable():
    table = pd.DataFrame({"film": [0, 1, 1], "user": [2, 0, 1]})
    with pytest.raises(ValueError, match="columns="):
        PairData.from_links(np.eye(3), table, targets=np.eye(3))
    data = PairData.from_links(np.eye(2), table, targets=np.eye(3))
    assert get_links(data) == {(0, 2), (1, 0), (1, 1)}


def test_unobserved_pairs_and_covariates_use_declared_endpoints():
    unobserved = pd.DataFrame({"cited": ["a"], "citing": ["d"]})
    years = pd.Series([5.0], pd.MultiIndex.from_frame(unobserved))
    options = {"directed": True, "columns": ("citing", "cited")}
    with pytest.warns(sca.DataWarning, match="The others have 0"):
        data = PairData.from_links(ITEMS, ARCS, unobserved=unobserved, covariates={"years": years}, **options)
    assert ["d", "a"] not in data.pairs.tolist() and ["a", "d"] in data.pairs.tolist()
    assert dict(data._covariates["years"].todok()) == {(3, 0): 5}
    with pytest.raises(ValueError, match="'cited' and 'citing' of Covariate 'years'"):
        PairData.from_links(ITEMS, list(EXPECTED_ARCS), directed=True, covariates={"years": years})


def test_index_levels_hold_endpoints_layers_and_labels():
    table = ARCS.set_axis(["target", "source"], axis=1).assign(layer=list("ppq"))
    for levels in (["source"], ["layer"], ["layer", "target"]):
        data = PairData.from_layers(ITEMS, table.set_index(levels), directed=True)
        assert get_links(data) == EXPECTED_ARCS and get_links(data.only("q")) == {("b", "d")}
    labels = pd.Series(
        [1, 0], pd.MultiIndex.from_tuples([("b", "a"), ("a", "b")], names=["target", "source"])
    )
    assert PairData(ITEMS, [("a", "b"), ("b", "a")], labels, directed=True).labels.tolist() == [1, 0]


@pytest.mark.parametrize("values", [[2, 0, 1], ["y", "n", "y"], ["x", None, "x"]])
def test_undocumented_link_indicator_is_rejected(values):
    table = ARCS.set_axis(["source", "target"], axis=1).assign(met=values)
    for build in (PairData.from_links, lambda items, links: PairData.from_waves(items, links.assign(year=1))):
        with pytest.raises(ValueError, match="'met' has no role"):
            build(ITEMS, table)


@pytest.mark.parametrize("extra", [{"year": 2020, "date": "2020-01-01"}, {"timestamp": 2020}])
def test_ambiguous_time_column_must_be_named(extra):
    with pytest.raises(ValueError, match=r"'source', 'target'.*time="):
        PairData.from_waves(ITEMS, ARCS.set_axis(["source", "target"], axis=1).assign(**extra))


def test_labels_and_values_accept_column_names():
    table = ARCS.assign(same=["yes", "no", "yes"])
    assert PairData(ITEMS, table, "same").labels.tolist() == [1, 0, 1]
    assert PairData.from_values(ITEMS, ARCS.assign(n=[4, 0, 2]), "N").labels.tolist() == [4, 0, 2]
    with pytest.raises(ValueError, match=r"no column 'alike'.*'same'"):
        PairData(ITEMS, table, "alike")


@pytest.mark.parametrize("marker", ["null", "NULL", "None", "nan", "#N/A", "undefined", " ", None])
def test_missing_marker_is_not_an_item_rater_or_layer(marker):
    pairs = [("a", "b"), ("c", marker)]
    with pytest.raises(ValueError, match="Row 1 has a blank in place of an id"):
        PairData.from_links(None, pairs)
    with pytest.raises(ValueError, match="Row 1 has a blank"):
        PairData.from_triplets(None, [("a", "b", "c"), ("a", "b", marker)], "odd")
    with pytest.raises(ValueError, match="Row 3 has no rater"):
        read_triplets(ORDERED, raters=["u", "u", "v", marker])
    with pytest.raises(ValueError, match="'layer' is blank"):
        PairData.from_layers(ITEMS, ARCS.assign(layer=["p", "p", marker]))


def test_na_is_missing_among_numbers_and_an_id_among_names():
    with pytest.raises(ValueError, match="blank in place of an id: 'NA'"):
        PairData.from_links(None, [("1", "2"), ("3", "NA")])
    with pytest.warns(sca.DataWarning, match="'NA', which is read as an id"):
        assert "NA" in PairData.from_links(None, [("ZA", "BW"), ("AO", "NA")]).ids
    assert "Nan" in PairData.from_links(None, [("Nan", "Nat"), ("Bo", "Nat")]).ids
    assert "null" in PairData.from_links(None, [("null", "void")], ids=["null", "void", "nil"]).ids


def test_one_based_row_numbers_are_reported():
    with pytest.raises(ValueError, match="1-based, subtract 1"):
        PairData.from_links(np.eye(3), [(1, 2), (2, 3)])


@pytest.mark.parametrize(
    ("scale", "code"), [(range(1, 8), -1), (range(1, 6), -9), (range(0, 101, 5), -99), (range(11), -7)]
)
@pytest.mark.parametrize("kind", ["rating", "ordinal"])
def test_negative_code_beside_a_scale_is_dropped(scale, code, kind):
    values = np.resize(scale, 44)
    with pytest.warns(sca.DataWarning, match=f"value {code},.*left out"):
        data = PairData.from_values(None, all_pairs(10), [code, *values], kind)
    np.testing.assert_array_equal(data.values, values)


@pytest.mark.parametrize(
    "scale", [range(-3, 4), [-2, -1, 1, 2], [-3, -2, -1, 1, 2, 3, 4], [-0.2, 1, 2, 3, 4]]
)
def test_bipolar_scale_is_kept(scale):
    assert len(PairData.from_values(None, all_pairs(10), np.resize(scale, 45), "rating")) == 45


@pytest.mark.parametrize(("scale", "value"), [(range(11), -1), (range(1, 6), 9)])
def test_possible_code_is_kept_with_a_warning(scale, value):
    with pytest.warns(sca.DataWarning, match=f"value {value},.*kept"):
        assert len(PairData.from_values(None, all_pairs(10), [value, *np.resize(scale, 44)], "rating")) == 45


def test_values_named_as_distances_warn():
    with pytest.warns(sca.DataWarning, match="'Distance'.*higher value"):
        PairData.from_values(ITEMS, ARCS.assign(Distance=[0.1, 2, 3]), "Distance", "rating")


PAIRS = all_pairs(20)
BOTH_ORDERS = np.vstack([PAIRS, PAIRS[:, ::-1]])
RATINGS = np.random.default_rng(0).integers(1, 8, (2, len(PAIRS)))


def test_mirrored_rows_count_once():
    with pytest.warns(sca.DataWarning, match="190 pairs .* count once"):
        data = PairData(None, BOTH_ORDERS, np.tile(RATINGS[0] > 5, 2))
    np.testing.assert_array_equal(data.pairs, PAIRS)
    np.testing.assert_array_equal(data.labels, RATINGS[0] > 5)


def test_each_raters_symmetric_matrix_counts_once():
    raters = np.repeat(["u", "v"], len(BOTH_ORDERS))
    with pytest.warns(sca.DataWarning, match="count once"):
        data = PairData.from_values(
            None, np.tile(BOTH_ORDERS, (2, 1)), np.tile(RATINGS, 2).ravel(), "rating", raters=raters
        )
    np.testing.assert_array_equal(data.values, RATINGS.ravel())
    assert data.rater.tolist() == ["u"] * 190 + ["v"] * 190


def test_one_conflict_does_not_hide_mirrored_rows():
    values = np.tile(RATINGS[0], 2)
    values[0] += 1
    with pytest.warns(sca.DataWarning, match="different answers"), pytest.warns(match="189 pairs"):
        assert len(PairData.from_values(None, BOTH_ORDERS, values, "rating")) == 191


@pytest.mark.parametrize(
    ("pairs", "values", "options"),
    [
        (BOTH_ORDERS, RATINGS.ravel(), {"raters": ["u"] * 380}),
        (BOTH_ORDERS, np.tile(RATINGS[0], 2), {"raters": ["u"] * 190 + ["v"] * 190}),
        (BOTH_ORDERS, np.tile(RATINGS[0], 2), {"directed": True}),
        (np.tile(PAIRS, (2, 1)), np.tile(RATINGS[0], 2), {}),
    ],
    ids=["counterbalanced", "two raters", "directed", "same order"],
)
def test_repeated_judgements_are_kept(pairs, values, options):
    assert len(PairData.from_values(None, pairs, values, "rating", **options)) == 380


def test_rater_count_is_limited():
    triplets = np.tile([0, 1, 2], (50_001, 1))
    with pytest.raises(sca.TooLargeError, match=r"50,001 .* limit is 50,000"):
        PairData.from_triplets(None, triplets, "odd", raters=np.arange(50_001))
    assert (
        PairData.from_triplets(None, triplets[1:], "odd", raters=np.arange(50_000)).rater.nunique() == 50_000
    )


@pytest.mark.parametrize(
    "labels", [[1, np.nan, 1], ["same", None, "same"], ["a", np.nan, "a"], [0, np.inf, 0]]
)
def test_classifier_rejects_missing_labels(labels):
    with pytest.raises(ValueError, match="y contains"):
        sca.PairClassifier().fit(all_pairs(3), labels)
