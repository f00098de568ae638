"""What `fit` returns. Its methods are the functions of `analyse` and `io`, on its own posterior."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, wraps
from os import PathLike
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from sca_bayes.analyse import (
    components,
    contrast,
    curve,
    display,
    effects,
    embedding,
    evidence,
    goodness_of_fit,
    pairs,
    reasons,
    scores,
    sensitivity,
    surprises,
    weights,
)
from sca_bayes.analyse.diagnostics import Diagnosis, diagnose
from sca_bayes.analyse.search import next_pairs, top_links
from sca_bayes.data.pair_data import PairData
from sca_bayes.devices import use_cpu_by_default
from sca_bayes.io import export, networks, storage
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.question import ask
from sca_bayes.terms import Term

P = ParamSpec("P")
T = TypeVar("T")


def _method(function: Callable[Concatenate[Posterior, P], T]) -> Callable[Concatenate["Result", P], T]:
    @wraps(function)
    def method(self: "Result", /, *args: P.args, **kwargs: P.kwargs) -> T:
        with use_cpu_by_default():
            return function(self.posterior, *args, **kwargs)

    return method


class Result:
    """A fitted model with K components over D encoded features, from `fit` or `load`.

    Where a method takes `pairs` and `features`: `pairs` is (P, 2) ids, or a `PairData`, and `features`
    describes new items. A DataFrame of new items may be paired with the fit's own; an array's row
    numbers refer to that array alone. Across two modes, `targets` describes new targets in the same way.
    `covariates` gives the fit's covariates, by name, for pairs with a new item, or in place of its own: (P,)
    numbers for the pairs, a DataFrame with some of the ids on each axis, or a Series indexed by pair.
    For a fit to layers, `layer` names one, or one for each pair; a table may have it as a column. For
    waves it names a fitted wave or a later one, and the default is the next.
    For a fit with raters, `rater` names one, or one for each row, and the default is a new one. For a fit to
    triplets, `pairs` may be (P, 3) ids.

    Attributes:
        posterior: the draws and training data, for the package's own plots and tools. Its members may change.

    Example:
        The methods' examples go on from this one.

        >>> train, test = sca.datasets.make_multiplex(n_people=60).data.split(0.2)
        >>> result = sca.fit(sca.SCA(), train, "svi", progress=False)  # "svi" is quick, but overconfident
        >>> result.converged
        True
    """

    def __init__(self, posterior: Posterior) -> None:
        self.posterior = posterior

    predict = _method(pairs.predict)
    forecast = _method(pairs.forecast)
    link_draws = _method(pairs.link_draws)
    explain = _method(pairs.explain)
    evidence = _method(evidence.evidence)
    contributions = _method(pairs.contributions)
    expected_links = _method(pairs.expected_links)

    top_links = _method(top_links.top_links)
    surprising_links = _method(surprises.surprising_links)
    next_pairs = _method(next_pairs.next_pairs)

    items = _method(effects.items)
    effects = _method(effects.effects)
    curve = _method(curve.curve)
    contrast = _method(contrast.contrast)
    layers = _method(components.layers)
    raters = _method(components.raters)
    n_reasons = _method(reasons.n_reasons)
    relevance = _method(components.relevance)
    components = _method(components.components)
    feature_weights = _method(weights.feature_weights)
    metrics = _method(weights.metrics)
    transform = _method(embedding.transform)

    score = _method(scores.score)
    goodness_of_fit = _method(goodness_of_fit.goodness_of_fit)
    sensitivity = _method(sensitivity.sensitivity)

    to_arviz = _method(export.to_arviz)
    to_networkx = _method(networks.to_networkx)
    save = _method(storage.save)

    def diagnose(self) -> Diagnosis:
        """Whether to trust the fit: printable, with `ok`, `problems`, `notes` and scalar `figures`."""
        return self._diagnosis

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        return diagnose(self.posterior)

    @property
    def history(self) -> np.ndarray:
        """(iterations,): the log joint for EM and MAP, the ELBO for SVI, the chains' mean log density."""
        return self.posterior.history.copy()

    @property
    def converged(self) -> bool:
        """Whether the stopping rule was met; for chains, whether R-hat, ESS and divergences pass."""
        return self._diagnosis._converged

    @property
    def seconds(self) -> float:
        """How long the fit took."""
        return self.posterior.run.seconds

    @property
    def held_out_scores(self) -> pd.Series | None:
        """The scores kept by `with_scores`, if any."""
        kept = self.posterior.run.held_out_scores
        return None if kept is None else pd.Series(kept)

    def with_scores(self, test: PairData) -> "Result":
        """A copy that keeps its scores on `test`, and the test's links, for the file and the report."""
        run = replace(self.posterior.run, held_out_scores=self.score(test).to_dict())
        rows = ask(self.posterior, test).picked
        is_kept = (rows.table_pairs >= 0).all(axis=1) & ((test.kind != "link") | (test.labels == 1))
        links = np.column_stack([rows.table_pairs, rows.group])[is_kept]
        return Result(replace(self.posterior, run=run, held_out_links=links))

    def __repr__(self) -> str:
        return display.as_text(self.posterior, self._diagnosis)

    def _repr_html_(self) -> str:
        return display.as_html(self.posterior, self._diagnosis)


def load(path: str | PathLike[str], *, terms: Sequence[Term] = ()) -> Result:
    """Open a saved fit, with all its (chain, draw, ...) draws. The classes of its priors are not needed.

    Args:
        terms: instances of your own terms. The file has their values for the pairs of the fit's items, up
            to 25 million numbers, so they are needed only beyond that, or for new items.
    """
    return Result(storage.load(Path(path), terms))
