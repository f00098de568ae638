"""A pair's log odds, taken apart by what raised or lowered them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, logit
from torch.nn.functional import logsigmoid

from sca_bayes.analyse.likeness import Likeness, Steps
from sca_bayes.analyse.words import is_words
from sca_bayes.backend.params import Arrays
from sca_bayes.data.items import Items
from sca_bayes.data.pairs import each_value
from sca_bayes.data.rows import Rows
from sca_bayes.isolation import one_thread
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import evaluation
from sca_bayes.predict.imputation import ImputedRows
from sca_bayes.predict.one_draw import evaluate, reader, usual_parameters, with_terms
from sca_bayes.predict.question import ask
from sca_bayes.predict.unseen import answers
from sca_bayes.terms import Term
from sca_bayes.terms.variables import TRAIT

_DRAWS = 50
_USUAL_PAIRS = 1000  # ties, and as many others
_SURE = 1e-15
_NOVEL = "a new label"
_AROUND_NAMES = re.compile(rf"^(sender|receiver|difference in) |({re.escape(TRAIT)})?(, step \d+| unknown)?$")

Part = tuple[str, str]  # its kind and its name
Parts = dict[Part, float]
_BASELINE = ("baseline", "a random pair")
_DOUBT, _LEARNED = ("doubt", "doubt"), ("new item", "how items like it link")


def evidence(
    posterior: Posterior,
    pairs: Any,
    features: Any = None,
    *,
    targets: Any = None,
    covariates: Any = None,
    layer: Any = None,
    rater: Any = None,
) -> pd.DataFrame:
    """What made each pair likely or unlikely: a row per pair and column, or word.

    A pair's rows add up to the log odds of its probability in `predict`; for counts, to the log of its
    expected count; for ratings and levels, to the log odds of the chance behind the value. They describe the
    model, and are no proof of a cause. `plots.evidence` draws one pair. Of a triplet, it takes the first two.

    Returns:
        source, target, kind, column, values, and `log_odds`, how far that raised them. The kinds are:

        - "baseline": the log odds of a random pair, with which the sum begins.
        - "column": one of yours. It has what the two ends' agreement or difference in it gives through the
          components, and what its terms add. Of over 100 columns, a pair's 20 most telling are named.
        - "covariate", and "term" for any other term, such as Closure.
        - "items": their latent positions, and their own popularity.
        - "doubt": what is left. A probability is a mean over draws, which draws it in from 0 and 1.
        - "new item": in place of doubt and graph terms, what the fit has learned about how new items link,
          such as whether items that resemble this one link to the other end.

    Example:
        >>> parts = result.evidence([("p000", "p001")])
        >>> chance = result.predict([("p000", "p001")])["probability"][0]
        >>> from scipy.special import logit
        >>> bool(abs(parts["log_odds"].sum() - logit(chance)) < 1e-6)
        True
    """
    return evidence_of(posterior, ask(posterior, pairs, features, targets, covariates, layer, rater=rater))


def evidence_of(posterior: Posterior, rows: Rows) -> pd.DataFrame:
    rows = rows.picked
    draws, found = np.resize(posterior.draws.spaced(_DRAWS), _DRAWS), dict[int, Parts]()
    cells = _DRAWS * (posterior.draws.n_components + 1) * (len(posterior.items.encoder.names) + 1)
    with one_thread():
        for level, index in each_value(rows.level):
            likeness = Likeness(posterior, posterior.level(level) if rows.rater is None else level, draws)
            for places, part in evaluation.parts(rows.take(index), cells):
                found |= zip(index[places].tolist(), _parts(posterior, part, draws, likeness))
    cells_of = [(p, *part, value) for p in range(len(rows)) for part, value in found[p].items()]
    table = pd.DataFrame(cells_of, columns=["place", "kind", "column", "log_odds"])
    places = table.pop("place").to_numpy(int)
    table.insert(2, "values", _values(posterior, rows, places, table))
    return rows.take(places).table(dict(table.items()))


def _parts(posterior: Posterior, rows: Rows, draws: np.ndarray, likeness: Likeness) -> Iterator[Parts]:
    worlds, totals = _worlds(posterior, rows, draws), _totals(posterior, rows)
    offsets, (baseline, means, shares) = _offsets(posterior, worlds), _usual(posterior, rows, draws)
    is_learned = answers.is_learned(posterior, rows)
    terms = posterior.terms[posterior.level(rows.group[0])].terms
    of_graph = [("term", term.name) for term in terms if term.uses_graph]
    own = usual_parameters(posterior, rows.level[:1])
    for p, steps in enumerate(likeness.steps(worlds)):
        parts = defaultdict(float, _of_likeness(posterior, steps, own))
        # Offsets that vary make a random pair likelier than one with their means. Each pays for its share.
        lift = baseline - parts[_BASELINE] - sum(means.values())
        for part, values in offsets.items():
            usual = means[part] + lift * shares[part]
            parts[part] += values[p] - usual
            parts[_BASELINE] += usual
        for part in of_graph if is_learned[p] else ():  # a new item has no graph, so they are no evidence
            parts.pop(part, None)
        kinds = ["baseline", "column", "covariate", "term", "items"]
        ordered = dict(sorted(parts.items(), key=lambda each: kinds.index(each[0][0])))
        yield ordered | {_LEARNED if is_learned[p] else _DOUBT: totals[p] - sum(parts.values())}


def _worlds(posterior: Posterior, rows: Rows, draws: np.ndarray) -> list[tuple[Arrays, Rows]]:
    params = reader(posterior, rows := with_terms(posterior, rows))
    return [(params[draw], rows) for draw in draws.tolist()]


def _usual(posterior: Posterior, like: Rows, draws: np.ndarray) -> tuple[float, Parts, Parts]:
    """Of random pairs: the log odds of their mean, and each offset's mean and its share of their variance."""
    if (key := ("usual pair", like.level[0])) not in posterior.derived:
        pairs, weights = posterior.groups.latest(like.group[0]).weighted_sample(_USUAL_PAIRS)
        rows = posterior.ask(pairs, like.group[0])
        rows = rows if like.rater is None else replace(rows, rater=like.rater[:1].repeat(len(rows)))
        worlds = _worlds(posterior, rows, draws)
        if posterior.observation.shifts_odds:
            odds = np.vstack([evaluate(posterior, *x) for x in worlds])
            baseline = logit(expit(odds).mean(axis=0) @ weights)
        else:
            baseline = np.log(evaluation.means(posterior, rows, draws).mean(axis=0) @ weights)
        offsets = _offsets(posterior, worlds)
        means = {part: values @ weights for part, values in offsets.items()}
        spreads = {part: (values - means[part]) ** 2 @ weights for part, values in offsets.items()}
        shares = {part: spread / max(sum(spreads.values()), _SURE) for part, spread in spreads.items()}
        posterior.derived[key] = baseline, means, shares
    return posterior.derived[key]


