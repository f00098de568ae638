"""The last stage of the likelihood: from the log odds to the log chance of what was recorded."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sca_bayes.backend import kernels
from sca_bayes.backend.kernels.packing import RUN, pack, packed
from sca_bayes.backend.kernels.sweep import LINKS, RECORDED, Plan, Repeats
from sca_bayes.backend.params import Arrays
from sca_bayes.backend.recorder.recording import record
from sca_bayes.backend.recorder.tape import NO_TAPE, Tape
from sca_bayes.data.rows import Rows
from sca_bayes.observations import Observation

_KEPT = 16  # observations, so that a fit's shards and minibatches share one tape
_tapes: dict[tuple[str, bool], Tape | None] = {}


def plan_for(observation: Observation, rows: Rows, params: Arrays) -> Plan | None:
    """What makes the kernels give the log likelihood. None, if the distribution cannot be put on a tape."""
    is_judged = not observation.is_binary and (rows.rater is not None or rows.choice is not None)
    tape = NO_TAPE if observation.is_binary else _tape(observation, rows, params.observation, is_judged)
    if tape is None:
        return None
    if is_judged:
        return _of_judgements(rows, params.diagonal is not None, tape)
    pairs = packed(rows, params.diagonal is not None)
    labels = _labels(rows, pairs.order, np.arange(RUN) < pairs.runs[:, :1])
    return Plan(
        pairs, kernels.job_for(rows, LINKS if observation.is_binary else RECORDED, tape, labels=labels)
    )


def _labels(rows: Rows, order: np.ndarray, is_row: np.ndarray) -> np.ndarray:
    lines = is_row, rows.labels[order], np.log(rows.rates[order])
    return np.stack(lines, axis=1, dtype=rows.layout.values.dtype)


def _of_judgements(rows: Rows, has_diagonal: bool, tape: Tape) -> Plan:
    """People are asked about the same pairs again and again, so each stage takes only what differs in it."""
    layout, columns = rows.layout, rows.compared.columns
    keys = replace(rows.items.space, n_items=len(layout.owners)).keys(layout.pairs)
    _, first, pair = np.unique(keys, return_index=True, return_inverse=True)
    _, asked, places = np.unique(layout.group * len(first) + pair, return_index=True, return_inverse=True)

    copies = np.where(layout.has_blank[first], layout.copies, 1)  # each imputation counts as a pair
    starts, ends = np.cumsum(copies) - copies, layout.pairs[first].repeat(copies, axis=0)
    ends = ends + layout.is_imputed[ends] * (np.arange(len(ends)) - starts.repeat(copies))[:, None]
    distinct = replace(
        layout, pairs=ends, group=np.zeros(len(ends), int), is_imputed=np.zeros_like(layout.is_imputed)
    )
    by_rater = replace(layout, pairs=layout.pairs[asked], group=layout.group[asked])

    every = np.arange(-(-len(rows) // RUN) * RUN).reshape(-1, RUN)
    order = every.clip(max=len(rows) - 1)
    repeats = Repeats(
        pack(by_rater, False, None if columns is None else columns[asked], rows.items.pooling),
        starts[pair[asked]].astype(np.uint32),
        places.reshape(len(rows), -1)[order].mT.astype(np.uint32, order="C"),
        rows.level[order].astype(np.uint32),
    )
    job = kernels.job_for(rows, RECORDED, tape, labels=_labels(rows, order, every == order))
    return Plan(pack(distinct, has_diagonal, None, rows.items.pooling), job, repeats)


def _tape(observation: Observation, rows: Rows, own: Any, by_row: bool) -> Tape | None:
    """Its log odds are (W, RUN), and its parameters (n, 1), or (n, RUN) `by_row`."""

    def by_autograd(weights: torch.Tensor, labels: torch.Tensor, *tensors: torch.Tensor) -> Any:
        with torch.enable_grad():
            plain, offset, own = leaves = [tensor.detach().requires_grad_() for tensor in tensors]
            odds = observation.combined(plain, offset).T.flatten()
            value = observation.distribution(odds, own.T).log_prob(labels) @ weights
            return value.detach(), *torch.autograd.grad(value, leaves, materialize_grads=True)

    if (key := (repr(observation), by_row)) not in _tapes:
        if len(_tapes) >= _KEPT:
            _tapes.clear()
        labels = np.resize(rows.labels[:RUN], RUN)
        odds = np.linspace(-3, 3, len(observation.compares) * RUN).reshape(-1, RUN)
        own = own[0, :, None].astype(np.float64).repeat(RUN if by_row else 1, axis=1)
        example = [np.ones(RUN), labels, odds, -odds / 2, own]
        recording = record(by_autograd, example, [[example[0], labels[::-1], 2 * odds, odds, own]])
        _tapes[key] = None if recording.calls else recording.tape
    return _tapes[key]
