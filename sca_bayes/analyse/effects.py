"""What shifts the log odds of a link: terms' coefficients, and items' own effects."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sca_bayes.data.groups import COMMON
from sca_bayes.posterior.draws import DrawReader
from sca_bayes.posterior.intervals import summarise
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.terms.variables import TRAIT

_ENDS = "sender ", "receiver "
_CELLS = 2**22
_CHANCE = 0.05  # that any of a table of idle effects is called clear


def get_doubling_step(posterior: Posterior, term: str, name: str) -> float | None:
    """What doubling a column on a log scale adds to the trait or shift of this name; otherwise None."""
    encoder = posterior.items.encoder
    if term == "Shift":
        name = name.partition(": ")[2]
    elif term == "Traits" or (term == "Lasting" and name not in posterior.items.covariates):
        name = name.removesuffix(TRAIT)
        name = name.partition(" ")[2] if posterior.items.space.directed and name.startswith(_ENDS) else name
    else:
        return None
    return encoder.get_doubling_step(name)


def coefficient_draws(
    posterior: Posterior, group: int | None = None, every: bool = False, per_sd: bool = False
) -> tuple[list[tuple[Any, ...]], np.ndarray]:
    """The labels of the quoted coefficients, or of `every` one, and their (draws, T) values.

    They are per unit of their columns, or per doubling of a trait on a log scale.

    Each link of a graph term's pattern counts it as fresh evidence, so the spread is widened for that, as far
    as the prior allows. Where several sets of terms are quoted, a label begins with its layer.
    """
    groups, drawn = posterior.terms.quoted if group is None else [group], posterior.draws.flat.coefficients
    labels, found = [], [np.empty((len(posterior.draws), 0))]
    for number in groups if drawn is not None else []:
        terms = posterior.terms[number]
        values = drawn[:, posterior.level(number), : len(terms)] / terms.scale  # type: ignore[index]
        widening = np.sqrt(terms.by_column("links_in_pattern", float)) if posterior.is_pseudo else 1
        values = (values + (widening - 1) * (values - values.mean(axis=0))).clip(*terms.bounds)
        kept = terms.by_column("is_quoted") | every
        layer = [posterior.groups.names[number]] if len(groups) > 1 else []
        labels += [(*layer, *label) for label in compress(terms.labels(), kept)]
        steps = [get_doubling_step(posterior, *label) or 1.0 for label in terms.labels()]
        found.append((values * (terms.scale if per_sd else steps))[:, kept])
    return labels, np.hstack(found)


def effect_draws(
    posterior: Posterior, group: int | None = None, every: bool = False
) -> tuple[list[tuple[Any, ...]], np.ndarray]:
    """As `coefficient_draws`, and then the active components' shifts."""
    (labels, values), encoder = coefficient_draws(posterior, group, every), posterior.items.encoder
    if (shift := posterior.draws.flat.shift) is not None:
        for k, j in np.argwhere(posterior.active(group)[:, None] & shift.any(axis=0)):
            labels.append((None, "Shift", f"component {k}: {encoder.names[j]}"))
            step = get_doubling_step(posterior, *labels[-1][1:]) or 1.0
            values = np.column_stack([values, shift[:, k, j] * encoder.scale[j] / step])
    return labels, values


def effects(
    posterior: Posterior, interval: float = 0.9, *, layer: Any = None, every: bool = False
) -> pd.DataFrame:
    """A row per coefficient, (T, 10): term, name, mean, sd, lower, upper, the same as a ratio, and unit.

    A coefficient is the change in a link's log odds per `unit` of its column: "unit" for one of the user's
    units, or "doubling" for a column on a log scale. `odds_ratio`, or for counts `rate_ratio`, is e to the
    power `mean`, and runs from `ratio_lower` to `ratio_upper`. Layers add a column, `layer`.

    Rows of the term "Shift" give the target minus the source at which an active component is most alike. On a
    log scale that is a number of doublings, and the ratio is the target's value over the source's.

    Args:
        every: add the coefficients that mean little one by one, such as those of bends; see `curve`.

    Example:
        >>> result.effects().query("name == 'age'")["term"].tolist()
        ['Traits']
    """
    group = None if layer is None else posterior.group(layer)
    labels, values = effect_draws(posterior, group, every)
    heads = ["layer"] * (group is None and len(posterior.terms.quoted) > 1) + ["term", "name"]
    labels = [label[-len(heads) :] for label in labels]
    table = pd.DataFrame(labels, columns=heads).assign(**summarise(values, interval))
    is_shift = (table["term"] == "Shift").to_numpy()
    is_doubling = np.array([get_doubling_step(posterior, *label[-2:]) is not None for label in labels], bool)
    log_bases = np.select(
        [is_shift & is_doubling, ~is_shift & posterior.run.has_ratios], [np.log(2), 1], np.nan
    )
    with np.errstate(over="ignore"):
        ratios = np.exp(table[["mean", "lower", "upper"]].mul(log_bases, axis=0))
    names = [posterior.observation.ratio_name, "ratio_lower", "ratio_upper"]
    return table.join(ratios.set_axis(names, axis=1)).assign(unit=np.where(is_doubling, "doubling", "unit"))


