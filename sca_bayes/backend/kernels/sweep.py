"""One pass over the rows. A run goes from the parameters to its labels and back while it is in the cache."""

import math
from typing import Any, NamedTuple

import numpy as np

from sca_bayes.backend.kernels import decay, distances, gate, labels, offsets
from sca_bayes.backend.kernels.packing import RUN, Packed, Parts, parts_of
from sca_bayes.backend.recorder.tape import Tape, memory_of
from sca_bayes.data.encode.missing import POOL_SHIFTED
from sca_bayes.lanes import helper, inner, kernel, padded, transposed

ANSWER, LINKS, RECORDED, GIVEN = range(4)


class Job(NamedTuple):
    """What a sweep does at the log odds. An array that is not wanted has no columns.

    ANSWER writes the `odds`, and adds to the `reasons`. It adds the given `distances` to the pairs' own, and
    replaces them by those that the gate sees under the first imputation. The others return a value, and go
    back to its gradient: LINKS is the log likelihood of links; RECORDED that of the `tape`; and GIVEN is 0,
    with the gradients that `odds` and `distances` hold.
    """

    kind: int
    odds: np.ndarray  # (2, P): plain and offset
    distances: np.ndarray  # (K, P)
    reasons: np.ndarray  # (K + 1, P)
    labels: np.ndarray  # (runs, 3, RUN): 1, or 0 for padding; the label; and the log of the non-link rate
    tape: Tape  # of the first two of those, plain, offset and own parameters: a sum, and its gradients


class Repeats(NamedTuple):
    """How judgements are made of distinct pairs, each of whose imputations counts as a pair."""

    asked: Packed  # each pair once for each rater who had it
    slots: np.ndarray  # for each of those, its place among the distinct pairs, or its first imputation's
    places: np.ndarray  # (runs, W, RUN) places among the `asked`, for the judgements of the job's `labels`
    levels: np.ndarray  # (runs, RUN)


class Plan(NamedTuple):
    rows: Packed  # with `repeats`, the distinct pairs
    job: Job
    repeats: Repeats | None = None


@inner
def _over_runs(rows: Packed, theta: Parts, job: Job, at_hand: Any, table: Any) -> float:
    """A `table` has distances to look up, a place for the gradient in them, and each pair's slot in both."""
    items, effects, (by_item, by_effect, by_gate, by_coefficient, by_own, by_decay), work = at_hand
    pairs, gaps, d, t, slopes, chances, pooled, odds, memory = work
    count, value, number, has_distances = len(theta.bias), 0.0, 0, job.distances.shape[1] > 0
    plain, offset = odds[0], odds[1]
    for run in range(len(rows.runs)):
        size, copies, group = rows.runs[run, 0], rows.runs[run, 1], rows.runs[run, 2]
        n, index = padded(size), rows.order[run, :size]
        offsets.forward(rows, theta, effects, run, n, offset)
        for s in range(copies - 1, -1, -1):
            own, by_component = pairs[s], t[s]
            if table is not None:
                for p in range(n):
                    own[0, p] = table[2][rows.order[run, p]] + s
                for k in range(count):
                    for p in range(n):
                        by_component[k, p] = table[0][k, own[0, p]]
                gate.forward(theta, group, n, by_component, chances[s])
                continue
            for end in range(2):
                for p in range(n):
                    own[end, p] = rows.pairs[run, end, p]
                for p in range(n if s else 0):
                    own[end, p] += s * rows.is_imputed[own[end, p]]
            distances.forward(rows, items, number + s, own, n, gaps[s], d)
            transposed(d, by_component, n, d.shape[1])
            for k in range(count if has_distances and job.kind == ANSWER else 0):
                for p in range(size):
                    by_component[k, p] += job.distances[k, index[p]]
            if len(theta.decay):
                decay.forward(theta, n, by_component, slopes[s])
            for k in range(count if has_distances and job.kind == ANSWER and s == 0 else 0):
                for p in range(size):
                    job.distances[k, index[p]] = by_component[k, p]
            gate.forward(theta, group, n, by_component, chances[s])
        gate.pool(chances, copies, n, offset, rows.pooling, pooled, plain)
        number += copies

        if job.kind == ANSWER:
            for p in range(size):
                job.odds[0, index[p]], job.odds[1, index[p]] = plain[p], offset[p]
            for s in range(copies if job.reasons.shape[1] else 0):
                gate.add_reasons(theta, group, t[s], chances[s], pooled, copies, index, job.reasons)
            continue
        if job.kind == LINKS:
            value += labels.of_links(job.labels, run, n, odds)
        elif job.kind == RECORDED:
            for p in range(n, RUN):
                plain[p] = offset[p] = 0
            value += labels.of_recorded(job, memory, run, odds, theta.observation, by_own)
        else:
            for p in range(n):
                plain[p], offset[p] = (
                    (job.odds[0, index[p]], job.odds[1, index[p]]) if p < size else (0.0, 0.0)
                )
        if not gate.is_accurate(pooled, plain, n):
            return math.inf

        for s in range(copies):
            by_component = t[s]
            gate.backward(
                theta, group, n, by_component, chances[s], pooled, copies, rows.pooling, plain, by_gate
            )
            for p in range(n if copies > 1 and rows.pooling == POOL_SHIFTED else 0):
                offset[p] += chances[s, gate.LINK + p] - plain[p] / copies
            if table is not None:
                for k in range(count):
                    for p in range(size):
                        table[1][k, pairs[s, 0, p]] += by_component[k, p]
                continue
            for k in range(count if has_distances and s == 0 else 0):
                for p in range(size):
                    by_component[k, p] += job.distances[k, index[p]]
            if len(theta.decay):
                by_decay[0] += decay.backward(theta, n, by_component, slopes[s])
            transposed(by_component, d, d.shape[1], n)
            distances.backward(rows, items, number - copies + s, pairs[s], n, gaps[s], d, by_item)
        offsets.backward(rows, run, n, offset, by_coefficient, by_effect)
    return value


