"""Everything that a fit keeps. A file holds exactly this."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sca_bayes.backend.log_odds import log_odds
from sca_bayes.backend.params import LogOdds
from sca_bayes.data.groups import COMMON, Groups
from sca_bayes.data.items import Items
from sca_bayes.data.pairs import spaced
from sca_bayes.data.rows import Rows
from sca_bayes.errors import FitWarning, warn
from sca_bayes.observations import Observation
from sca_bayes.posterior.calibration import calibrate
from sca_bayes.posterior.draws import Draws
from sca_bayes.terms.grouped import Terms

ACTIVE_SHARE = 0.02  # of the links, which a reason must have


@dataclass(frozen=True)
class Run:
    """How a fit was made, as text and numbers, so that it opens without the user's classes."""

    model: dict[str, str]
    chosen: list[str]  # the settings that came from the data
    method: str
    kind: str
    seed: int
    seconds: float
    converged: bool
    collapsed_sites: list[str] = field(default_factory=list)
    held_out_scores: dict[str, float] | None = None
    cautions: list[str] = field(default_factory=list)
    steps: int | None = None  # of each Langevin chain
    gradients: float | None = None
    has_ratios: bool = True  # whether e^coefficient is an odds ratio, or a rate ratio
    rows_caution: str | None = None  # why the rows are not quite those that were fitted

    @property
    def runs_noun(self) -> str:
        return "chains" if self.kind == "mcmc" else "starts"


@dataclass(frozen=True, eq=False)
class Posterior:
    run: Run
    draws: Draws
    rows: Rows  # the user's pairs, group after group, and then any near misses
    terms: Terms
    history: np.ndarray
    sample_stats: dict[str, np.ndarray]
    held_out_links: np.ndarray | None = None  # (L, 3): two rows of the items and a group, from `with_scores`
    log_odds: Callable[..., LogOdds] = log_odds
    calibration: np.ndarray | None = None  # a spline for each of `groups.sharing_terms`

    @property
    def items(self) -> Items:
        return self.rows.items

    @property
    def groups(self) -> Groups:
        return self.terms.groups

    @property
    def observation(self) -> Observation:
        return self.groups[0].observation

    def observation_of(self, rows: Rows) -> Observation:
        """What answers a question."""
        return rows.choice or self.observation.of_pairs

    @cached_property
    def fitted_groups(self) -> list[int]:
        return np.flatnonzero(np.bincount(self.rows.group)).tolist()

    @cached_property
    def derived(self) -> dict[Any, Any]:
        """Where analyses keep what is slow to work out."""
        return {}

    @property
    def n_listed(self) -> int:
        """The rows that are the user's own pairs."""
        return sum(len(self.groups[group].judgements[1]) for group in self.fitted_groups)

    def fitted_rows(self) -> Rows:
        """The very terms of the likelihood, with their groups' or raters' names."""
        if self.run.rows_caution:
            warn(self.run.rows_caution, FitWarning)
        rows, raters = self.rows, self.groups.raters
        names = self.groups.names_of(rows.group) if raters is None else raters[rows.rater].rename("rater")
        return replace(rows, level_names=names)

    def shares(self, group: int = COMMON) -> np.ndarray:
        """(draws, K): each component's part of the links."""
        assert self.draws.share is not None
        return self.draws.merged(self.draws.share)[:, self.level(group)]

    def active(self, group: int | None = None) -> np.ndarray:
        """(K,): which are more likely reasons than not, with a share in this group, or in any."""
        groups = self.fitted_groups if group is None else [group]
        has_share = np.any([self.shares(each).mean(axis=0) > ACTIVE_SHARE for each in groups], axis=0)
        return has_share & (self.draws.is_reason.mean(axis=0) > 0.5)

    def group(self, layer: Any) -> int:
        """The one that `layer=` names, or the usual one."""
        if (group := self.groups.one(layer)) < self.fitted_groups[0]:
            raise ValueError(f"Wave {layer!r} is the first, which this fit only read as history.")
        return group

    def chosen(self, layer: Any) -> list[int]:
        """The group that `layer=` names, which must have been fitted; or all that were."""
        if layer is not None and self.group(layer) >= len(self.groups):
            raise ValueError(f"Wave {layer!r} is still to come, so it has no training pairs.")
        return self.fitted_groups if layer is None else [self.group(layer)]

    def level(self, group: int) -> int:
        """Along the parameters' axis of groups. Every wave to come has the next one's."""
        return min(group, len(self.groups))

    def calibrate(self, log_odds: np.ndarray, group: int) -> np.ndarray:
        """The log odds in the whole network, from those that were fitted to a sample of its non-links."""
        if self.calibration is None:
            return log_odds
        return calibrate(log_odds, self.calibration[min(group, len(self.calibration) - 1)])

    def ask(self, pairs: np.ndarray, group: int) -> Rows:
        """A question about (P, 2) rows of the fit's own table."""
        return Rows.of(self.items.own, pairs, group)

    def some_rows(self, count: int, links_only: bool = False) -> Rows:
        """Up to `count` of each group's training rows, the same ones every time, as the fit saw them."""
        if self.groups[0].is_judged:
            return self.rows.take(spaced(np.arange(len(self.rows)), count))
        pairs = [self.groups[group].some_pairs(count, links_only) for group in self.fitted_groups]
        return Rows(self.items, np.vstack(pairs), np.repeat(self.fitted_groups, list(map(len, pairs))))

    @property
    def is_point(self) -> bool:
        return self.run.kind == "point"

    @property
    def has_reason_probabilities(self) -> bool:
        """Whether draws can differ in their active components. An optimiser or a guide stays in one mode."""
        return self.run.kind == "mcmc"

    @property
    def is_pseudo(self) -> bool:
        """Whether terms read the labels that are predicted, so that a chance is given the rest."""
        return self.terms.uses_graph and not self.groups.in_time

    def by_run(self, values: np.ndarray) -> np.ndarray:
        """(draws, ...) as (chain, draw, ...). Chains may have been laid end to end."""
        chains = [values[self.runs == run] for run in np.unique(self.runs)]
        return np.array([chain[: min(map(len, chains))] for chain in chains])

    @property
    def runs(self) -> np.ndarray:
        """For each draw, the number of the chain or start that it comes from."""
        chain = np.indices(self.draws.shape)[0]
        return self.sample_stats.get("start", chain).ravel()
