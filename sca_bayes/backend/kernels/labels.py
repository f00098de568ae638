"""From log odds to the log likelihood of the labels, and back to its gradient in them."""

from typing import Any

import numpy as np

from sca_bayes.backend.kernels import gate
from sca_bayes.backend.kernels.packing import RUN
from sca_bayes.backend.recorder.tape import played
from sca_bayes.lanes import LANES, clipped, exp, filled, if_less, inner, load, log, store, total


@inner
def of_links(labels: Any, run: int, n: int, odds: Any) -> float:
    """Σ log σ(±x) for x = plain + offset - log rate. Turns the odds into their gradients."""
    found, at = filled(odds, 0), run * 3 * RUN
    for p in range(0, n, LANES):
        weight, sign = load(labels, at + p), 2 * load(labels, at + RUN + p) - 1
        x = sign * (load(odds, p) + load(odds, RUN + p) - load(labels, at + 2 * RUN + p))
        small = exp(clipped(if_less(x, 0, x, 0 - x), -1.4 * gate.far(odds), 0))
        found = found + weight * (if_less(x, 0, x, 0) - log(1 + small) + 0 * x)
        gradient = weight * sign * if_less(x, 0, 1, small) / (1 + small)
        store(odds, p, gradient), store(odds, RUN + p, gradient)
    return np.float64(total(found))


@inner
def _played(job: Any, memory: Any, run: int) -> float:
    for line in range(2):
        for p in range(RUN):
            memory[np.uint64(job.tape.arguments[line, 0] + p)] = job.labels[run, line, p]
    played(job.tape, memory, 0, job.tape.results[3, 2])
    return memory[job.tape.results[0, 0]]


@inner
def of_recorded(job: Any, memory: Any, run: int, odds: Any, own: Any, by_own: Any) -> float:
    """For one run of pairs. Turns the odds into their gradients."""
    arguments, results = job.tape.arguments, job.tape.results
    for line in range(2):
        for p in range(RUN):
            memory[np.uint64(arguments[2 + line, 0] + p)] = odds[line, p]
    for j in range(own.shape[1]):
        memory[arguments[4, 0] + j] = own[0, j]
    value = _played(job, memory, run)
    for line in range(2):
        for p in range(RUN):
            odds[line, p] = memory[np.uint64(results[1 + line, 0] + p)]
    for j in range(own.shape[1]):
        by_own[0, j] += memory[results[3, 0] + j]
    return value


@inner
def of_judgements(
    job: Any, repeats: Any, memory: Any, odds: Any, by_odds: Any, own: Any, by_own: Any
) -> float:
    """For all the runs, from the (2, asked) odds and each rater's own parameters. Adds to their gradients."""
    arguments, results, places, levels = job.tape.arguments, job.tape.results, repeats.places, repeats.levels
    value = 0.0
    for run in range(len(places)):
        for line in range(2):
            for w in range(places.shape[1]):
                for p in range(RUN):
                    memory[np.uint64(arguments[2 + line, 0] + w * RUN + p)] = odds[line, places[run, w, p]]
        for j in range(own.shape[1]):
            for p in range(RUN):
                memory[np.uint64(arguments[4, 0] + j * RUN + p)] = own[levels[run, p], j]
        value += _played(job, memory, run)
        for line in range(2):
            for w in range(places.shape[1]):
                for p in range(RUN):
                    by_odds[line, places[run, w, p]] += memory[np.uint64(results[1 + line, 0] + w * RUN + p)]
        for j in range(own.shape[1]):
            for p in range(RUN):
                by_own[levels[run, p], j] += memory[np.uint64(results[3, 0] + j * RUN + p)]
    return value
