"""A user's question about pairs or triplets, as rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sca_bayes.data.groups import Groups
from sca_bayes.data.items import Items
from sca_bayes.data.pair_data import PairData
from sca_bayes.data.pairs import each_value
from sca_bayes.data.read.covariates import by_name, read_some
from sca_bayes.data.read.ends import Ends
from sca_bayes.data.read.frames import plain
from sca_bayes.data.read.spelling import match, without_blanks
from sca_bayes.data.rows import Rows
from sca_bayes.errors import DataWarning, TooLargeError, require_count, setting, some, warn
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.by_draw import PATHS
from sca_bayes.predict.new_items import resolve
from sca_bayes.predict.queries import read_query

_MOST_SIMULATED = 500_000  # pairs of a wave


def ask(
    posterior: Posterior,
    pairs: Any,
    features: Any = None,
    targets: Any = None,
    covariates: Any = None,
    layer: Any = None,
    steps: int | None = None,
    rater: Any = None,
) -> Rows:
    """With `steps`, it is about that wave after the last. A `PairData` brings its labels and rates."""
    groups = posterior.groups
    pairs, choice, rater, layer = read_query(groups, pairs, rater, layer)
    if steps is None:
        numbers, codes, names = _groups_asked(posterior, pairs, layer)
    else:
        numbers, codes, names = _waves_ahead(posterior, pairs, steps, layer)
    items, ends = resolve(posterior.items, pairs, features, targets, numbers)
    if names is not None and len(names) != len(ends):
        raise ValueError(f"There are {len(ends):,} pairs but {len(names):,} names in layer.")
    group = np.broadcast_to(np.array(numbers, int)[codes], len(ends))
    rows = Rows(items, ends, group, level_names=names, choice=choice)
    compared = rows.compared.pairs
    rows = replace(rows, items=with_covariates(posterior, items, covariates, compared))
    if rater is not None:
        rows = _by_raters(rows, groups.raters, rater, may_be_new=isinstance(pairs, PairData))
    if isinstance(pairs, PairData):
        rows = replace(rows, labels=pairs.labels, rates=np.broadcast_to(pairs.non_link_rate, len(ends)))
    check_covariates(posterior, rows.items, compared)
    _check_items(groups, rows)
    return rows


def _by_raters(rows: Rows, known: pd.Index | None, rater: Any, may_be_new: bool) -> Rows:
    """A blank stands for a new rater."""
    is_one = not isinstance(rater := plain(rater), list | np.ndarray | pd.Series | pd.Index)
    names = pd.Index(without_blanks(pd.Series([rater] if is_one else rater)), tupleize_cols=False).rename(
        "rater"
    )
    if not is_one and len(names) != len(rows):
        raise ValueError(f"There are {len(rows):,} rows but {len(names):,} names in rater.")
    places = None if known is None else np.resize(match(known, names.to_numpy()), len(rows))
    names = names.repeat(len(rows)) if is_one else names
    if places is not None and not may_be_new and len(new := names[(places < 0) & names.notna()].unique()):
        fault = f"The fit has no rater {some(new)}; it has {some(known)}."
        if is_one:
            raise ValueError(f"{fault} For a new one, leave " + setting("rater") + " out.")
        warn(f"{fault} Those rows are predicted for a new rater.", DataWarning)
    return replace(rows, rater=places, level_names=names)


def _groups_asked(posterior: Posterior, pairs: Any, layer: Any) -> tuple[list[int], Any, Any]:
    """The groups' numbers; each pair's place among them; and its group's name, if each was given one."""
    groups = posterior.groups
    if isinstance(pairs, PairData) and pairs.layer is not None:
        if groups.noun != pairs.layers.name or layer is not None:
            raise ValueError(
                f"These pairs name their own {pairs.layers.name}s, so they need a fit that has those, "
                "and take no layer=. For one of them, use pairs.only(name)."
            )
        return [_placed(posterior, name, pairs) for name in pairs.layers], pairs._group, pairs.layer
    if layer is None and isinstance(pairs, PairData) and groups.noun and groups.noun == pairs._names.name:
        return [_placed(posterior, pairs._names[0], pairs)], 0, None
    if not isinstance(layer, list | np.ndarray | pd.Series | pd.Index):
        return [posterior.group(layer)], 0, None
    codes, distinct = (names := pd.Index(layer, name=groups.noun, tupleize_cols=False)).factorize(
        use_na_sentinel=False
    )
    return [posterior.group(name) for name in distinct], codes, names


