"""Rows laid out for computing: only the items that they touch, with imputed copies of incomplete ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sca_bayes.data.encode.encoding import stack_rows
from sca_bayes.data.encode.missing import blank_cells, zero_blanks
from sca_bayes.data.items import Items
from sca_bayes.data.pairs import compact, concatenate_ranges, distinct, each_value

_BLOCK = 4096  # pairs at a time: small enough for the working arrays to stay in cache


@dataclass(frozen=True, eq=False)
class Block:
    """P pairs under S imputations. S is 1 where no pair of the block has a blank."""

    index: np.ndarray  # (P,) places among the rows
    left: np.ndarray  # (S, P) rows of the layout's values
    right: np.ndarray
    ends: np.ndarray  # (2, P) places among the touched items
    group: np.ndarray  # (P,)

    @cached_property
    def places(self) -> Any:
        """`index`, as a slice where it has no gaps, which is quicker to read and write through."""
        first, count = self.index[0], len(self.index)
        return slice(first, first + count) if self.index[-1] - first == count - 1 else self.index


@dataclass(frozen=True, eq=False)
class Layout:
    """`values` has a row for each version of an item's features, or `copies` rows if that has a blank."""

    values: Any
    coordinates: Any  # what a metric's factor multiplies: the values, or their projection on a basis
    is_imputed: np.ndarray  # for each row of the values
    owners: np.ndarray  # for each row of the values, its item's place in `touched`
    touched: np.ndarray  # sorted rows of the items
    copies: int
    pairs: np.ndarray  # (P, 2) rows of the values: each end's own, or its first copy
    group: np.ndarray

    @classmethod
    def of(cls, items: Items, pairs: np.ndarray, group: np.ndarray) -> "Layout":
        touched, pairs = compact(pairs, len(items.ids))
        changed = [number for number in items.by_group if (group == number).any()]
        blocks: list[Any] = []
        owners, is_imputed, places = [], [], pairs
        for number in [None, *changed]:
            table, start = items.in_group(number), sum(each.shape[0] for each in blocks)
            own = table if len(touched) == len(items.ids) else table.take(touched)
            first, incomplete = start + np.arange(len(touched)), distinct(blank_cells(own.values)[0])
            first[incomplete] = start + len(touched) + items.imputations * np.arange(len(incomplete))
            if len(incomplete):
                blocks += [zero_blanks(own.values), table.impute(touched[incomplete])]
            else:
                blocks.append(own.values)
            owners += [np.arange(len(touched)), incomplete.repeat(items.imputations)]
            is_imputed += [np.full(len(each), flag) for each, flag in zip(owners[-2:], (False, True))]
            if number is not None or len(incomplete):
                moved = first.astype(np.int32)[pairs]
                places = moved if number is None else np.where(group[:, None] == number, moved, places)
        values = stack_rows(blocks) if len(blocks) > 1 else blocks[0]
        coordinates = values if items.basis is None else items.basis.project(values)
        flags, owner = np.concatenate(is_imputed), np.concatenate(owners)
        return cls(values, coordinates, flags, owner, touched, items.imputations, places, group)

    def take(self, index: Any) -> "Layout":
        """Some of the pairs, at a cost that depends on their number alone."""
        part = replace(self, pairs=self.pairs[index], group=self.group[index])
        if len(self.owners) <= len(part.pairs):
            return part
        firsts, pairs = compact(part.pairs, len(self.owners))
        sizes = np.where(self.is_imputed[firsts], self.copies, 1)
        starts = np.cumsum(sizes) - sizes
        kept = concatenate_ranges(firsts, sizes)
        touched, owners = compact(self.owners[kept], len(self.touched))
        values = self.values[kept]
        return replace(
            part,
            values=values,
            coordinates=values if self.coordinates is self.values else self.coordinates[kept],
            is_imputed=self.is_imputed[kept],
            owners=owners.astype(np.int64),
            touched=self.touched[touched],
            pairs=starts[pairs],
        )

    @property
    def ends(self) -> np.ndarray:
        """(P, 2) places in `touched`."""
        return self.owners[self.pairs]

    @cached_property
    def whole(self) -> Block:
        return self.block(np.arange(len(self.pairs)))

    @cached_property
    def halves(self) -> list[Block]:
        """A block of the complete pairs, and one of the others."""
        return [self.block(index) for _, index in each_value(self.has_blank)]

    @cached_property
    def blocks(self) -> list[Block]:
        """Small ones, each in one group."""
        found = []
        for kind, index in each_value(2 * self.group + self.has_blank):
            size = _BLOCK // self.copies if kind % 2 else _BLOCK
            found += [self.block(index[start : start + size]) for start in range(0, len(index), size)]
        return found

    @property
    def has_blank(self) -> np.ndarray:
        return self.is_imputed[self.pairs[:, 0]] | self.is_imputed[self.pairs[:, 1]]

    def block(self, index: np.ndarray) -> Block:
        first = np.ascontiguousarray(self.pairs[index].T)
        is_imputed = self.is_imputed[first][:, None]
        copy = np.arange(self.copies if is_imputed.any() else 1)[:, None]
        left, right = (first[:, None] + is_imputed * copy).astype(np.int32)
        return Block(index, left, right, self.owners[first].astype(np.int32), self.group[index])

    @cached_property
    def derived(self) -> dict[Any, Any]:
        """Where the backend keeps what it works out from the values alone."""
        return {}
