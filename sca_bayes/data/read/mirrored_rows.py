"""Undirected pairs that are listed both as (a, b) and as (b, a)."""

import numpy as np
import pandas as pd

from sca_bayes.data.pairs import PairSpace, contains, distinct
from sca_bayes.errors import DataWarning, setting, some, warn

# Of the disagreement between two random rows. Independent judgements of a pair disagree more often.
_MAX_RELATIVE_DISAGREEMENT = 0.05


def find_mirrored_rows(
    space: PairSpace, rows: np.ndarray, labels: np.ndarray, raters: np.ndarray | None, ids: pd.Index
) -> np.ndarray:
    """Return a mask of the rows that only copy the same rater's rows for the pair in the other order.

    They are copies if nearly every pair that has both orders has identical values in the two, as in a
    symmetric matrix in long form. Otherwise they are repeated judgements, and the mask is all false.
    """
    is_copy, is_reversed = np.zeros(len(rows), bool), rows[:, 0] > rows[:, 1]
    if space.directed or space.two_mode or is_reversed.all() or not is_reversed.any():
        return is_copy
    keys = space.keys(rows)
    forward_keys, reversed_keys = distinct(keys[~is_reversed]), distinct(keys[is_reversed])
    if not len(positions := np.flatnonzero(contains(forward_keys, keys) & contains(reversed_keys, keys))):
        return is_copy
    is_reversed, values = is_reversed[positions], labels[positions].astype(np.float32) + 0
    units = pd.factorize(keys[positions])[0]  # one unit for each pair and rater
    if raters is not None:
        units = pd.factorize(units * (int(raters.max()) + 1) + raters[positions])[0]
    first_rows = np.unique(units, return_index=True)[1]
    is_second_order = is_reversed != is_reversed[first_rows][units]
    has_both_orders = np.bincount(units, is_second_order) > 0
    # The hashes of the two orders cancel exactly if they have the same values equally often.
    value_codes = pd.factorize(values)[0]
    hashes = (pd.util.hash_array(value_codes + 1) >> np.uint64(32)).astype(np.float64)
    is_identical = np.bincount(units, np.where(is_second_order, -hashes, hashes)) == 0
    baseline_disagreement = 1 - ((np.bincount(value_codes) / len(values)) ** 2).sum()
    differing_count = (has_both_orders & ~is_identical).sum()
    hint = "if the order matters, pass " + setting("directed", True) + "."

    def describe_first(unit_mask: np.ndarray) -> str:
        return some(ids[rows[positions[first_rows[unit_mask.argmax()]]]])

    if differing_count <= _MAX_RELATIVE_DISAGREEMENT * baseline_disagreement * has_both_orders.sum():
        is_copy[positions] = is_identical[units] & is_second_order
    if is_copy.any():
        warn(
            f"{is_identical.sum():,} pairs are given in both orders with the same answer, such as "
            f"({describe_first(is_identical)}), and count once. If those are separate judgements, list them "
            "in the same order; " + hint,
            DataWarning,
        )
    if raters is None:
        second_counts = np.bincount(units, is_second_order)
        first_means = np.bincount(units, values * ~is_second_order) / (np.bincount(units) - second_counts)
        is_conflicting = ~np.isclose(
            first_means, np.bincount(units, values * is_second_order) / second_counts, atol=0
        )
        if is_conflicting.any():
            warn(
                f"{is_conflicting.sum():,} pairs are given in both orders with different answers, such as "
                f"({describe_first(is_conflicting)}). They count as repeated judgements of one pair; " + hint,
                DataWarning,
            )
    return is_copy
