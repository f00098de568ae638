"""Distances between pairs, and their gradient. Working arrays end in the K components, padded to whole lanes.

d = (Δ - t)ᵀM(Δ - t) + the squared gap in positions, with Δ the target minus the source. Its parts are:

    places    the squared gap between projected features, and between positions
    v         the diagonal times Δ², or for sparse features times -2ab
    ends      a number for the source and one for the target: a² and b² for sparse features; and for a
              shift, which adds (2Mt)ᵀ(source - target) + tᵀMt
"""

from typing import Any, NamedTuple

import numpy as np

from sca_bayes.backend.kernels.packing import RUN, Packed, Parts
from sca_bayes.backend.kernels.products import add_dense_times, add_sparse_back, add_sparse_times, back, times
from sca_bayes.lanes import LANES, filled, helper, if_less, inner, load, padded, store


class ByItem(NamedTuple):
    """What the pairs read, for each row of the values; or the gradient in it."""

    places: Any  # (width / LANES, rows, R, LANES)
    v: Any  # (features, width), or empty
    ends: Any  # (rows, 2, width), or empty
    pull: Any  # (features, width): M t, or empty


@inner
def _add_times_metric(theta: Parts, x: Any, out: Any) -> None:
    """out[:, k] += M_k x[:, k]."""
    for k in range(len(theta.bias)):
        for j in range(theta.diagonal.shape[1]):
            out[j, k] += theta.diagonal[k, j] * x[j, k]
        for r in range(theta.factor.shape[2]):
            along = _along(theta.factor, k, r, x)
            for j in range(theta.factor.shape[1]):
                out[j, k] += theta.factor[k, j, r] * along


@inner
def _along(factor: Any, k: int, r: int, x: Any) -> float:
    found = 0.0
    for j in range(factor.shape[1]):
        found += factor[k, j, r] * x[j, k]
    return found


@helper
def _in_lanes(by_component: Any, width: int) -> Any:
    found = np.zeros((padded(by_component.shape[1]), width), by_component.dtype)
    for k in range(len(by_component)):
        for j in range(by_component.shape[1]):
            found[j, k] = by_component[k, j]
    return found


