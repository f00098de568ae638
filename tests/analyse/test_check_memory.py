"""The memory of `goodness_of_fit` follows the number of pairs, and not items or levels."""

import tracemalloc

import numpy as np
from helpers import fit

import sca_bayes as sca
from sca_bayes.observations import Ordinal

RNG = np.random.default_rng(0)
NULL = sca.SCA(0, item_effects=False, terms=[])


def test_items_that_are_in_no_pair_cost_nothing():
    data = sca.PairData(None, np.arange(400).reshape(-1, 2), np.arange(200) % 2, ids=range(50_000))
    result = fit(NULL, data, sca.infer.MAP(1))
    tracemalloc.start()
    table = result.goodness_of_fit(2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6 and table.loc["connected pairs", "observed"] == 200 / (400 * 399)


def test_levels_are_simulated_for_some_pairs_at_a_time(monkeypatch):
    pairs = np.column_stack(np.triu_indices(380, 1))
    data = sca.PairData.from_values(None, pairs, RNG.integers(4, size=len(pairs)), "ordinal")
    result, real, sizes = fit(NULL, data, sca.infer.MAP(1)), Ordinal.distribution, []
    monkeypatch.setattr(Ordinal, "distribution", lambda *given: sizes.append(len(given[1])) or real(*given))
    result.goodness_of_fit(2)
    assert sum(sizes) == 2 * len(pairs) > 4 * max(sizes)
