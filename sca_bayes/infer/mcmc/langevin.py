"""Markov chains that run in rounds, until one that was planned as the last passes the checks."""

import math
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from sca_bayes.data.training import working_dtype
from sca_bayes.errors import require_count, require_number
from sca_bayes.infer.mcmc.chains import Chains, Kept
from sca_bayes.infer.mcmc.convergence import shortfall
from sca_bayes.infer.mcmc.trajectories import trajectories_for
from sca_bayes.infer.mcmc.traps import trapped
from sca_bayes.infer.mcmc.whitening import Whitening, shared_by_components
from sca_bayes.infer.method import Estimate, Method, draws_to_keep
from sca_bayes.infer.problem import Problem
from sca_bayes.infer.target.cost import seconds_per_gradient
from sca_bayes.infer.target.density import Density

FEWEST_STEPS, _MOST_STEPS = 6000, 2_000_000  # of a default limit; chains have seldom passed in fewer
_GPU_PAIRS = 250_000  # beyond this, 16 chains' working arrays could fill a card
_SECONDS = 150.0  # of one core, for a chain: ten minutes for four
_FEWEST_DRAWS = 600  # with fewer, even independent draws would now and then fail on a tail's ESS
_STEPS_PER_RETRY, _MOST_RETRIES = 3000, 8  # of a poor start; so searches stay a small part of the work
_STAGES = (0.04, 0.06, 0.1)  # of the first round; the coordinates are renewed after each
_WARMUP = 0.2  # of the chains, which is never kept
_MOST_TUNING = 1000  # steps at the start of a round, for its step size
_GROWTH = (1.5, 4.0)  # of the chains in a round; so over 40% of the draws come after the decision to stop
_MARGIN = 1.4  # on the length that seems needed, since short chains flatter
_HOPELESS = 2.0  # limits; chains that seem to need more give up
_CURVED_AT = 4  # the most chains whose curvature is averaged
_STEPS_PER_COEFFICIENT = 50  # that make one such chain's curvature a small part of the work