@helper
def by_item(rows: Packed, theta: Parts, latents: Any) -> ByItem:
    count, n_rows, dtype = len(theta.bias), len(rows.owners), theta.bias.dtype
    width, (_, n_coordinates, rank), extra = padded(count), theta.factor.shape, theta.position_scale.shape[1]
    factor = np.zeros((n_coordinates, padded(rank * count)), dtype)
    for k in range(count):
        for j in range(n_coordinates):
            for r in range(rank):
                factor[j, r * count + k] = theta.factor[k, j, r]
    projected, places = (
        times(rows.coordinates, factor),
        np.zeros((width // LANES, n_rows, rank + extra, LANES), dtype),
    )
    for row in range(n_rows):
        for r in range(rank):
            for k in range(count):
                places[k // LANES, row, r, k % LANES] = projected[row, np.uint64(r * count + k)]
        for r in range(extra):
            for k in range(count):
                standard = latents[rows.owners[row], np.uint64(r * count + k)]
                places[k // LANES, row, np.uint64(rank + r), k % LANES] = (
                    standard * theta.position_scale[k, r]
                )

    v, shift = _in_lanes(theta.diagonal, width), _in_lanes(theta.shift, width)
    has_squares, pull = len(rows.squares.starts) > 0, np.zeros(shift.shape, dtype)
    ends = np.zeros((n_rows * (has_squares or len(shift) > 0), 2, width), dtype)
    if has_squares:
        squares = times(rows.squares, v)
        for row in range(n_rows):
            for k in range(count):
                ends[row, 0, k] = ends[row, 1, k] = squares[row, k]
    if len(shift):
        _add_times_metric(theta, shift, pull)
        slope = times(rows.values, pull)
        for k in range(count):
            rest = 0.0
            for j in range(len(shift)):
                rest += pull[j, k] * shift[j, k]
            for row in range(n_rows):
                ends[row, 0, k] += 2 * slope[row, k] + rest
                ends[row, 1, k] -= 2 * slope[row, k]
    return ByItem(places, v, ends, pull)


@helper
def add_gradient(
    rows: Packed, theta: Parts, latents: Any, items: ByItem, sums: ByItem, by_theta: Parts, by_latent: Any
) -> None:
    """From the `sums` that `backward` has gathered, to the parameters."""
    count, n_rows, dtype = len(theta.bias), len(rows.owners), theta.bias.dtype
    width, (_, n_coordinates, rank), extra = padded(count), theta.factor.shape, theta.position_scale.shape[1]
    by_projected = np.zeros((n_rows, padded(rank * count)), dtype)
    for row in range(n_rows):
        for r in range(rank):
            for k in range(count):
                by_projected[row, np.uint64(r * count + k)] = sums.places[k // LANES, row, r, k % LANES]
        for r in range(extra):
            for k in range(count):
                owner, column, found = (
                    rows.owners[row],
                    np.uint64(r * count + k),
                    sums.places[k // LANES, row, np.uint64(rank + r), k % LANES],
                )
                by_latent[owner, column] += found * theta.position_scale[k, r]
                by_theta.position_scale[k, r] += found * latents[owner, column]
    by_factor = back(rows.coordinates, by_projected, n_coordinates)
    for k in range(count):
        for j in range(n_coordinates):
            for r in range(rank):
                by_theta.factor[k, j, r] += by_factor[j, r * count + k]

    by_end = np.zeros((len(sums.ends), width), dtype)
    if len(rows.squares.starts):
        for row in range(n_rows):
            for k in range(count):
                by_end[row, k] = sums.ends[row, 0, k] + sums.ends[row, 1, k]
        add_sparse_back(rows.squares, 0, n_rows, by_end, sums.v)
    if len(items.pull):
        shift, by_rest = _in_lanes(theta.shift, width), np.zeros(width, dtype)
        for row in range(n_rows):
            for k in range(count):
                by_end[row, k] = 2 * (sums.ends[row, 0, k] - sums.ends[row, 1, k])
                by_rest[k] += sums.ends[row, 0, k]
        by_pull = back(rows.values, by_end, len(shift))
        _through_pull(theta, shift, items.pull, by_rest, by_pull, sums.pull, by_theta)
    for k in range(count):
        for j in range(theta.diagonal.shape[1]):
            by_theta.diagonal[k, j] += sums.v[j, k]


@inner
def _through_pull(
    theta: Parts, shift: Any, pull: Any, by_rest: Any, by_pull: Any, by_shift: Any, by_theta: Parts
) -> None:
    """The gradient in M is the outer product of `by_pull` and the shift."""
    for k in range(len(theta.bias)):
        for j in range(len(shift)):
            by_pull[j, k] += by_rest[k] * shift[j, k]
    _add_times_metric(theta, by_pull, by_shift)
    for k in range(len(theta.bias)):
        for j in range(theta.shift.shape[1]):
            by_theta.shift[k, j] += by_shift[j, k] + by_rest[k] * pull[j, k]
        for j in range(theta.diagonal.shape[1]):
            by_theta.diagonal[k, j] += by_pull[j, k] * shift[j, k]
        for r in range(theta.factor.shape[2]):
            one, other = _along(theta.factor, k, r, shift), _along(theta.factor, k, r, by_pull)
            for j in range(theta.factor.shape[1]):
                by_theta.factor[k, j, r] += by_pull[j, k] * one + shift[j, k] * other


@inner
def forward(rows: Packed, items: ByItem, number: int, pairs: Any, n: int, gaps: Any, d: Any) -> None:
    """The (n, width) distances of (2, n) rows of the values. `number` counts runs, once an imputation."""
    places, ends, x = items.places, items.ends, rows.values.dense
    span, width, size, stride = places.shape[2] * LANES, d.shape[1], x.shape[1], len(items.v)
    for lane in range(0, width, LANES):
        own = places[lane // LANES]
        for p in range(n):
            left, right = pairs[0, p], pairs[1, p]
            found = filled(d, 0)
            if len(ends):
                found = load(ends, 2 * left * width + lane) + load(ends, (2 * right + 1) * width + lane)
            for j in range(0, span, LANES):
                gap = load(own, left * span + j) - load(own, right * span + j)
                found = found + gap * gap
            store(d, p * width + lane, found)
    if len(rows.products.starts):
        add_sparse_times(rows.products, number * RUN, n, items.v, d)
    elif stride:
        for start in range(0, size, LANES):
            j = min(start, size - LANES)  # the last lanes overlap those before
            for p in range(n):
                gap = load(x, pairs[0, p] * size + j) - load(x, pairs[1, p] * size + j)
                store(gaps, p * stride + j, gap * gap)
        add_dense_times(gaps, stride, 1, n, size, items.v, d)
    for at in range(0, n * width if len(ends) else 0, LANES):
        store(d, at, if_less(load(d, at), 0, 0, load(d, at)))


@inner
def backward(
    rows: Packed, items: ByItem, number: int, pairs: Any, n: int, gaps: Any, by_d: Any, sums: ByItem
) -> None:
    span, width, by_end = items.places.shape[2] * LANES, by_d.shape[1], sums.ends
    for lane in range(0, width, LANES):
        places, by_place = items.places[lane // LANES], sums.places[lane // LANES]
        for p in range(n):
            left, right, gradient = pairs[0, p], pairs[1, p], load(by_d, p * width + lane)
            if len(by_end):
                a, b = 2 * left * width + lane, (2 * right + 1) * width + lane
                store(by_end, a, load(by_end, a) + gradient)
                store(by_end, b, load(by_end, b) + gradient)
            gradient = gradient + gradient
            for j in range(0, span, LANES):
                a, b = left * span + j, right * span + j
                push = gradient * (load(places, a) - load(places, b))
                store(by_place, a, load(by_place, a) + push)
                store(by_place, b, load(by_place, b) - push)
    if len(rows.products.starts):
        add_sparse_back(rows.products, number * RUN, n, by_d, sums.v)
    elif len(sums.v):
        add_dense_times(gaps, 1, len(sums.v), len(sums.v), n, by_d, sums.v)
