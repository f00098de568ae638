"""Resolving the user's pairs to the fit's items and new ones."""

from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.data.encode.encoding import Encoded
from sca_bayes.data.encode.features import spread_of
from sca_bayes.data.encode.missing import zero_blanks
from sca_bayes.data.items import Items
from sca_bayes.data.pair_data import PairData
from sca_bayes.data.pairs import PairSpace
from sca_bayes.data.read.pair_tables import PairTable
from sca_bayes.data.read.spelling import find, match
from sca_bayes.data.read.tables import as_table, locate
from sca_bayes.data.read.triplets import Triplets
from sca_bayes.data.training import encode_ends
from sca_bayes.errors import DataWarning, setting, some, warn

# Of the squared distance between two random items: less is rounding, and more on average is another table.
_ROUNDING, _OTHER_ITEMS = 0.01, 0.1

ARRAYS_STAND_ALONE = (
    "An array's rows pair only with each other; to pair them with the fit's items, pass a DataFrame."
)


def resolve(
    fitted: Items, pairs: PairData | PairTable | Triplets, features: Any, targets: Any, group: Any
) -> tuple[Items, np.ndarray]:
    """The items, and the (P, 2) or (P, 3) rows among them. A `PairData`'s groups are `group` in the fit."""
    if isinstance(pairs, PairData):
        if features is not None or targets is not None:
            raise ValueError("A PairData brings its own features; leave features and targets out.")
        return _match(fitted, pairs, group), pairs._pairs
    items = with_new(fitted, features, targets, ids := pairs.ids)
    advice = _advice(items, features, targets)
    if isinstance(pairs, Triplets):
        return items, pairs.answered(locate(items.ids, ids, advice), items.ids)
    return items, locate_pairs(items, pairs, advice)


def _advice(items: Items, features: Any, targets: Any) -> str:
    if features is None and targets is None:
        return "Describe new items with " + setting("features") + "."
    return "" if (items.table_rows >= 0).any() else ARRAYS_STAND_ALONE


def locate_pairs(items: Items, table: PairTable, advice: str = "") -> np.ndarray:
    ids, n_sources, pairs = items.ids, items.space.n_sources, table.ids
    table.require_order(items.space, ids[:n_sources], ids[n_sources:])
    if n_sources is None:
        return locate(ids, pairs, advice)
    advice = "A pair is (item, target), in that order. " + advice
    first, second = locate(ids[:n_sources], pairs[:, 0], advice), locate(ids[n_sources:], pairs[:, 1], advice)
    return np.column_stack([first, n_sources + second])


def _modes(space: PairSpace) -> list[np.ndarray]:
    return np.split(np.arange(space.n_items), [] if space.n_sources is None else [space.n_sources])


def with_new(fitted: Items, features: Any, targets: Any, pairs: np.ndarray | None = None) -> Items:
    """In each mode, the fit's items and then the new ones. A table without ids stands alone."""
    space = fitted.space
    if targets is not None and not space.two_mode:
        raise ValueError("targets= describes new targets, but this fit was made from one table of items.")
    if features is None and targets is None:
        return fitted.own
    by_mode, table_rows = [], []
    for mode, (known, given) in enumerate(zip(_modes(space), [features, targets])):
        new = []
        if given is not None:
            wanted = None if pairs is None else pd.unique(pairs[:, mode] if space.two_mode else pairs.ravel())
            items, has_ids = _encode_new(fitted, given, bool(mode), wanted)
            new, known = [items], known if has_ids else known[:0]
            if (clash := find(fitted.ids[known], items.ids.to_numpy()) >= 0).any():
                raise ValueError(
                    f"Ids {some(items.ids[clash])} are both in features and in the fit. Give new items new "
                    "ids; the fit's own items, held-out ones included, need no features."
                )
        by_mode.append((known, new))
        table_rows.append(np.append(known, np.full(sum(len(each.ids) for each in new), -1)))
    joined = np.concatenate(table_rows)
    n_sources = len(table_rows[0]) if space.two_mode else None

    def beside(table: Encoded) -> Encoded:
        return Encoded.joined([each for known, new in by_mode for each in (table.take(known), *new)])

    by_group = {group: beside(table) for group, table in fitted.by_group.items()}
    return fitted.asked(
        beside(fitted), PairSpace(len(joined), space.directed, n_sources), joined, by_group=by_group
    )


def _encode_new(fitted: Items, given: Any, is_target: bool, wanted: Any) -> tuple[Encoded, bool]:
    table, encoder = as_table(given, wanted=wanted), fitted.encoder
    new = encoder.encode(table, fitted.values.dtype, is_target)
    own_names = [name for each in encoder.modes or [encoder] for name in each.levels]
    for name, novel in zip(own_names, new.novel.T):
        if novel.any():
            labels = table.content.iloc[novel != 0, table.columns.index(name)].astype(object).unique()
            warn(f"Column {name!r} has labels that training never saw: {some(labels)}.", DataWarning)
    return new, table.has_ids


def _match(fitted: Items, data: PairData, group: Any) -> Items:
    """An item of `data` is the fit's item of the same id."""
    if data.space.two_mode != fitted.space.two_mode:
        raise ValueError("Of the fit and these pairs, only one was made with targets=.")
    items = encode_ends(fitted.encoder, data._ends, fitted.values.dtype)
    own_ends = {group[number]: ends for number, ends in data._ends_by_group.items()}
    known_then = fitted.in_group(None if own_ends else group[0]).values
    table_rows, is_altered = np.full(len(items.ids), -1), False
    for theirs, ours, table in zip(
        _modes(data.space), _modes(fitted.space), [data._ends.table, data._ends.targets]
    ):
        known = find(fitted.ids[ours], items.ids.to_numpy()[theirs])
        if (known < 0).all():  # the command reads ids as text, where Python has numbers
            known = match(fitted.ids[ours], items.ids.to_numpy()[theirs])
        theirs, known = theirs[known >= 0], ours[known[known >= 0]]
        gaps = _gaps(items.values[theirs], known_then[known], known_then[ours[:5000]])
        if gaps.any() and gaps.mean() > _OTHER_ITEMS and table is not None and table.has_row_numbers:
            if table.has_ids:
                warn(
                    "These items are numbered as the fit's are, but their features differ, so they count as "
                    "new items. If they are the same ones, give both tables a named index of ids.",
                    DataWarning,
                )
            theirs, known = theirs[gaps == 0], known[gaps == 0]
        elif len(changed := items.ids[theirs[gaps > _ROUNDING]]):
            is_altered = True
            warn(
                f"The features of {some(changed)} differ from the fit's. They count as the same items, with "
                "their new features. If they are other items, give them other ids.",
                DataWarning,
            )
        table_rows[theirs] = known
    space = PairSpace(data.space.n_items, fitted.space.directed, data.space.n_sources)
    by_group = {n: encode_ends(fitted.encoder, ends, items.values.dtype) for n, ends in own_ends.items()}
    return fitted.asked(
        items, space, table_rows, covariates=data._covariates, is_altered=is_altered, by_group=by_group
    )


def _gaps(given: Any, own: Any, sample: Any) -> np.ndarray:
    """Each row's squared distance from its own, as a share of that between two random items."""
    change = zero_blanks(given) - zero_blanks(own)
    return np.asarray((change * change).sum(axis=1)) / max(spread_of(zero_blanks(sample)).sum(), 1e-30)