@dataclass(frozen=True)
class Langevin(Method):
    """Posterior draws, shaped (chains, draws, ...), from Langevin dynamics with a Metropolis test.

    Each chain has a start of its own. They run in rounds, which add at least half to their length if the
    limit allows. After a round, the checks of `Result.diagnose` say whether the next may be the last. It is,
    if they pass.

    Args:
        chains: how many. None is 4, or 16 on a GPU with up to 250,000 pairs. One cannot show a missed mode.
        draws: kept per chain. None keeps 1,000 in all, or as few as 600 for a wide model.
        min_steps: gradients per chain before the first check. A chain's first fifth is never kept.
        max_steps: where to give up. None allows what takes four chains about ten minutes of one core, and
            gives up early on chains that could not pass by then.
        energy_error: the mean error in energy that a trajectory should make. Less means shorter steps and
            fewer rejections, which helps with divergences. The draws have no bias at any value.
    """

    chains: int | None = None
    draws: int | None = None
    min_steps: int = 1500
    max_steps: int | None = None
    energy_error: float = 0.1

    def __post_init__(self) -> None:
        for name, minimum in {"chains": 1, "draws": 2, "min_steps": 1, "max_steps": 1}.items():
            if getattr(self, name) is not None or name == "min_steps":
                require_count(name, getattr(self, name), minimum)
        require_number("energy_error", self.energy_error)

    def run(self, problem: Problem) -> Estimate:
        """Returns (chains, draws, ...) draws, with the sampler's statistics."""
        density = problem.density
        count = self.chains or (
            16 if density.likelihood.device != "cpu" and len(density.likelihood) <= _GPU_PAIRS else 4
        )
        draws = max(draws_to_keep(self.draws and self.draws * count, density.size, _FEWEST_DRAWS) // count, 2)
        limit = self.max_steps or max(
            min(affordable_steps(density), _MOST_STEPS), FEWEST_STEPS, self.min_steps
        )
        starts = problem.starts(count, min(limit // _STEPS_PER_RETRY, _MOST_RETRIES))
        mean, sd = (np.array([density.join(*getattr(q, part)) for q in starts]) for part in ("mean", "sd"))
        first = mean + sd * np.random.default_rng(problem.seed).standard_normal(sd.shape)
        frame = Whitening.diagonal(shared_by_components(density, np.mean(sd**-2, axis=0) ** -0.5))

        end = self._first_end(limit)
        with problem.bar(f"{count} Langevin chains", end) as bar:
            trajectories, positions = trajectories_for(density, count), density.latent_places("coordinates")
            chains = Chains(trajectories, first, frame, problem.seed, bar.update, positions)
            for part in _STAGES:
                chains.tune(int(part * end), self.energy_error, apart=True)
                _renew(chains, density, end if part == _STAGES[-1] else 0)
            found = self._in_rounds(problem, chains, bar, draws, limit)
        density.gradients += count * chains.steps
        return found

    def _in_rounds(self, problem: Problem, chains: Chains, bar: tqdm, draws: int, limit: int) -> Estimate:
        end, kept, is_last = self._first_end(limit), None, False
        while True:
            _announce(bar, end, is_last or end == limit, limit)
            kept = self._run_to(end, chains, kept, draws)
            found = _estimate(kept, chains)
            if end == limit:
                return found
            needed = shortfall(watched := problem.watched(found))
            may_move = end > self.min_steps and draws >= 4  # at first, some are only late
            if may_move and (is_trapped := trapped(kept["lp"], kept["entropy"], chains.origins)).any():
                chains.move(is_trapped)
                needed, kept = shortfall(watched[~is_trapped]), None
            elif (needed <= 1 and is_last) or self._gives_up(end, needed * end, limit):
                return found
            wanted = end * np.clip(_MARGIN * needed, *_GROWTH)
            if wanted * (1 if needed <= 1 else _GROWTH[0]) > limit:  # failing chains need room for two rounds
                wanted = limit
            end, is_last = math.ceil(wanted), needed * end <= wanted
            _renew(chains, problem.density, end)

    def _gives_up(self, steps: int, needed: float, limit: int) -> bool:
        return self.max_steps is None and steps > FEWEST_STEPS and needed > _HOPELESS * limit

    def _first_end(self, limit: int) -> int:
        return self.min_steps if 2 * self.min_steps <= limit else limit

    def _run_to(self, end: int, chains: Chains, earlier: Kept | None, draws: int) -> Kept:
        """Draws spread evenly over the chains after their warm-up, so some of them are `earlier` ones."""
        start, first = chains.steps, _WARMUP * end
        chains.tune(max(int(first) - chains.steps, min((end - start) // 10, _MOST_TUNING)), self.energy_error)
        n_old = 0 if earlier is None else int(draws * max(start - first, 0) / (end - first))
        new = chains.sample(end - chains.steps, draws - n_old, working_dtype())
        if earlier is None or not n_old:
            return new
        chosen = np.linspace(
            np.searchsorted(earlier["step"][0], first).clip(max=draws - 1), draws - 1, n_old
        ).astype(int)
        return {name: np.concatenate([earlier[name][:, chosen], new[name]], axis=1) for name in new}


def _estimate(kept: Kept, chains: Chains) -> Estimate:
    stats = {name: values for name, values in kept.items() if name not in ("points", "step", "entropy")}
    n_chains, n_starts = len(chains.origins), len(set(chains.origins))
    moved = (
        f"{n_chains - n_starts} of {n_chains} chains stuck in far less probable modes, and went on from "
        f"the others' places. So the chains' agreement rests on {n_starts} starts."
    )
    return Estimate(
        kind="mcmc",
        points=kept["points"],
        sample_stats=stats,
        history=stats["lp"].mean(axis=0),
        steps=chains.steps,
        cautions=[moved] * (n_starts < n_chains),
    )


def affordable_steps(density: Density) -> int:
    """For each chain. It comes from the problem's size, since a limit by the clock would not repeat."""
    return int(_SECONDS / seconds_per_gradient(density))


def _renew(chains: Chains, density: Density, steps: int) -> None:
    """For chains that will run to so many steps; with 0, it only rescales the coordinates."""
    sd = shared_by_components(density, chains.scales())
    count = min(-(-steps // (_STEPS_PER_COEFFICIENT * (len(density.places("linear")) + 1))), _CURVED_AT)
    chains.set_frame(Whitening.at(density, chains.points[:count], sd) if count else Whitening.diagonal(sd))


def _announce(bar: tqdm, end: int, is_last: bool, limit: int) -> None:
    """The bar's own estimate is for this round, so add the longest that the fit can take."""
    if not bar.disable:
        longest = tqdm.format_interval(bar.format_dict["elapsed"] * limit / max(bar.n, 1))
        bar.total = end
        stage = "the last round if it passes" if is_last else "more rounds follow"
        bar.set_postfix_str(f"{stage}; gives up after about {longest}")
