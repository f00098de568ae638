"""The log odds and their gradient by compiled loops, for one value of the parameters on the CPU."""

from collections.abc import Collection
from typing import Any

import numpy as np

from sca_bayes.backend.kernels.packing import RUN, flattened, packed, shapes_of, unflattened
from sca_bayes.backend.kernels.sweep import ANSWER, GIVEN, Job, Plan, sweep
from sca_bayes.backend.params import Arrays, LogOdds, diagonals
from sca_bayes.backend.recorder.tape import NO_TAPE, Tape
from sca_bayes.data.rows import Rows


def job_for(rows: Rows, kind: int, tape: Tape = NO_TAPE, **arrays: np.ndarray) -> Job:
    dtype = rows.layout.values.dtype
    none = np.zeros((0, 0), dtype)
    empty = {
        "odds": none,
        "distances": none,
        "reasons": np.zeros((0, 0)),
        "labels": np.zeros((0, 3, RUN), dtype),
    }
    return Job(kind, tape=tape, **(empty | arrays))


def _swept(params: Arrays, plan: Plan) -> tuple[float, np.ndarray, np.ndarray]:
    dtype = plan.job.odds.dtype
    latents = (
        np.zeros((0, 0), dtype) if params.latents is None else np.require(params.latents, dtype, ["C", "W"])
    )
    return sweep(shapes_of(params), flattened(params, dtype), latents, *plan)


def value_and_grad(params: Arrays, plan: Plan) -> tuple[float, Arrays] | None:
    """None, if the parameters are beyond the kernels' range."""
    value, by_flat, by_latent = _swept(params, plan)
    if value == np.inf:
        return None
    return value, unflattened(by_flat, params, None if params.latents is None else by_latent)


def log_odds(params: Arrays, rows: Rows, wanted: Collection[str]) -> LogOdds:
    count, dtype = len(params.bias), rows.layout.values.dtype
    arrays = {"odds": np.empty((2, len(rows)), dtype)}
    if "reasons" in wanted:
        arrays["reasons"] = np.zeros((count + 1, len(rows)))
    if (gaps := rows.novel_gaps) is not None:  # no training row has any, so they need no gradient
        arrays["distances"] = np.require(_level_weights(params, rows) @ gaps.T, dtype, "C")
    elif "distances" in wanted:
        arrays["distances"] = np.zeros((count, len(rows)), dtype)
    pairs = packed(rows, params.diagonal is not None)
    _swept(params, Plan(pairs, job_for(rows, ANSWER, NO_TAPE, **arrays)))

    def pull_back(by_plain: np.ndarray, by_offset: np.ndarray, by_distance: Any = ((),)) -> Arrays | None:
        given = {
            "odds": np.array([by_plain, by_offset], dtype),
            "distances": np.require(by_distance, dtype, "C"),
        }
        found = value_and_grad(params, Plan(pairs, job_for(rows, GIVEN, NO_TAPE, **given)))
        return found and found[1]

    return LogOdds(
        arrays["odds"][0], arrays["odds"][1], arrays.get("reasons"), arrays.get("distances"), pull_back
    )


def _level_weights(params: Arrays, rows: Rows) -> np.ndarray:
    """(K, categorical columns). A label that training never saw has its column's mean weight."""
    encoder = rows.items.encoder
    weights = diagonals(params, rows.items.basis, len(encoder.names))
    return np.column_stack([weights[:, encoder.groups[name]].mean(axis=1) for name in encoder.levels])
