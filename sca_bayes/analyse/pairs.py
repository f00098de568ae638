"""Answers about given pairs: how likely they are, and why."""

from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from sca_bayes.analyse.components import components
from sca_bayes.data.pairs import each_value
from sca_bayes.data.rows import Rows
from sca_bayes.errors import require_choice, require_count
from sca_bayes.isolation import one_thread
from sca_bayes.posterior.intervals import interval_tails
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import evaluation
from sca_bayes.predict.one_draw import with_terms
from sca_bayes.predict.question import ask

_CLEAR_SHIFT = 1.0  # in log odds
_TOTALS = 1000  # simulated numbers of links, at least


def predict(
    posterior: Posterior,
    pairs: Any,
    features: Any = None,
    interval: float = 0.9,
    *,
    targets: Any = None,
    covariates: Any = None,
    of: Literal["mean", "value"] = "mean",
    draws: int | None = None,
    layer: Any = None,
    rater: Any = None,
) -> pd.DataFrame:
    """How likely each pair is to be linked in the whole network, however non-links were sampled.

    For triplets, it is how likely each is to be answered as written, and the table has their three ids.

    Args:
        of: whether sd and the interval are for the probability or "mean", or for a new "value".
        draws: how many draws to use. None uses all of them up to 100 million draws × pairs. Beyond
            that it takes as few, from 32 up, as move a probability's bounds by under 0.005 on average.
        rater: one of the fit's, or one for each row; a table or a `PairData` may bring them. Without one, the
            answer is for a new rater, and its interval includes how people differ.

    Returns:
        (P, 6), in input order: source, target, probability (the posterior mean), sd, and lower and
        upper, the ends of the central `interval`. The last three are NaN for EM and MAP. For counts,
        ratings and levels, `mean`, the expected value, takes the place of `probability`.

    Example:
        >>> result.predict([("p000", "p001")]).columns.tolist()
        ['source', 'target', 'probability', 'sd', 'lower', 'upper']
        >>> newcomer = train.features.loc[["p000"]].set_axis(["new"])
        >>> len(result.predict([("new", "p001")], features=newcomer))
        1
    """
    require_choice("of", of, ["mean", "value"])
    if draws is not None:
        require_count("draws", draws, minimum=2)
    rows = ask(posterior, pairs, features, targets, covariates, layer, rater=rater)
    return evaluation.summary(posterior, rows, interval, of == "value", draws)


def forecast(
    posterior: Posterior,
    pairs: Any,
    steps: int = 1,
    interval: float = 0.9,
    *,
    features: Any = None,
    targets: Any = None,
    covariates: Any = None,
    with_reasons: bool = False,
) -> pd.DataFrame:
    """For a fit to waves: how likely each pair is to be linked in a wave to come, (P, 6) as `predict`.

    Args:
        steps: 1 is the next wave. For a later one, each draw simulates the waves between, among the last
            wave's items. Its interval is then for the chance as it will stand one wave before.
        with_reasons: add each pair's likeliest `reason`. `explain` and `contributions` have the figures.
    """
    rows = ask(posterior, pairs, features, targets, covariates, steps=steps)
    table = evaluation.summary(posterior, rows, interval)
    return table.assign(reason=main_reasons(posterior, rows)) if with_reasons else table


def link_draws(
    posterior: Posterior,
    pairs: Any,
    features: Any = None,
    *,
    targets: Any = None,
    covariates: Any = None,
    layer: Any = None,
    rater: Any = None,
) -> xr.DataArray:
    """(chain, draw, pair) link probabilities, or means. Draws line up across calls, for sums."""
    rows = ask(posterior, pairs, features, targets, covariates, layer, rater=rater)
    coords = {name: ("pair", column.to_numpy()) for name, column in rows.table({}).items()}
    values = evaluation.all_draws(posterior, rows)
    return xr.DataArray(values, coords, ("chain", "draw", "pair"), posterior.observation.mean_name)


def explain(
    posterior: Posterior,
    pairs: Any,
    features: Any = None,
    *,
    targets: Any = None,
    covariates: Any = None,
    layer: Any = None,
    rater: Any = None,
) -> pd.DataFrame:
    """If a pair is linked, the chance that each component, or the leak, produced the link.

    Of a triplet, it explains the first two items, which are those that were put together.

    Returns:
        (P, K + 1), indexed by source and target: columns 0 to K - 1, as in `components`, and "leak".
        A link can have several reasons, so a row can sum above 1.

    Example:
        >>> reasons = result.explain(test.pairs[test.labels == 1])
        >>> likeliest = reasons.idxmax(axis=1)  # for each link, a component's number or "leak"
        >>> set(likeliest) <= {*result.components().index, "leak"}
        True
    """
    return reasons_of(posterior, ask(posterior, pairs, features, targets, covariates, layer, rater=rater))


