"""Whether a tie is there, absent or unknown, and the terms and lists that read it."""

import numpy as np
import pandas as pd
import pytest
from helpers import all_pairs, asked_of, fit, raw_columns_of
from hypothesis import given
from hypothesis import strategies as st

import sca_bayes as sca
from sca_bayes.data.read.links import EVERY_PAIR
from sca_bayes.terms import Closure, OtherLayers

PAIRS = all_pairs(150)
LINKED = np.random.default_rng(0).random(len(PAIRS)) < 0.05


def from_links(*arguments, **options):
    return sca.PairData.from_links(None, PAIRS[LINKED], *arguments, ids=range(150), **options)


def test_every_pair_is_used_up_to_a_size_and_ten_non_links_a_link_beyond():
    assert len(from_links()) == len(PAIRS)
    n_items = int((2 * EVERY_PAIR) ** 0.5) + 2
    large = sca.PairData.from_links(None, PAIRS[LINKED], ids=range(n_items))
    assert len(large) == 11 * LINKED.sum()
    assert large._groups[0].is_known(large.space.every()).all()
    layers = dict.fromkeys(range(EVERY_PAIR // len(PAIRS) + 1), PAIRS[LINKED])
    assert sca.PairData.from_layers(None, layers, ids=range(150)).non_link_rate < 1


@given(st.sampled_from([1, 5, "all"]), st.sampled_from(["pair", "item"]), st.integers(0, 99))
def test_what_is_known_is_true_and_nothing_held_out_is_known(per_link, by, seed):
    unobserved = PAIRS[~LINKED][::50]
    train, test = from_links(per_link, seed, unobserved=unobserved).split(0.3, by, seed=seed)
    ties = train._groups[0]
    values = ties.values(PAIRS)
    assert (np.isnan(values) | (values == LINKED)).all() and ties.is_known(train.pairs).all()
    assert not ties.is_known(test.pairs).any() and not ties.is_known(unobserved).any()


def test_being_unknown_after_a_split_says_nothing_of_the_label():
    layers = sca.PairData.from_layers(None, {"a": PAIRS[LINKED], "b": PAIRS[LINKED]}, 2, ids=range(150))
    first, second = (ties.is_known(PAIRS) for ties in layers.split(0.4)[0]._groups.ties)
    for side in (LINKED, ~LINKED):
        assert first[side].mean() == pytest.approx(0.6, abs=4 * np.sqrt(0.24 / side.sum()))
    assert abs(np.corrcoef(first, second)[0, 1]) < 4 / np.sqrt(len(PAIRS))


@pytest.mark.parametrize("per_link", [3, "all"])
def test_a_split_leaves_the_odds_ratio_between_layers_as_it_is(per_link):
    rng = np.random.default_rng(1)
    b = rng.random(len(PAIRS)) < np.where(LINKED, 0.6, 0.01)
    data = sca.PairData.from_layers(None, {"a": PAIRS[LINKED], "b": PAIRS[b]}, per_link, ids=range(150))
    result = fit(sca.SCA(0, item_effects=False, terms=[OtherLayers()]), data.split(0.5)[0], "map")
    found = result.effects(layer="b").set_index("name").loc["a", "mean"]
    # A quarter of the cells are known in both layers, and the smallest counts there are about 27 and 55.
    assert found == pytest.approx(np.log(0.6 / 0.4 / (0.01 / 0.99)), abs=3 * 0.3)


@pytest.mark.parametrize("per_link", [2, "all"])
def test_lists_of_unlabelled_pairs_hold_no_known_non_link(per_link):
    unobserved = PAIRS[~LINKED][::300]
    result = fit(
        sca.SCA(0, terms=[Closure()]),
        from_links(per_link, unobserved=unobserved),
        sca.infer.SVI(max_steps=50, draws=20),
    )
    for table in (result.top_links(500, exclude="training"), result.next_pairs(500)):
        assert sorted(map(sorted, table[["source", "target"]].to_numpy().tolist())) == unobserved.tolist()


def test_false_share_is_calibrated_on_the_unknown_pairs_of_a_sampled_network():
    rng, room = np.random.default_rng(2), np.arange(150) // 6
    linked = rng.random(len(PAIRS)) < np.where(np.ptp(room[PAIRS], axis=1) == 0, 0.6, 0.004)
    train, _ = sca.PairData.from_links(pd.DataFrame({"room": 1.0 * room}), PAIRS[linked], 3).split(0.3)
    top = fit(sca.SCA(1, sca.priors.Diagonal(scale=300.0)), train, "map").top_links(80, exclude="training")
    true = set(map(tuple, PAIRS[linked]))
    false = np.mean([tuple(sorted(pair)) not in true for pair in top[["source", "target"]].to_numpy()])
    assert top["false_share"].iloc[-1] == pytest.approx(false, abs=3.5 * np.sqrt(0.24 / 80))


@pytest.mark.parametrize("form", ["links", "labelled", "senders"])
@pytest.mark.parametrize("missed", [1.0, 0.7])
def test_an_item_with_unknown_ties_does_not_look_friendless(form, missed):
    """Its shared neighbours are about what they would be if it had been surveyed."""
    rng, directed = np.random.default_rng(3), form == "senders"
    pairs = np.argwhere(~np.eye(60, dtype=bool)) if directed else all_pairs(60)
    linked = rng.random(len(pairs)) < 0.12
    unknown = (pairs[:, : 1 if directed else 2] < 8).any(axis=1) & (rng.random(len(pairs)) < missed)
    options = {"ids": range(60), "directed": directed}
    whole = sca.PairData.from_links(None, pairs[linked], **options)
    if form == "labelled":
        partial = sca.PairData(None, pairs[~unknown], linked[~unknown], **options)
    else:
        partial = sca.PairData.from_links(
            None, pairs[linked & ~unknown], unobserved=pairs[unknown], **options
        )

    def relative(data):
        found = Closure().columns(asked_of(data, pairs))["three-step paths"]
        return found[unknown].mean() / found[~unknown].mean()

    assert relative(partial) == pytest.approx(relative(whole), abs=0.3)


@pytest.mark.slow
def test_those_who_missed_one_survey_are_predicted_from_the_other():
    rng, pairs = np.random.default_rng(4), all_pairs(50)
    club = rng.integers(4, size=50)
    is_shared = np.ptp(club[pairs], axis=1) == 0
    first, second = rng.random((2, len(pairs))) < (true := np.where(is_shared, 0.55, 0.03))
    missed = pairs[:, 0] < 8
    layers = {"first": pairs[first], "second": pairs[second & ~missed]}
    data = sca.PairData.from_layers(rng.normal(size=(50, 1)), layers, unobserved={"second": pairs[missed]})
    chances = fit(sca.SCA(), data).predict(pairs[missed], layer="second")["probability"]
    # Read as absent, they would get about a tenth. Paths at their expected values leave up to a quarter out.
    assert chances.sum() == pytest.approx(true[missed].sum(), rel=0.35)
    assert chances[is_shared[missed]].mean() > 4 * chances[~is_shared[missed]].mean()


def test_with_unknown_ties_a_prediction_reads_the_columns_that_were_fitted():
    data = from_links(2, unobserved=PAIRS[~LINKED & (PAIRS[:, 0] < 9)])
    model = sca.SCA(0, terms=[Closure()])
    result, program = fit(model, data, sca.infer.MAP(5)), model.program(data)
    slopes = result.effects()["mean"].to_numpy()
    fitted = (raw_columns_of(program) - program.prior.terms[0].centre) @ slopes
    np.testing.assert_allclose(result.contributions(data)["Closure"], fitted[: len(data)], atol=1e-4)
