"""η, what item effects and terms add to each pair's log odds, and the gradient in them."""

from typing import Any

import numpy as np

from sca_bayes.backend.kernels.packing import RUN, Packed, Parts
from sca_bayes.lanes import LANES, filled, helper, inner, load, store, total


@helper
def by_item(rows: Packed, theta: Parts, latents: Any) -> Any:
    """(groups, rows of the values, 2) shifts of a link's log odds, as its source and as its target."""
    loading = theta.offset_loading
    found, first = (
        np.zeros((len(loading), len(rows.owners), 2), loading.dtype),
        latents.shape[1] - loading.shape[1],
    )
    for group in range(len(loading)):
        for j in range(loading.shape[1]):
            source, target, column = loading[group, j, 0], loading[group, j, 1], np.uint64(first + j)
            for row in range(len(rows.owners) if source or target else 0):
                found[group, row, 0] += latents[rows.owners[row], column] * source
                found[group, row, 1] += latents[rows.owners[row], column] * target
    return found


@inner
def add_gradient(
    rows: Packed, theta: Parts, latents: Any, sums: Any, by_theta: Parts, by_latent: Any
) -> None:
    loading = theta.offset_loading
    first = latents.shape[1] - loading.shape[1]
    for group in range(len(loading)):
        for j in range(loading.shape[1]):
            source, target, column = loading[group, j, 0], loading[group, j, 1], np.uint64(first + j)
            by_source = by_target = 0.0
            for row in range(len(rows.owners)):
                owner, one, other = rows.owners[row], sums[group, row, 0], sums[group, row, 1]
                by_latent[owner, column] += one * source + other * target
                by_source, by_target = (
                    by_source + one * latents[owner, column],
                    by_target + other * latents[owner, column],
                )
            by_theta.offset_loading[group, j, 0], by_theta.offset_loading[group, j, 1] = by_source, by_target


@inner
def _group(rows: Packed, run: int, coefficients: Any, effects: Any) -> Any:
    """Raters have no offsets of their own."""
    return np.uint64(rows.runs[run, 2] if max(len(coefficients), len(effects)) > 1 else 0)


@inner
def forward(rows: Packed, theta: Parts, effects: Any, run: int, n: int, offset: Any) -> None:
    group, columns, pairs = _group(rows, run, theta.coefficients, effects), rows.columns, rows.pairs
    width = min(columns.shape[1], theta.coefficients.shape[1])
    for p in range(0, n, 4 * LANES):
        a = b = c = d = filled(offset, 0)
        for j in range(width):
            coefficient, at = theta.coefficients[group, j], (run * columns.shape[1] + j) * RUN + p
            a, b = a + coefficient * load(columns, at), b + coefficient * load(columns, at + LANES)
            c, d = (
                c + coefficient * load(columns, at + 2 * LANES),
                d + coefficient * load(columns, at + 3 * LANES),
            )
        (
            store(offset, p, a),
            store(offset, p + LANES, b),
            store(offset, p + 2 * LANES, c),
            store(offset, p + 3 * LANES, d),
        )
    for p in range(n if len(effects) else 0):
        offset[p] += effects[group, pairs[run, 0, p], 0] + effects[group, pairs[run, 1, p], 1]


@inner
def backward(rows: Packed, run: int, n: int, by_offset: Any, by_coefficient: Any, sums: Any) -> None:
    group, columns, pairs = _group(rows, run, by_coefficient, sums), rows.columns, rows.pairs
    for j in range(min(columns.shape[1], by_coefficient.shape[1])):
        found, at = filled(by_offset, 0), (run * columns.shape[1] + j) * RUN
        for p in range(0, n, LANES):
            found = found + load(by_offset, p) * load(columns, at + p)
        by_coefficient[group, j] += total(found)
    for p in range(n if len(sums) else 0):
        sums[group, pairs[run, 0, p], 0] += by_offset[p]
        sums[group, pairs[run, 1, p], 1] += by_offset[p]