def _of_likeness(posterior: Posterior, steps: Steps, own: torch.Tensor | None) -> Parts:
    """Each step's change in the chance is stretched to that in the log odds."""
    columns, chances = posterior.items.encoder.columns, steps.chances.clip(_SURE, 1 - _SURE)
    scaled, nudged = _on_scale(posterior, chances, own), chances[:-1] * (1 - 1e-6)
    is_level = np.abs(np.diff(chances)) <= 1e-9 * chances[:-1]
    tangents = (scaled[:-1] - _on_scale(posterior, nudged, own)) / (chances[:-1] - nudged)
    values = np.divide(np.diff(scaled), np.diff(chances), tangents, where=~is_level) @ steps.credits
    found = {_BASELINE: scaled[0]}
    found |= {("column", columns[c]): value for c, value in zip(steps.columns, values)}
    if len(values) > len(steps.columns) + 1:
        found["column", "(the other words)" if is_words(posterior) else "(the other columns)"] = values[-2]
    if posterior.draws.parameters.position_scale is not None:
        found["items", "positions"] = values[-1]
    return found


def _on_scale(posterior: Posterior, chances: np.ndarray, own: torch.Tensor | None) -> np.ndarray:
    """That on which terms add."""
    if posterior.observation.shifts_odds:
        return logit(chances)
    return posterior.observation.mean(torch.tensor(logit(chances)), own).log().numpy()