def append_units(table: pd.DataFrame) -> pd.Series:
    """The names in rows of `effects`, with a suffix where the unit is a doubling."""
    suffixes = np.where(table["term"] == "Shift", " (in doublings)", " (per doubling)")
    return table["name"] + np.where(table.get("unit") == "doubling", suffixes, "")


def is_clear(table: pd.DataFrame) -> pd.Series:
    """Which rows of `effects` are further from zero than chance would put any of so many (Bonferroni)."""
    leaves_out_zero = (table["lower"] > 0) | (table["upper"] < 0)
    return leaves_out_zero & (table["mean"].abs() > table["sd"] * ndtri(1 - _CHANCE / 2 / max(len(table), 1)))


def clearest(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """The rows of `effects` that are most sds from zero, in their order."""
    clarity = (table["mean"] / table["sd"].fillna(1)).abs().reset_index(drop=True)
    return table.iloc[clarity.nlargest(count).index.sort_values()]


def reported_offsets(posterior: Posterior) -> dict[str, int]:
    return {name: place for layout in posterior.draws.layouts for name, place in layout.reported.items()}


def offset_draws(
    posterior: Posterior, rows: np.ndarray, draws: np.ndarray, level: int = COMMON
) -> np.ndarray:
    """(draws, items, reported offsets) for some rows of the fit's table."""
    if not (places := list(reported_offsets(posterior).values())):
        return np.empty((len(draws), len(rows), 0))
    items = posterior.items
    reader = DrawReader(posterior.draws, items.ids[rows], items.seen_places[rows], posterior.is_point)
    return np.array([reader[draw].item_offsets(level)[:, places] for draw in draws.tolist()])


def items(posterior: Posterior, interval: float = 0.9, *, layer: Any = None) -> pd.DataFrame:
    """A row per item, (N, ...): whether training saw it, and its `effect` with sd, lower and upper.

    Directed pairs have `sender` and `receiver` in place of `effect`. An unseen item shows the prior.
    Without a `layer`, layers and waves give the part that they have in common.
    """
    level = COMMON if layer is None else posterior.level(posterior.group(layer))
    ids, places, offsets = posterior.items.ids, posterior.items.seen_places[:-1], reported_offsets(posterior)
    rows, n_sources = np.arange(len(ids)), posterior.items.space.n_sources
    chosen = posterior.draws.spaced(max(50 * _CELLS // len(rows), 100))
    table = pd.DataFrame({"seen": places >= 0}, index=ids.rename(ids.name or "item"))
    if n_sources is not None:
        table.insert(0, "mode", np.where(rows < n_sources, "item", "target"))
    pieces = []
    for part in np.array_split(rows, -(-len(rows) * len(chosen) // _CELLS)) if offsets else []:
        draws = offset_draws(posterior, part, chosen, level)
        named = {"effect" if len(offsets) == 1 else name: draws[..., j] for j, name in enumerate(offsets)}
        if n_sources is not None:  # an item is only ever a source, and a target a target
            named = {"effect": np.where(part < n_sources, *named.values())}
        found = {name: summarise(values, interval) for name, values in named.items()}
        pieces.append(
            pd.DataFrame({f"{n}_{s}".removesuffix("_mean"): found[n][s] for n in found for s in found[n]})
        )
    return table.assign(**{n: c.to_numpy() for n, c in pd.concat(pieces).items()}) if pieces else table
