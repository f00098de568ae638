"""Expectation maximisation, with the EM guide as its E-step. The M-step's gradient is written out."""

from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.linalg import orth
from scipy.special import expit, xlogy

from sca_bayes.backend import reference
from sca_bayes.backend.likelihood import DataFit, Likelihood, differentiate, summed
from sca_bayes.backend.log_odds import log_odds
from sca_bayes.backend.params import Arrays, Tensors, on_device
from sca_bayes.chance import IMPOSSIBLE
from sca_bayes.infer.method import Estimate
from sca_bayes.infer.modes.enumerated import enumerated_bound
from sca_bayes.infer.modes.map import ModeFinder, climb, has_levelled_off, step_scales
from sca_bayes.infer.problem import Problem
from sca_bayes.infer.target.density import Density
from sca_bayes.model.discrete import Chain
from sca_bayes.model.program import causes, odds_factor

_M_STEP_ITERATIONS = 10  # with only a few, spare components fade too slowly and EM stops on a plateau
_MOVES, _SEARCH_ITERATIONS = 8, 8  # latest moves to mix, and L-BFGS steps to find the mix
_STALL = 25  # tolerances that a direct climb may still gain from where EM stops
_FAR = 60.0  # beyond this, e^-x is nothing, and soon subnormal
_NEGLIGIBLE = 1e-18  # the square of a smaller gradient would be subnormal in float32, which is very slow


