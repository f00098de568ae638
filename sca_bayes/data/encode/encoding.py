"""From the user's columns to scaled numeric ones, the same way for training items and new ones."""

import math
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sca_bayes.data.encode.columns import Columns
from sca_bayes.data.encode.scaling import expected_range, keep_finite, roundest, scaling, warn_of_far_values
from sca_bayes.data.encode.warps import Warp, apply_warps, learn_warps
from sca_bayes.data.read.tables import Table
from sca_bayes.errors import require_memory

WIDE = 100  # columns; beyond it, a table has too many to model or to read one by one


@dataclass(frozen=True, eq=False)
class Encoded:
    """Encoded items.

    `values` is (N, D), dense or CSR. NaN marks a blank, in a categorical column's first level.
    `novel` is (N, categorical columns): a hash of a label that training never saw, else 0.
    """

    ids: pd.Index
    values: Any
    novel: np.ndarray

    def take(self, rows: np.ndarray) -> "Encoded":
        return Encoded(self.ids[rows], self.values[rows], self.novel[rows])

    def fields(self) -> dict[str, Any]:
        return {"ids": self.ids, "values": self.values, "novel": self.novel}

    @staticmethod
    def joined(parts: "list[Encoded]") -> "Encoded":
        ids = [part.ids for part in parts if len(part.ids)]
        if len({each.dtype for each in ids}) > 1:  # joining them as numbers could round them
            ids = [each.astype(object) for each in ids]
        values, novel = [part.values for part in parts], [part.novel for part in parts]
        return Encoded(ids[0].append(ids[1:]), stack_rows(values), np.concatenate(novel))


def stack_rows(blocks: list[Any]) -> Any:
    return sp.vstack(blocks, format="csr") if sp.issparse(blocks[0]) else np.concatenate(blocks)