def reasons_of(posterior: Posterior, rows: Rows) -> pd.DataFrame:
    found = evaluation.reasons(posterior, rows.picked, evaluation.bulk_draws(posterior, rows))
    columns = pd.Index([*range(posterior.draws.n_components), "leak"], name="component")
    return pd.DataFrame(found.T, rows.index(), columns)


def contributions(
    posterior: Posterior,
    pairs: Any,
    features: Any = None,
    *,
    targets: Any = None,
    covariates: Any = None,
    layer: Any = None,
) -> pd.DataFrame:
    """(P, terms), indexed by source and target: each term's mean shift of the log odds.

    A shift is relative to the mean training pair. For counts, it is of the log of the mean.
    Where an end is in no training pair, graph terms have nothing to read, and give 0.
    """
    return _contributions(posterior, ask(posterior, pairs, features, targets, covariates, layer))


def _contributions(posterior: Posterior, rows: Rows) -> pd.DataFrame:
    """Beyond the next wave, they are those of the next one, which the futures grow from."""
    names, values = [term.name for term in posterior.terms.sets[-1].terms], posterior.draws.flat.coefficients

    def of_part(part: Rows) -> np.ndarray:
        found = np.zeros((len(names), len(part)))
        for group, index in each_value(part.group):
            if values is not None and len(terms := posterior.terms[group]):
                slopes = values[:, posterior.level(group), : len(terms)].mean(axis=0)
                weights = np.equal.outer(names, [term for term, _ in terms.labels()]) * slopes
                found[:, index] = weights @ with_terms(posterior, part.take(index)).columns.T
        return found

    found = evaluation.by_parts(posterior, of_part, rows.picked, len(names), 512)
    return pd.DataFrame(found.T, rows.index(), pd.Index(names, name="term"))


def expected_links(
    posterior: Posterior,
    pairs: Any,
    features: Any = None,
    interval: float = 0.9,
    *,
    targets: Any = None,
    covariates: Any = None,
    layer: Any = None,
) -> pd.Series:
    """How many of these pairs link, (4,): mean, sd, lower and upper, with chance and doubt both in it.

    A count above zero is a link. A pair that is listed twice counts once; but for a `PairData`, the
    answer is what its labels should show, given its `non_link_rate`. EM and MAP give the mean alone.
    """
    rows, tails = ask(posterior, pairs, features, targets, covariates, layer), interval_tails(interval)
    if not (observation := posterior.observation).has_natural_ties:
        raise ValueError(
            f"expected_links makes no sense for kind={observation.kind!r}, where no value is a link. "
            "Sum link_draws instead."
        )
    if rows.labels is None and rows.rater is None:
        cells = np.column_stack([rows.group, rows.items.space.keys(rows.pairs)])
        rows = rows.take(np.unique(cells, axis=0, return_index=True)[1])
    draws, rng = evaluation.bulk_draws(posterior, rows), np.random.default_rng(posterior.run.seed)
    repeats = 0 if posterior.is_point else -(-_TOTALS // len(draws))
    mean, totals = 0.0, np.zeros((repeats, len(draws)))
    for _, part in evaluation.parts(rows, len(draws)):
        with one_thread():
            chances = evaluation.compute_nonzero_probabilities(posterior, part, draws)
        mean += chances.sum() / len(draws)
        for total in totals:
            total += (rng.random(chances.shape) < chances).sum(axis=1)
    spread = [totals.std(), *np.quantile(totals, tails, method="inverted_cdf")] if repeats else [np.nan] * 3
    return pd.Series([mean, *spread], ["mean", "sd", "lower", "upper"], name="links")


def component_labels(posterior: Posterior) -> dict[Any, str]:
    """A short name for each active component, such as "0: school, age", and for the leak."""
    table = components(posterior)
    labels = {
        k: f"{k}: {top or 'latent positions'}" for k, top in table["top_features"][table["active"]].items()
    }
    return labels | {"leak": "leak: unexplained"}


def main_reasons(posterior: Posterior, rows: Rows) -> list[str]:
    """The likeliest reason for each pair. An inactive component is the prior's noise, and is never one.

    A term that has raised the odds well above the usual is named too: for the leak, and in any wave.
    """
    labels = component_labels(posterior)
    likeliest = reasons_of(posterior, rows)[list(labels)].idxmax(axis=1).to_numpy(dtype=object)
    reasons, is_leak = pd.Series(likeliest).map(labels), likeliest == "leak"
    may_name = is_leak | posterior.groups.in_time
    if may_name.any() and (shifts := _contributions(posterior, rows)).shape[1]:
        raised = may_name & (shifts.max(axis=1) > _CLEAR_SHIFT).to_numpy()
        lead = (reasons + "; ").mask(is_leak, "leak: ")[raised]
        reasons[raised] = lead + "raised by " + shifts[raised].idxmax(axis=1).to_numpy(dtype=object)
    return reasons.tolist()
