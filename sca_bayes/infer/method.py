"""What every inference method is, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from sca_bayes.errors import require_choice, require_memory
from sca_bayes.infer.problem import Problem

_STORED_NUMBERS = 20_000_000  # a wide fit keeps fewer draws, so that they take about this many


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """What a method found. Give the draws as either `points` or `sites`.

    Args:
        kind: "point" for one estimate, "independent" for draws from an approximation, or "mcmc" for
            chains, the only kind that gets R-hat and ESS.
        points: (chain, draw, problem.size) unconstrained vectors.
        sites: (chain, draw, ...) values of every sample site, by name.
        history: the objective per iteration; higher is better.
        converged: whether the method's own stopping rule was met.
        sample_stats: (chain, draw) arrays under ArviZ's names, such as "diverging". Draws pooled from
            several runs number them in "start".
        item_effects: the (n,) means and sds of independent normals for the last n coordinates, which are
            the items' standardised latent variables. `points` then leaves those out, which saves much
            memory on a large network.
        cautions: what a reader of the intervals should know; printed with the result.
        method: the name to show, if it is not that of the method's class.
        steps: how many steps each chain took, if that is not plain from the draws.
    """

    kind: Literal["point", "independent", "mcmc"]
    points: np.ndarray | None = None
    sites: Mapping[str, Any] | None = None
    history: Sequence[float] = ()
    converged: bool = True
    sample_stats: Mapping[str, np.ndarray] = field(default_factory=dict)
    item_effects: tuple[np.ndarray, np.ndarray] | None = None
    cautions: Sequence[str] = ()
    method: str | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        require_choice("kind", self.kind, ["point", "independent", "mcmc"])
        if (self.points is None) == (self.sites is None):
            raise ValueError("An Estimate needs either points or sites.")


def draws_to_keep(asked: int | None, size: int, fewest: int = 100) -> int:
    draws = asked or int(np.clip(_STORED_NUMBERS // size, fewest, 1000))
    require_memory(20 * draws * size, f"{draws:,} draws of {size:,} parameters", "Use a smaller model.")
    return draws


class Method(ABC):
    """Subclass this and write `run`; prediction, diagnostics and storage then work on what it returns."""

    @abstractmethod
    def run(self, problem: Problem) -> Estimate:
        """Return draws shaped (chain, draw, ...). Runs seeded, with an empty Pyro parameter store."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"