@dataclass(frozen=True)
class EM(ModeFinder):
    """Generalised EM: the exact posterior of `s`, then steps that fit each component to its soft labels.

    Its objective is `MAP`'s, log p(links, parameters), and never falls. The two may end at different modes.

    Args:
        max_iterations: where to give up.
        tolerance: stop once the objective's relative rise per iteration is below this.
        restarts: independent starts to choose the best of.
        enumerate_latents: run `em_guide`'s sample statements under `TraceEnum_ELBO`, where the default
            takes their expectation in closed form. The steps are the same, and slower.
    """

    tolerance: float = 2e-4  # looser than MAP's, since an iteration here costs many gradients

    def run(self, problem: Problem) -> Estimate:
        """Returns a (1, 1, ...) point."""
        density, start = problem.density, problem.search(self.restarts)
        e_step = enumerated_bound if self.enumerate_latents else expected_log_likelihood
        z = previous = density.join(*start.mean)
        scales, history = step_scales(density, start), [density(z)[0]]
        moves = deque[np.ndarray](maxlen=_MOVES)
        # With few pairs EM pauses while a spare component fades, and waiting that out is cheap.
        window = int(np.clip(50_000 // len(density.likelihood), 3, 10))
        converged = False
        with problem.bar("EM") as bar:
            while len(history) <= self.max_iterations and not converged:
                bound = partial(density, fit=e_step(density.likelihood, density.parameters(z)))
                update = climb(bound, z, scales, _M_STEP_ITERATIONS)
                moves.extend([update - z, z - previous])
                z, previous = _along(density, update, np.array(moves), scales), z
                value = density(z)[0]
                history.append(value)
                bar.update()
                if has_levelled_off(history, self.tolerance, window):
                    # A level objective may be a stall, which gradients that ignore the bound would show.
                    gain = density(climb(density, z, scales, _M_STEP_ITERATIONS))[0] - value
                    converged = gain <= _STALL * self.tolerance * abs(value)
                    if history[-1] <= history[-1 - window]:
                        break
        return Estimate(kind="point", points=z[None, None], history=history, converged=converged)


def _along(density: Density, z: np.ndarray, moves: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Plain EM crawls where much is latent, so add the best mix of its latest moves (He and Liu, 2012)."""
    basis = scales[:, None] * orth((moves / np.where(scales, scales, 1)).T, rcond=1e-6)

    def objective(mix: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = density(z + basis @ mix)
        return value, gradient @ basis

    ones = np.ones(basis.shape[1])
    return z + basis @ climb(objective, 0 * ones, ones, _SEARCH_ITERATIONS) if len(ones) else z


def expected_log_likelihood(likelihood: Likelihood, frozen: Arrays) -> DataFit:
    """The guide's ELBO with its posterior held at `frozen`, less its entropy: Σ count × log chance."""
    if not likelihood.observation.is_binary:  # the label does not depend on `s`, so nothing is latent
        return likelihood.value_and_grad
    layout, fits = likelihood.rows.layout, []
    for half in layout.halves:
        part = likelihood if len(layout.halves) == 1 else likelihood.take(half.index)
        places = np.searchsorted(layout.touched, part.rows.touched)
        make = _of_complete if len(half.left) == 1 else _of_incomplete
        fits.append((make(part, frozen.for_items(places)), places))
    return fits[0][0] if len(fits) == 1 else partial(summed, fits)


def _counts(labels: np.ndarray, *gate: Any) -> list[torch.Tensor]:
    """Of the six outcomes in the `gate`'s chances; then of the imputations."""
    chain, logs = Chain.given(labels, *gate), (log for chance in gate[:3] for log in chance)
    found = [torch.where((log > IMPOSSIBLE / 2) & (n > 1e-20), n, 0) for n, log in zip(chain.counts(), logs)]
    return [*found, chain.imputation.softmax(0)]


def _of_incomplete(likelihood: Likelihood, frozen: Arrays) -> DataFit:
    """Pairs with a blank have their imputation latent too. They are left to autograd."""
    rows = likelihood.rows
    counts = _counts(rows.labels, *causes(on_device(frozen, "cpu"), rows))

    def objective(params: Tensors) -> torch.Tensor:
        *gate, weights = causes(params, rows)
        parts = [n * log for n, log in zip(counts, [*(log for chance in gate for log in chance), weights])]
        plain = reference.through_gate(gate[0], gate[1], gate[2], weights)[0]
        offset = reference.offsets(params, rows)
        parts.append(odds_factor(plain, torch.tensor(rows.labels), offset, rows.rates))
        return torch.stack([part.sum(dtype=torch.float64) for part in parts]).sum()

    return partial(differentiate, objective, device="cpu")


def _of_complete(likelihood: Likelihood, frozen: Arrays) -> DataFit:
    params, rows, counts = on_device(frozen, "cpu"), likelihood.rows, []
    distances = log_odds(frozen, rows, "distances").distances
    for block in rows.layout.blocks:
        gate = reference.causes(params, block, torch.from_numpy(distances[:, None, block.places]))
        own = [n.numpy() for n in _counts(rows.labels[block.index], *gate, 0.0)]
        counts.append([*map(np.ascontiguousarray, own[:2]), *(n.sum(axis=(-2, -1)) for n in own[2:6])])
    return partial(_weighted_log_chances, likelihood, counts)


def _weighted_log_chances(likelihood: Likelihood, counts: list[Any], params: Arrays) -> tuple[float, Arrays]:
    """Σ count × log chance, plus what the offsets and rates add: log P(y) - log P₀(y)."""
    rows = likelihood.rows
    odds, by_bias, total = log_odds(params, rows, "distances"), 0, 0.0
    shifted, by_offset = _of_links(rows.labels, odds.plain + odds.offset - likelihood.log_rates)
    plain, by_plain = _of_links(rows.labels, odds.plain.astype(np.float64))
    for block, (alike, unlike, *_) in zip(rows.layout.blocks, counts):
        d = np.maximum(odds.distances[:, None, block.places], 1e-30)
        value, odds.distances[:, None, block.places], own = _similarities(d, params.bias, alike, unlike)
        total, by_bias = total + value, by_bias + own
    if (gradient := odds.pull_back(by_offset - by_plain, by_offset, odds.distances)) is None:
        return np.nan, params  # offsets of some tens of nats, which only a wild step has
    gradient.bias[:] += by_bias
    total += shifted - plain
    for block, (*_, fire, hold, leak, no_leak) in zip(rows.layout.blocks, counts):
        group = slice(block.group[0], block.group[0] + 1)
        total += _coins(params.strength[group], fire, hold, gradient.strength[group])
        total += _coins(params.leak[group], leak, no_leak, gradient.leak[group])
    return float(total), gradient


def _of_links(labels: np.ndarray, log_odds: np.ndarray) -> tuple[float, np.ndarray]:
    """The log likelihood, and its gradient in the log odds."""
    sign = 2.0 * labels - 1
    agreement, small = sign * log_odds, np.exp(-np.abs(log_odds))
    return (np.minimum(agreement, 0) - np.log(1 + small)).sum(), sign * np.where(agreement < 0, 1, small) / (
        1 + small
    )


def _similarities(d: np.ndarray, bias: np.ndarray, alike: np.ndarray, unlike: np.ndarray) -> tuple[Any, ...]:
    """The value, and its gradients in the (K, S, P) distances and in the bias. With g = d - b:

    log p = log σ(-g) - log σ(b)            log(1 - p) = log σ(g) + log(1 - e^-d)
    """
    gap = d - bias[:, None, None]
    small = np.exp(-np.minimum(np.abs(gap), _FAR))
    above, both, n_alike = np.maximum(gap, 0), alike + unlike, alike.sum(axis=(1, 2), dtype=np.float64)
    apart = -np.expm1(-np.minimum(d, _FAR))
    terms = unlike * (np.log(apart) + (gap - above)) - alike * above - both * np.log1p(small)
    value = terms.sum(dtype=np.float64) + n_alike @ np.logaddexp(0, -bias)
    by_gap = unlike - both * (np.where(gap > 0, 1, small) / (1 + small))
    by_distance = by_gap + unlike * (1 / apart - 1)
    by_bias = -by_gap.sum(axis=(1, 2), dtype=np.float64) - n_alike * expit(-bias)
    return value, by_distance * (np.abs(by_distance) > _NEGLIGIBLE), by_bias


def _coins(chance: np.ndarray, yes: np.ndarray, no: np.ndarray, gradient: np.ndarray) -> float:
    """yes × log w + no × log(1 - w). It adds to the `gradient` in w."""
    w, yes, no = chance.astype(np.float64), yes.reshape(chance.shape), no.reshape(chance.shape)
    gradient += yes / np.where(yes, w, 1) - no / np.where(no, 1 - w, 1)
    return (xlogy(yes, w) + xlogy(no, 1 - w)).sum()