def _waves_ahead(posterior: Posterior, pairs: Any, steps: int, waves: Any) -> tuple[list[int], Any, Any]:
    """As `_groups_asked`, for a forecast. `waves` is the query's column of waves, or None."""
    require_count("steps", steps)
    if not posterior.groups.in_time:
        advice = "make the data with " + setting("time", text="from_waves")
        raise ValueError("A forecast needs a fit to waves: " + advice + ".")
    if waves is not None:
        numbers, codes, names = _groups_asked(posterior, pairs, waves)
        expected = len(posterior.groups) - 1 + steps
        if numbers == [expected] or (steps == 1 and min(numbers, default=expected) >= expected):
            return numbers, codes, names
        if len(numbers) > 1 and max(numbers) >= len(posterior.groups):
            raise ValueError(
                f"The pairs name the waves {some(names.unique())}, which conflict with "
                + setting("steps", steps)
                + ". Drop that column, or use predict."
            )
        warn(
            f"The pairs name the waves {some(names.unique())}, but the forecast is for "
            + setting("steps", steps)
            + " after the last wave. For the waves that they name, use predict.",
            DataWarning,
        )
    numbers, codes, names = _groups_asked(posterior, pairs, None)
    if names is not None and steps > 1:
        raise ValueError("These pairs name their waves; leave out steps, or pass pairs.only(wave).")
    if names is None and (steps > 1 or numbers[0] < len(posterior.groups)):
        numbers = [len(posterior.groups) - 1 + steps]
    return numbers, codes, names


def _placed(posterior: Posterior, name: Any, pairs: PairData) -> int:
    groups = posterior.groups
    if (group := groups.find(name, pairs._calendar)) is None and groups.in_time:
        raise ValueError(
            f"Wave {some([name])} is not in the fit, nor a later wave." + groups.describe_later_waves()
        )
    return posterior.group(name) if group is None or group < len(groups) else group


def _check_items(groups: Groups, rows: Rows) -> None:
    away = 0
    for group, index in each_value(rows.group):
        if group > len(groups):
            if (count := groups[0].space.count) > _MOST_SIMULATED:
                raise TooLargeError(
                    f"A forecast beyond the next wave simulates all {count:,} pairs {PATHS} times, and takes "
                    f"at most {_MOST_SIMULATED:,}. Forecast one step, from waves of a longer period."
                )
            if (rows.take(index).table_pairs < 0).any():
                raise ValueError("Beyond the next wave, only the fit's own items can be forecast.")
        if groups[group].present is not None:  # an item that was never there is new, and not absent
            own = rows.take(index)
            away += int((~groups[group].is_present(np.where(own.is_unseen, -1, own.table_pairs))).sum())
    if away:
        warn(
            f"{away:,} pairs have an item that is absent from the wave, or from the last one. They are "
            "predicted as if it were there.",
            DataWarning,
        )


def with_covariates(posterior: Posterior, items: Items, given: Any, pairs: np.ndarray | None) -> Items:
    """`pairs` are those that were asked about, if any were."""
    if not (given := by_name(given)):
        return items
    own, ids, space = posterior.items.covariates, items.ids, items.space
    if unknown := [name for name in given if name not in own]:
        raise ValueError(f"The fit has no covariate {some(unknown)}; it has {some(list(own), 10) or 'none'}.")
    if unused := [name for name in given if name not in posterior.terms.covariates_in_use(own)]:
        warn(f"The fit does not use the covariates {some(unused)}.", DataWarning)
    targets = pd.DataFrame(index=ids[space.n_sources :]) if space.two_mode else None
    ends = Ends.of(None, targets, space.directed, ids[: space.n_sources], None, [])
    # Where the fit's own was a list of the cells that are not 0, so is this.
    schema = posterior.groups.schema
    found = {
        name: read_some(name, each, ends, pairs, sp.issparse(own[name]), schema)
        for name, each in given.items()
    }
    return replace(items, amendments=found)


def check_covariates(posterior: Posterior, items: Items, pairs: np.ndarray) -> None:
    table = posterior.items
    if items is table.own:
        return
    if strangers := [name for name in items.covariates if name not in table.covariates]:
        known = some(list(table.covariates), 10) or "none"
        warn(f"Ignoring the covariates {some(strangers)}, which the fit lacks; it has {known}.", DataWarning)
    has_new, absent = (items.table_rows[pairs] < 0).any(axis=1), {}
    for name in posterior.terms.covariates_in_use(table.covariates):
        values, own = items.covariate(name, pairs), table.covariates[name]
        if count := np.count_nonzero(np.isnan(values) & has_new):
            absent[name] = count
        if name in items.amendments or items.covariates.get(name, own) is not own:
            raw = table.covariate_rules.tamed(name, items.get_raw_covariate(name, pairs))
            _warn_if_far(name, raw, table.covariate(name, posterior.rows.compared.pairs))
    if absent:
        warn(
            f"The covariates {some(list(absent))} are unknown for {max(absent.values()):,} pairs with a new "
            "item, and count as blanks. Give them with " + setting("covariates") + ".",
            DataWarning,
        )


def _warn_if_far(name: str, values: np.ndarray, training: np.ndarray) -> None:
    low, high = np.fmin.reduce(training), np.fmax.reduce(training)
    if len(far := values[(values < 2 * low - high) | (values > 2 * high - low)]):
        warn(
            f"Covariate {name!r} is {far[0]:.10g} for a pair, far outside the training range of {low:.4g} to "
            f"{high:.4g}. Check its units, and use NaN for a missing value. An outlier is treated as in "
            "training; any other such value is extrapolated to.",
            DataWarning,
        )
