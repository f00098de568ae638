"""Reading triplets and raters, and splitting them."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import judged_data

import sca_bayes as sca

read = sca.PairData.from_triplets
ROWS = [("a", "b", "c"), ("d", "c", "a"), ("b", "d", "a"), ("c", "a", "b")]
SHOWN = pd.DataFrame({"left": list("badb"), "anchor": list("adbc"), "right": list("ccaa")})
CHOSEN = list("bcda")
ODD = pd.DataFrame({"x": list("aabb"), "y": list("cdac"), "z": list("bcda")})

NEARER_FORMS = {
    "array": (np.array(ROWS), {}),
    "unnamed table": (pd.DataFrame(ROWS), {}),
    "roles in another order": (pd.DataFrame(ROWS, columns=["head", "winner", "loser"]).iloc[:, ::-1], {}),
    "a saved index": (pd.DataFrame(ROWS, columns=["Anchor", "NEARER", "further"]).reset_index(), {}),
    "answer by its heading": (SHOWN.assign(Response=CHOSEN), {}),
    "answer named": (SHOWN.assign(said=CHOSEN), {"answer": "said"}),
    "answer as a list": (SHOWN, {"answer": CHOSEN}),
    "answer with spaces": (SHOWN, {"answer": [f" {each}" for each in CHOSEN]}),
    "answer as a side": (SHOWN.assign(answer=["Left", "right", "left", "RIGHT"]), {}),
    "answer as yes or no": (SHOWN, {"answer": [True, False, True, False], "true_option": "left"}),
    "answer as text from a file": (
        SHOWN.assign(chose_right=["FALSE", "TRUE"] * 2),
        {"answer": "chose_right", "true_option": "right"},
    ),
    "declared columns among others": (
        SHOWN.assign(winner=CHOSEN, loser=list("caab"), ResponseId=list("wxyz")),
        {"columns": ("anchor", "winner", "loser")},
    ),
    "declared columns with an answer": (
        SHOWN.rename(columns={"anchor": "target"}),
        {"answer": CHOSEN, "columns": ("target", "right", "left")},
    ),
}


@pytest.mark.parametrize("form", NEARER_FORMS)
def test_every_form_gives_the_same_triplets(form):
    table, options = NEARER_FORMS[form]
    assert read(None, table, "nearer", **options).pairs.tolist() == list(map(list, ROWS))


@pytest.mark.parametrize("table", [ODD.assign(odd=list("caab")), ODD.assign(choice=list("yxyx"))])
def test_the_odd_one_goes_last(table):
    assert read(None, table, "odd").pairs.tolist() == list(map(list, ["abc", "dca", "bda", "cab"]))


def test_numbers_match_however_they_are_stored():
    table = pd.DataFrame({"anchor": [1, 2], "left": [2, 3], "right": [3, 1], "answer": [3.0, 3.0]})
    assert read(None, table, "nearer").pairs.tolist() == [[1, 3, 2], [2, 3, 1]]
    assert read(np.eye(4), torch.tensor([[1, 3, 2]]), "odd").pairs.tolist() == [[1, 3, 2]]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ([*ROWS, ("a", "b", "a")], {}, "Row 4 names an item twice: 'a', 'b', 'a'"),
        (SHOWN.set_axis([7, 8, 9, 10]), {"answer": list("bcba")}, "Row 9 has the answer 'b', which is none"),
        (SHOWN, {"answer": ["b", None, "d", "a"]}, "Row 1 has the answer None"),
        (SHOWN, {"answer": [0, 1, 0, 1]}, "true_option="),
        (SHOWN, {"answer": [1, 2, 1, 2]}, "Row 0 has the answer 1"),
        (SHOWN, {}, "do not say .* which was chosen"),
        (SHOWN, {"answer": "said"}, "no column 'said'"),
        (SHOWN, {"answer": ["b"]}, "4 triplets but 1 answers"),
        ([*ROWS, ("a", "b", None)], {}, "Row 4 has a blank"),
        ([*ROWS, ("a", "b")], {}, "Row 4 is"),
        (ROWS[0], {}, "write a single one as"),
        (np.zeros((5, 4)), {}, r"shape \(P, 3\)"),
        (ODD.assign(w=list("dbcd")), {}, "'x', 'y', 'z', 'w'.*columns="),
        (ODD.rename(columns={"z": "odd"}), {}, "'x', 'y', 'odd'.*columns="),
        ([], {}, "no triplets"),
        (ROWS, {"raters": ["ann"]}, "4 rows but 1 raters"),
        (ROWS, {"raters": ["ann", "bo", " ", "bo"]}, "Row 2 has no rater"),
        (ROWS, {"raters": "who"}, "there is no table"),
        (ODD, {"raters": "who"}, "no column 'who'"),
    ],
)
def test_bad_triplets_name_the_cause(table, options, message):
    with pytest.raises(ValueError, match=message):
        read(None, table, "nearer", **options)


PAIRS = pd.DataFrame({"source": list("aab") * 5, "target": list("bcc") * 5})
WHO, VALUES = np.repeat(["u", "v", "w", "x", "y"], 3), np.arange(15) % 4


@pytest.mark.parametrize("heading", ["subject", "Worker_ID", "initials"])
def test_an_unused_column_of_raters_is_pointed_out(heading):
    table = PAIRS.assign(**{heading: WHO})
    with pytest.raises(ValueError, match=f"'{heading}' has no role.*raters="):
        sca.PairData.from_values(None, table, VALUES, "rating")
    for raters in (heading, table[heading], list(WHO)):
        assert sca.PairData(None, table, VALUES > 1, raters=raters).rater.tolist() == list(WHO)


@pytest.mark.parametrize(
    "headings", [["stim1", "stim2", "stim3", "key"], ["anchor", "positive", "negative", "correct"]]
)
def test_a_column_that_may_be_the_answer_is_pointed_out(headings):
    with pytest.raises(ValueError, match=f"'{headings[-1]}'.*answer="):
        read(None, pd.DataFrame(ROWS).assign(last=list("fjjf")).set_axis(headings, axis=1), "nearer")


def test_a_series_goes_with_an_array_by_position():
    who = pd.Series(list("wxyz"), index=[3, 2, 1, 0])
    assert read(None, np.array(ROWS), "nearer", raters=who).rater.tolist() == list("wxyz")


def test_same_and_different_are_labels():
    assert sca.PairData(None, PAIRS[:2], ["Same", "different"]).labels.tolist() == [1, 0]


def test_triplets_get_the_hint_too():
    with pytest.raises(ValueError, match=r"'participant' could hold.*raters="):
        read(None, ODD.set_axis(["one", "another", "odd"], axis=1).assign(participant=[1, 1, 2, 2]), "odd")


def test_raters_stay_with_their_rows_when_a_code_is_dropped():
    with pytest.warns(sca.DataWarning, match="missing value"):
        data = sca.PairData.from_values(None, PAIRS, np.r_[-999, VALUES[1:] + 0.5], "rating", raters=WHO)
    assert data.rater.tolist() == list(WHO[1:])


def units(data, by):
    if by == "question":
        return {
            (a, *sorted(rest)) if data.kind == "nearer" else tuple(sorted([a, *rest]))
            for a, *rest in data.pairs
        }
    return set(data.rater)


def answers(data):
    return sorted(zip(map(tuple, data.pairs), data.labels, data.rater))


@pytest.mark.parametrize("kind", ["nearer", "odd", "rating"])
@pytest.mark.parametrize("by", [None, "question", "rater"])
def test_a_split_parts_the_answers_and_keeps_its_units_whole(kind, by):
    data = judged_data(kind)
    for train, test in [data.split(0.3, by), *(folds := data.folds(3, by))]:
        assert sorted(answers(train) + answers(test)) == answers(data)
        assert by is None or not units(train, by) & units(test, by)
    assert sorted(each for _, test in folds for each in answers(test)) == answers(data)
    assert len(data.split(0.3)[1]) == 12


def test_a_split_by_item_leaves_training_no_triplet_with_one():
    data = sca.datasets.make_triplets(12, 3, 200).pair_data()
    (train, test), (_, all_new) = (data.split(4, "item", each) for each in ("either", "both"))
    assert len(seen := set(train.pairs.ravel())) == 8 and len(train) + len(test) == len(data)
    assert not any(set(row) <= seen for row in test.pairs) and not seen & set(all_new.pairs.ravel())
    with pytest.raises(ValueError, match="needs to know who judged"):
        judged_data("odd", raters=False).split(by="rater")


def test_the_real_judgements_are_as_described(real_networks):
    faces, colour, size = sca.datasets.load_faces(), *map(sca.datasets.load_symbols, ("colour", "size"))
    assert (len(faces.pair_data()), faces.trials["rater"].max(), faces.features.shape) == (
        37_234,
        39,
        (36, 4),
    )
    assert faces.features.notna().all(axis=None) and 0.15 < faces.is_test.mean() < 0.25
    for symbols in (colour, size):
        shapes = symbols.features["shape"].to_numpy()[symbols.pair_data().pairs]
        assert len(shapes) == 20 * 560 and np.mean(shapes[:, 0] == shapes[:, 1]) > 0.3  # chance gives 0.2
    means = (
        sca.datasets.load_mammal_ratings().trials.groupby(["source", "target"], sort=False)["rating"].mean()
    )
    assert np.corrcoef(means, sca.datasets.load_mammals().values)[0, 1] > 0.99