@dataclass(frozen=True, eq=False)
class Encoder:
    """`columns` of the user's table become (x - centre) / scale, after one-hot encoding those in `levels`.

    The few columns in `warps` are reshaped first. `limits` is (2, D): a value beyond them gets a warning.
    With two modes, `modes` has an encoder for each, and the other members cover both blocks of columns.
    """

    columns: list[str]
    levels: dict[str, list[str]]
    centre: np.ndarray
    scale: np.ndarray
    sparse: bool
    modes: "tuple[Encoder, Encoder] | None" = None
    dates: dict[str, bool | None] | None = None
    warps: dict[str, Warp] = field(default_factory=dict)
    limits: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))

    @classmethod
    def fit(cls, table: Table, rows: np.ndarray) -> Self:
        """Learn levels and scales from the given rows alone."""
        chosen, empty = Columns.choose(table, rows), np.empty(0)
        encoder = cls(chosen.columns, chosen.levels, empty, empty, sparse=False, dates=chosen.dates)
        if not chosen.columns:
            return encoder
        raw, ids = chosen.read(table)[0], table.ids
        if len(rows) < len(ids):
            raw, ids = raw[rows], ids[rows]
        numeric = {where[0]: name for name, where in encoder.groups.items() if name not in chosen.levels}
        filled = int(np.count_nonzero(raw.data if sp.issparse(raw) else raw))
        is_counts = len(numeric) > WIDE and filled < len(ids) * len(numeric) / 2
        encoder = replace(encoder, warps=learn_warps(raw, numeric, ids, is_counts))
        centre, scale, mostly_zero = scaling(apply_warps(raw, encoder._placed_warps))
        sparse = mostly_zero and len(scale) > WIDE
        stretch = np.ones(len(scale))
        stretch[[place for place, warp in encoder._placed_warps.items() if warp.knee]] = 100
        return replace(
            encoder,
            centre=np.zeros_like(centre) if sparse else centre,
            scale=scale,
            sparse=sparse,
            limits=expected_range(raw, stretch, pooled=is_counts),
        )

    @classmethod
    def joined(cls, items: "Encoder", targets: "Encoder") -> Self:
        """One encoder over the items' columns and then the targets'."""
        renamed, taken = {}, {*items.columns, *targets.columns}
        for name in targets.columns:
            renamed[name] = name
            while name in items.columns and renamed[name] in taken:
                renamed[name] = f"target {renamed[name]}"
            taken.add(renamed[name])
        return cls(
            [*items.columns, *renamed.values()],
            items.levels | {renamed[name]: levels for name, levels in targets.levels.items()},
            np.concatenate([items.centre, targets.centre]),
            np.concatenate([items.scale, targets.scale]),
            items.sparse or targets.sparse,
            modes=(items, targets),
            warps=items.warps | {renamed[name]: warp for name, warp in targets.warps.items()},
        )

    def to_saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Settings for JSON, and arrays."""
        settings: dict[str, Any] = {"columns": self.columns, "levels": self.levels, "sparse": self.sparse}
        settings |= {"dates": self.dates, "warps": {name: asdict(warp) for name, warp in self.warps.items()}}
        if self.modes:
            settings["modes"] = [mode.to_saved()[0] for mode in self.modes]
        low, high = np.hstack([mode.limits for mode in self.modes or [self]])
        return settings, {"centre": self.centre, "scale": self.scale, "lowest": low, "highest": high}

    @classmethod
    def from_saved(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        """The inverse of `to_saved`. Other keys are ignored."""
        if "modes" in settings:
            items, targets = settings["modes"]
            width = sum(len(items["levels"].get(name, [name])) for name in items["columns"])
            own = {key: arrays[key] for key in ("centre", "scale", "lowest", "highest")}
            return cls.joined(
                cls.from_saved(items, {key: array[:width] for key, array in own.items()}),
                cls.from_saved(targets, {key: array[width:] for key, array in own.items()}),
            )
        return cls(
            settings["columns"],
            settings["levels"],
            arrays["centre"],
            arrays["scale"],
            settings["sparse"],
            dates=settings["dates"],
            warps={name: Warp(**warp) for name, warp in settings["warps"].items()},
            limits=np.stack([arrays["lowest"], arrays["highest"]]),
        )

    @property
    def _placed_warps(self) -> dict[int, Warp]:
        return {self.groups[name][0]: warp for name, warp in self.warps.items()}

    def get_doubling_step(self, name: str) -> float | None:
        """What doubling the column adds to its warped value, if it is a positive one on a log scale."""
        warp = self.warps.get(name, Warp())
        if not warp.knee or abs(warp.origin) > warp.gain / 4 or self.centre[self.groups[name][0]] < 0:
            return None
        return warp.gain * math.log(2) / warp.unit

    @property
    def is_counts(self) -> bool:
        """Whether it is a wide table of mostly zeros, such as word counts."""
        return self.sparse and len(self.columns) - len(self.levels) > WIDE

    @property
    def n_source_features(self) -> int | None:
        """With two modes, the encoded width of the items' block."""
        return len(self.modes[0].scale) if self.modes else None

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """The encoded columns of each of the user's."""
        ends = np.cumsum([len(self.levels.get(name, [name])) for name in self.columns])
        return {name: list(range(start, end)) for name, start, end in zip(self.columns, [0, *ends], ends)}

    @cached_property
    def names(self) -> list[str]:
        return [
            f"{name}={level}" if name in self.levels else name
            for name in self.columns
            for level in self.levels.get(name, [name])
        ]

    def encode(self, table: Table, dtype: Any, target: bool = False) -> Encoded:
        """With two modes, `target` says which one the table is of; the other's block is zeros."""
        if self.modes:
            own, other = self.modes[target].encode(table, dtype), self.modes[not target]
            order, n_items = -1 if target else 1, len(table.ids)
            blank = sp.csr_array((n_items, len(other.scale)), dtype=dtype)
            values = sp.hstack([sp.csr_array(own.values), blank][::order], format="csr")
            novel = np.hstack([own.novel, np.zeros((n_items, len(other.levels)), np.int64)][::order])
            return Encoded(table.ids, values if self.sparse else values.toarray(), novel)
        if not self.columns:
            return Encoded(
                table.ids, np.empty((len(table.ids), 0), dtype), np.empty((len(table.ids), 0), np.int64)
            )
        raw, novel = Columns(self.columns, self.levels, self.dates).read(table)
        warn_of_far_values(raw, self.limits, self.names, table.ids)
        with np.errstate(over="ignore"):
            values = self._scaled(apply_warps(raw, self._placed_warps))
        keep_finite(values.data if self.sparse else values)
        return Encoded(
            table.ids, values.astype(dtype) if self.sparse else np.ascontiguousarray(values, dtype), novel
        )

    def _scaled(self, raw: Any) -> Any:
        if self.sparse:
            values = sp.csr_array(raw, dtype=np.float64, copy=True)
            values.data /= self.scale[values.indices]
            values.eliminate_zeros()
            values.sort_indices()
            return values
        size = f"{raw.shape[0]:,} items with {raw.shape[1]:,} dense columns"
        require_memory(
            12.0 * raw.shape[0] * raw.shape[1], size, "Use fewer columns, or fewer items at a time."
        )
        dense = (raw.toarray() if sp.issparse(raw) else raw) - self.centre
        dense /= self.scale
        return dense

    def decode(self, values: Any, name: str) -> np.ndarray:
        """The user's column from (N, D) encoded rows: labels with None for a blank, or numbers with NaN.

        Dates come back as days since 1970, and a wild cell as the value that it was moved to.
        """
        where = self.groups[name]
        block = values[:, where[0] : where[-1] + 1]
        if name in self.levels:
            level = np.nan_to_num(block @ np.arange(1.0, len(where) + 1)).round().astype(int)
            return np.array([None, *self.levels[name]], dtype=object)[level]
        encoded = (block.toarray() if sp.issparse(block) else block)[:, 0]
        centre, offset = self.centre[where[0]], encoded.astype(np.float64) * self.scale[where[0]]
        error = np.finfo(encoded.dtype).eps * abs(offset) + 2 * np.spacing(abs(centre) + abs(offset))
        warp = self.warps.get(name, Warp())
        low, number, high = (warp.undo(centre + offset + shift) for shift in (-error, 0, error))
        return roundest(number, (high - low) / 2 + 2 * np.spacing(abs(number) + abs(warp.origin)))
