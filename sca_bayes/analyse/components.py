"""Tables of the components: their names, sizes and columns, who uses them, and whether the runs agree."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from sca_bayes.analyse.mixing import by_component, has_mixed
from sca_bayes.analyse.noted import NotedTable
from sca_bayes.analyse.raters import habit_draws, use_draws
from sca_bayes.analyse.relevance import chance_of_mattering, relevance_draws
from sca_bayes.analyse.words import is_words, telling_words
from sca_bayes.data.encode.features import spread_of, thinned
from sca_bayes.data.groups import COMMON
from sca_bayes.errors import require_choice, setting
from sca_bayes.posterior.draws import DrawReader
from sca_bayes.posterior.intervals import summarise
from sca_bayes.posterior.posterior import Posterior

_STABLE = 0.8  # the cosine between two runs' chances that a component produced each link
_TOP_FEATURES = 4
_SPREAD_DRAWS = 20
_MANY = 20  # columns, among which the work can be spread so that none matters alone
_LEAST_FROM_FEATURES = 0.1


def stable(posterior: Posterior) -> np.ndarray | None:
    """Which components every run found, with figures that chains agree on; None if there was one run."""
    if (agreement := posterior.draws.agreement) is None:
        return None
    if "stable" not in posterior.derived:
        is_stable = posterior.derived["stable"] = posterior.active() & (agreement >= _STABLE)
        for k, values in by_component(posterior).items() if posterior.run.kind == "mcmc" else []:
            is_stable[k] &= has_mixed(posterior, values).all()
    return posterior.derived["stable"].copy()


def _from_features(posterior: Posterior) -> np.ndarray:
    """(K,): of the mean distance between two random items, the median part that is not due to positions."""
    draws, items = posterior.draws, posterior.items
    if draws.parameters.position_scale is None:
        return np.ones(draws.n_components)
    values, places = thinned(items.seen_values), thinned(np.arange(len(items.seen)))
    coordinates, spread = values if items.basis is None else items.basis.project(values), spread_of(values)
    reader, parts = DrawReader(draws, items.ids[items.seen[places]], places, posterior.is_point), []
    for draw in draws.spaced(_SPREAD_DRAWS).tolist():
        theta, explained = reader[draw], np.zeros(draws.n_components)
        if theta.diagonal is not None:
            explained += theta.diagonal @ spread
        if theta.factor is not None:
            explained += [2 * (coordinates @ factor).var(axis=0).sum() for factor in theta.factor]
        parts.append(
            explained / np.maximum(explained + 2 * theta.positions().var(axis=0).sum(axis=0), 1e-300)
        )
    return np.median(parts, axis=0)


def _sizes(posterior: Posterior, group: int, interval: float) -> dict[str, Any]:
    table: dict[str, Any] = {}
    flat = posterior.draws.flat
    for name, values in {
        "share": posterior.shares(group),
        "strength": flat.strength[:, group],
        "bias": flat.bias,
    }.items():
        found = summarise(values, interval)
        if name == "share":  # a draw's is relative to the mean chance of each link, so it can pass 1
            found = {part: np.minimum(value, 1) for part, value in found.items()}
        table |= {name: found["mean"], f"{name}_lower": found["lower"], f"{name}_upper": found["upper"]}
    return table


def components(posterior: Posterior, interval: float = 0.9) -> pd.DataFrame:
    """(K, 14): active, top_features; share, strength and bias with intervals; and three more, as below.

    `is_reason` is the probability that the component is a reason, as `n_reasons` counts them, and it is
    `active` if that is over a half. Its share is the part of the training links that it produces, with its
    twins. Top features are the most relevant of the columns that matter to it; on text, they are the words
    that set its links apart. `from_features` is the part of its distances that features give, the rest being
    positions. `stable` says whether every start or chain found it, and chains agree on its share, strength,
    bias and relevance; it is blank if there was one. `is_reason` is blank unless the method ran chains.

    Example:
        >>> found = result.components().query("active")
        >>> bool(found["top_features"].str.contains("school").any())
        True
    """
    table, is_active, is_stable = _sizes(posterior, COMMON, interval), posterior.active(), stable(posterior)
    part, top = np.full(len(is_active), np.nan), np.full(len(is_active), "", object)
    part[is_active], top[is_active] = _described(posterior)
    table["from_features"] = part
    table["stable"] = pd.array([None] * len(top) if is_stable is None else is_stable, dtype="boolean")
    has_probability = posterior.has_reason_probabilities and posterior.draws.role is not None
    table["is_reason"] = posterior.draws.is_reason.mean(axis=0) if has_probability else np.nan
    return pd.DataFrame({"active": is_active, "top_features": top.tolist(), **table}).rename_axis("component")


def _described(posterior: Posterior) -> tuple[np.ndarray, list[str]]:
    """The active components' parts from features, and their names."""
    part, encoder = _from_features(posterior)[posterior.active()], posterior.items.encoder
    if is_words(posterior):
        scores, names = telling_words(posterior), encoder.names
        scores *= scores > scores.max(axis=1, keepdims=True) / 10
    else:
        found, names = np.abs(relevance_draws(posterior)), encoder.columns
        scores, matters = found.mean(axis=0), chance_of_mattering(found) > 0.5
        is_spread = ~matters.any(axis=1) & (part >= _LEAST_FROM_FEATURES) & (len(names) > _MANY)
        scores *= matters | is_spread[:, None]
    order = np.argsort(-scores, axis=1, kind="stable")[:, :_TOP_FEATURES]
    return part, [", ".join(names[j] for j in own if row[j] > 0) for row, own in zip(scores, order)]


