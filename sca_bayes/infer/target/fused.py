"""The whole log posterior in one kernel, which needs no Python and so leaves threads free to run together."""

import math
from typing import Any, NamedTuple

import numpy as np

from sca_bayes.backend.kernels.packing import shapes_of
from sca_bayes.backend.kernels.sweep import Plan, sweep
from sca_bayes.backend.recorder.tape import Tape, played
from sca_bayes.infer.target.density import Density
from sca_bayes.lanes import helper


class Fused(NamedTuple):
    prior: Tape
    loc: np.ndarray  # (size,) of the coordinates whose prior is a fixed normal; the others have no precision
    precision: np.ndarray
    constant: float
    latents: np.ndarray  # (n_items, width) places in a point
    shapes: np.ndarray
    plan: Plan


def is_fusable(density: Density) -> bool:
    """Whether no part of the density needs torch."""
    recording = density.prior.recording
    return (
        recording.recorded and not recording.calls and density.likelihood.plan(density.prior.like) is not None
    )


def fused(density: Density) -> Fused:
    prior, likelihood, n_latents = density.prior, density.likelihood, density.size - density.n_shared
    tape, plan = prior.recording.tape, likelihood.plan(prior.like)
    assert tape is not None and plan is not None
    return Fused(
        tape,
        np.append(prior.loc, np.zeros(n_latents)),
        np.append(prior.precision, np.ones(n_latents)),
        float(prior.constant) - n_latents * math.log(2 * math.pi) / 2,
        density.split(np.arange(density.size))[1].astype(np.uint32),
        shapes_of(prior.like),
        plan,
    )


@helper
def evaluate(target: Fused, memory: Any, z: Any, gradient: Any) -> float:
    """The value, or +∞ beyond the kernels' range. It writes the gradient. `memory` is the prior's tape's."""
    tape, places, dtype = target.prior, target.latents, target.plan.job.odds.dtype
    given, found = tape.arguments, tape.results
    shared, by_flat = memory[given[0, 0] :][: given[0, 1]], memory[given[1, 0] :][: given[1, 1]]
    for j in range(len(shared)):
        shared[j] = z[j]
    played(tape, memory, 0, found[0, 2])
    latents = np.empty(places.shape, dtype)
    for item in range(len(places)):
        for j in range(places.shape[1]):
            latents[item, j] = z[places[item, j]]
    flat = memory[found[0, 0] :][: found[0, 1]].astype(dtype)
    rows, job, repeats = target.plan
    log_likelihood, by_parameter, by_latent = sweep(target.shapes, flat, latents, rows, job, repeats)

    for j in range(len(by_flat)):
        by_flat[j] = by_parameter[j]
    played(tape, memory, found[0, 2], found[2, 2])
    log_prior, by_shared, loc, precision = (
        target.constant + memory[found[1, 0]],
        memory[found[2, 0] :],
        target.loc,
        target.precision,
    )
    for j in range(len(z)):
        gradient[j] = (loc[j] - z[j]) * precision[j]
        log_prior += gradient[j] * (z[j] - loc[j]) / 2
    for j in range(len(shared)):
        gradient[j] += by_shared[j]
    for item in range(len(places)):
        for j in range(places.shape[1]):
            gradient[places[item, j]] += by_latent[item, j]
    return log_prior + log_likelihood