def _totals(posterior: Posterior, rows: Rows) -> np.ndarray:
    draws = evaluation.bulk_draws(posterior, rows)
    if not posterior.observation.shifts_odds:
        return np.log(evaluation.means(posterior, rows, draws).mean(axis=0))

    def sum_probabilities(sign: int) -> np.ndarray:
        """The log of the total over draws: for a link if `sign` is 1, and for a non-link if it is -1."""
        logs = evaluation.for_each_draw(
            lambda odds, *_: logsigmoid(sign * odds), posterior, rows, draws, ImputedRows.average_logs
        )
        return np.logaddexp.reduce(logs)

    return sum_probabilities(1) - sum_probabilities(-1)


def _offsets(posterior: Posterior, worlds: list[tuple[Arrays, Rows]]) -> dict[Part, np.ndarray]:
    """(P,) means of what terms and item effects add."""
    (first, rows), found = worlds[0], defaultdict[Part, Any](float)
    terms, group = posterior.terms[rows.group[0]], rows.group[0]
    if len(terms):
        shifts = np.mean([own.columns * x.coefficients[group, : len(terms)] for x, own in worlds], axis=0)  # type: ignore[index]
        for owner, (_, name), values in zip(terms.owners, terms.labels(), shifts.T):
            found[_subject(terms.terms[owner], name, rows.items.fitted)] += values.astype(np.float64)
    if first.offset_loading is not None:
        effects, (source, target) = (
            np.mean([x.item_offsets(group) for x, _ in worlds], axis=0),
            rows.layout.ends.T,
        )
        found["items", "popularity"] = (effects[source, 0] + effects[target, 1]).astype(np.float64)
    return found


def _subject(term: Term, name: str, items: Items) -> Part:
    """The column or covariate that a term's column is about, if it is about one."""
    encoder = items.encoder
    for bare in (name, _AROUND_NAMES.sub("", name)) if term.is_built_in and not term.uses_graph else ():
        if bare in items.covariates and term.name in ("Covariates", "Bends") and TRAIT not in name:
            return "covariate", bare
        for column, places in (
            encoder.groups.items() if items.directions is None or bare in encoder.groups else ()
        ):
            if bare == column or bare in encoder.names[places[0] : places[-1] + 1]:
                return "column", column
    return "term", term.name


def _values(posterior: Posterior, rows: Rows, places: np.ndarray, table: pd.DataFrame) -> np.ndarray:
    """In words, what the two ends have in each row's column."""
    found, encoder = np.full(len(table), "", object), rows.items.encoder
    for (kind, name, group), own in table.groupby(["kind", "column", rows.group[places]]).indices.items():
        items, pairs = rows.items.in_group(group), rows.pairs[places[own]]
        if kind == "covariate":
            found[own] = list(map(_shown, items.covariate(name, pairs)))
        elif kind == "column" and name in encoder.groups:
            ends = [_cells(items, end, name) for end in pairs.T]
            if (split := encoder.n_source_features) is not None:
                found[own] = ends[encoder.groups[name][0] >= split]
            elif is_words(posterior) and name not in encoder.levels:
                found[own] = ["in one" if "0" in both else "in both" for both in zip(*ends)]
            else:
                found[own] = [f"both {a}" if a == b != _NOVEL else f"{a} and {b}" for a, b in zip(*ends)]
    return found


def _cells(items: Items, rows: np.ndarray, name: str) -> list[str]:
    encoder = items.encoder
    cells = encoder.decode(items.values[rows], name)
    if name in (encoder.dates or ()):
        cells = pd.to_datetime(cells, unit="D").strftime("%Y-%m-%d")
    elif name in encoder.levels:
        cells[items.novel[rows, list(encoder.levels).index(name)] != 0] = _NOVEL
    return list(map(_shown, cells))


def _shown(value: Any) -> str:
    if pd.isna(value) or isinstance(value, str):
        return value if isinstance(value, str) else "blank"
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