def relevance(posterior: Posterior, interval: float = 0.9) -> pd.DataFrame:
    """Which columns each reason uses: a row per active component and column of yours.

    A column's relevance is the part that it rules out, of the pairs that the component would find alike if it
    ignored that column. A category with five even levels that must match has 0.8; an unused column has 0.
    Unlike a weight, it has no units, and the data can fix it.

    Returns:
        (active components × columns, 6): component, column, mean, lower, upper, and `matters`, the
        probability that relevance is above 0.05. It can be below zero, where a column makes up for a
        difference in another; below -0.05 matters too. Each component's most relevant columns come first.

    Example:
        >>> "school" in result.relevance().query("matters > 0.5")["column"].tolist()
        True
    """
    found, columns = relevance_draws(posterior), posterior.items.encoder.columns
    values, components = found.reshape(len(found), -1), np.flatnonzero(posterior.active())
    table = pd.MultiIndex.from_product([components, columns], names=["component", "column"]).to_frame(False)
    table = table.assign(**summarise(values, interval), matters=chance_of_mattering(values))
    table = table.sort_values(
        ["component", "mean"], ascending=[True, False], kind="stable", ignore_index=True
    )
    return _with_doubts(posterior, table.drop(columns="sd"))


def _with_doubts(posterior: Posterior, table: pd.DataFrame) -> pd.DataFrame:
    noted, is_stable, components = NotedTable(table), stable(posterior), np.flatnonzero(posterior.active())
    if is_stable is not None and (doubted := components[~is_stable[components]].tolist()):
        noted.attrs["notes"] = [f"The {posterior.run.runs_noun} do not yet agree about components {doubted}."]
    return noted


def layers(posterior: Posterior, interval: float = 0.9) -> pd.DataFrame:
    """Which reasons drive which layer or wave: a row for each of those and each component.

    Returns:
        (layers × K, 10): layer or wave, component, top_features, whether it is active there, and its
        share of the links there and its strength, each with lower and upper.
    """
    if (noun := posterior.groups.noun) is None:
        raise ValueError("layers() is for a fit to PairData.from_layers or from_waves; see components().")
    named, tables = components(posterior, interval)[["top_features"]].reset_index(), []
    for group in posterior.fitted_groups:
        sizes = {
            name: x for name, x in _sizes(posterior, group, interval).items() if not name.startswith("bias")
        }
        tables.append(named.assign(active=posterior.active(group), **sizes))
    table = pd.concat(tables, ignore_index=True)
    table.insert(0, noun, posterior.groups.names[posterior.fitted_groups].repeat(len(named)))
    return table


def raters(
    posterior: Posterior, interval: float = 0.9, *, of: Literal["reasons", "habits"] = "reasons"
) -> pd.DataFrame:
    """Who uses which reason: a row for each of R raters and each active component.

    Of the times that a rater finds two random items alike for some reason, their *use* of one is the part
    that is due to it. So each rater's add up to 1. With few answers, a rater's is near the common one.

    Args:
        of: "habits" gives a row for each rater and each way in which they answer, whatever their reasons.

    Returns:
        (R × active components, 7): rater, component, top_features, and the use's mean, lower and upper; then
        the number of the rater's answers. For habits, `habit` takes the place of the second and third.
    """
    require_choice("of", of, ["reasons", "habits"])
    if (names := posterior.groups.raters) is None:
        raise ValueError("raters() is for a fit to data with " + setting("raters") + ".")
    if of == "reasons":
        kinds = components(posterior, interval).query("active")[["top_features"]].reset_index()
        values = use_draws(posterior)
    else:
        habits = habit_draws(posterior)
        kinds, values = pd.DataFrame({"habit": list(habits)}), np.stack(list(habits.values()), axis=-1)
    table = pd.DataFrame({"rater": names}).merge(kinds, how="cross")
    table = table.assign(**summarise(values.reshape(len(values), -1), interval)).drop(columns="sd")
    table["answers"] = np.bincount(posterior.rows.rater).repeat(len(kinds))
    return _with_doubts(posterior, table) if of == "reasons" else table