@helper
def _by_stages(rows: Packed, theta: Parts, job: Job, at_hand: Any, repeats: Repeats) -> float:
    """Distances for the distinct pairs, odds for each rater who had them, the labels, and then back."""
    dtype, by_own, memory = job.odds.dtype, at_hand[2][4], at_hand[3][-1]
    of_pairs = np.zeros((2, len(theta.bias), rows.runs[:, 0].sum()), dtype)  # each with its gradient
    unused, odds = np.zeros((2, 2, of_pairs.shape[2]), dtype), np.zeros((2, 2, len(repeats.slots)), dtype)
    table, rest = (of_pairs[0], of_pairs[1], repeats.slots), (job.reasons, job.labels, job.tape)
    _over_runs(rows, theta, Job(ANSWER, unused[0], of_pairs[0], *rest), at_hand, None)
    _over_runs(repeats.asked, theta, Job(ANSWER, odds[0], job.distances, *rest), at_hand, table)
    value = labels.of_judgements(job, repeats, memory, odds[0], odds[1], theta.observation, by_own)
    value += _over_runs(repeats.asked, theta, Job(GIVEN, odds[1], job.distances, *rest), at_hand, table)
    return value + _over_runs(rows, theta, Job(GIVEN, unused[1], of_pairs[1], *rest), at_hand, None)


@kernel
def sweep(
    shapes: Any, flat: Any, latents: Any, rows: Packed, job: Job, repeats: Repeats | None
) -> tuple[float, Any, Any]:
    """The value, or +∞ if out of range; and its gradients in the flat parameters and the latents."""
    theta, dtype, goes_back = parts_of(flat, shapes), flat.dtype, job.kind != ANSWER
    items, effects = distances.by_item(rows, theta, latents), offsets.by_item(rows, theta, latents)
    count, width, copies = len(theta.bias), padded(len(theta.bias)), 1
    runs = rows.runs if repeats is None else repeats.asked.runs
    for run in range(len(runs)):
        copies = max(copies, runs[run, 1])
    work = (
        np.zeros((copies, 2, RUN), np.uint32),
        np.zeros((copies, RUN * len(items.v) * (len(rows.products.starts) == 0)), dtype),
        np.zeros((RUN, width), dtype),
        np.zeros((copies, width, RUN), dtype),
        np.zeros((copies, 2, width * RUN * len(theta.decay)), dtype),
        np.zeros((copies, 3 * RUN), dtype),
        np.zeros(2 * RUN, dtype),
        np.zeros((2, RUN), dtype),
        memory_of(job.tape),
    )
    by_item = distances.ByItem(
        np.zeros((len(items.places) * goes_back, *items.places.shape[1:]), dtype),
        np.zeros(items.v.shape, dtype),
        np.zeros((len(items.ends) * goes_back, 2, width), dtype),
        np.zeros(items.pull.shape, dtype),
    )
    by_effect, by_gate = np.zeros(effects.shape, dtype), np.zeros((len(theta.leak), 2 * count + 1))
    by_coefficient, by_own = np.zeros(theta.coefficients.shape), np.zeros(theta.observation.shape)
    by_decay = np.zeros(len(theta.decay))
    at_hand = items, effects, (by_item, by_effect, by_gate, by_coefficient, by_own, by_decay), work
    if repeats is None:
        value = _over_runs(rows, theta, job, at_hand, None)
    else:
        value = _by_stages(rows, theta, job, at_hand, repeats)

    by_flat, by_latent = (
        np.zeros(len(flat) * goes_back, dtype),
        np.zeros((len(latents) * goes_back, latents.shape[1]), dtype),
    )
    if goes_back:
        by_theta = parts_of(by_flat, shapes)
        distances.add_gradient(rows, theta, latents, items, by_item, by_theta, by_latent)
        offsets.add_gradient(rows, theta, latents, by_effect, by_theta, by_latent)
        for group in range(len(by_gate)):
            by_theta.leak[group] = by_gate[group, 2 * count]
            for k in range(count):
                by_theta.bias[k] += by_gate[group, k]
                by_theta.strength[group, k] = by_gate[group, count + k]
        for group in range(len(by_coefficient)):
            for j in range(by_coefficient.shape[1]):
                by_theta.coefficients[group, j] = by_coefficient[group, j]
        for group in range(len(by_own)):
            for j in range(by_own.shape[1]):
                by_theta.observation[group, j] = by_own[group, j]
        for j in range(len(by_decay)):
            by_theta.decay[j] = by_decay[j]
    return value, by_flat, by_latent
