"""The table or two tables that the ends of a pair come from."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.data.pairs import PairSpace
from sca_bayes.data.read.missing_ids import require_ids
from sca_bayes.data.read.spelling import distinct_names, match, require_digits, warn_of_twins
from sca_bayes.data.read.tables import Table, as_index, as_table, locate


@dataclass(frozen=True, eq=False)
class Ends:
    """`ordered` is false where the ids were gathered from pairs, so that the user chose no order of rows."""

    table: Table
    targets: Table | None
    space: PairSpace
    ordered: bool

    @classmethod
    def of(
        cls,
        features: Any,
        targets: Any,
        directed: bool,
        ids: Any,
        names: Sequence[str] | None,
        pairs: Sequence[np.ndarray],
    ) -> "Ends":
        """With no features and no ids, the items are those in the (P, 2) arrays of `pairs`."""
        if not isinstance(directed, bool | np.bool_):
            raise ValueError(f"directed must be True or False, not {directed!r}.")
        if directed and targets is not None:
            raise ValueError(
                "directed=True makes no sense with targets=: a pair across two tables is always "
                "(item, target). Leave directed out."
            )
        first = _distinct_ids([each if targets is None else each[:, 0] for each in pairs])
        ordered = features is not None or ids is not None
        if features is None:
            if names is not None:
                raise ValueError("feature_names needs features, and features is None.")
            if ids is None:
                for id_array in pairs:
                    require_ids(pd.DataFrame(id_array if targets is None else id_array[:, :1]))
                ids = _in_order(first)
                ordered = ids.equals(pd.RangeIndex(len(ids)))
            features, ids = pd.DataFrame(index=as_index(ids)), None
        table = _table(features, ids, names, first)
        if targets is None:
            return cls(table, None, PairSpace(len(table.ids), bool(directed)), ordered)
        other = _table(targets, None, None, _distinct_ids([each[:, 1] for each in pairs]))
        return cls(table, other, PairSpace(len(table.ids) + len(other.ids), False, len(table.ids)), ordered)

    @property
    def ids(self) -> tuple[pd.Index, pd.Index]:
        """The ids that a pair's first end may have, and those of its second."""
        return self.table.ids, (self.targets or self.table).ids

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ids[0]), len(self.ids[1])

    def joint_rows(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(P, 2) rows of the pair space, from rows of the tables."""
        return np.stack([first, second + (self.space.n_sources or 0)], axis=1)

    def pair_ids(self, rows: np.ndarray) -> np.ndarray:
        """(P, 2) ids, from rows of the pair space."""
        ids = [each.to_numpy() for each in self.ids]
        if self.targets is None:
            return ids[0][rows]
        if ids[0].dtype != ids[1].dtype:
            ids = [each.to_numpy(dtype=object) for each in self.ids]
        return np.concatenate(ids)[rows]

    def knows(self, pairs: np.ndarray) -> np.ndarray:
        known = (match(self.ids[0], pairs[:, 0]) >= 0) & (match(self.ids[1], pairs[:, 1]) >= 0)
        require_digits(pairs[~known].ravel())
        return known

    def locate(self, pairs: np.ndarray, advice: str = "") -> np.ndarray:
        """(P, 2) rows of the pair space, from ids."""
        if self.targets is None:
            return locate(self.table.ids, pairs, advice)
        advice = "A pair is (item, target), in that order. " + advice
        return self.joint_rows(*(locate(ids, end, advice) for ids, end in zip(self.ids, pairs.T)))


def _table(features: Any, ids: Any, names: Sequence[str] | None, wanted: np.ndarray) -> Table:
    if (table := as_table(features, ids, names, wanted)).ids.dtype.kind == "O":
        warn_of_twins("There are ids", [*table.ids, *wanted[match(table.ids, wanted) < 0]])
    return table


def _distinct_ids(arrays: Sequence[np.ndarray]) -> np.ndarray:
    found = [pd.Index(pd.unique(each.ravel()), tupleize_cols=False) for each in arrays if len(each)]
    if len(found) == 1:
        return found[0].to_numpy()
    return pd.unique(np.concatenate([np.empty(0, object), *(each.to_numpy(dtype=object) for each in found)]))


def _in_order(found: np.ndarray) -> pd.Index:
    ids = distinct_names(pd.Index(found, tupleize_cols=False).infer_objects())
    if len(ids) == 0:
        raise ValueError("There are no features and no pairs, so there are no items.")
    with suppress(TypeError):  # ids of mixed types stay in order of appearance
        ids = ids.sort_values()
    return ids
