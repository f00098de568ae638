"""Running the model forward."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro import poutine

from sca_bayes.backend.log_odds import log_odds
from sca_bayes.backend.params import Tensors, as_tensors
from sca_bayes.data.network_statistics import Statistics
from sca_bayes.data.rows import Rows
from sca_bayes.errors import FitWarning, require_number, some, warn
from sca_bayes.model.program import Program
from sca_bayes.priors.gates import check_gate
from sca_bayes.priors.metric import Metric, check_metric

_JUDGED_PAIRS = 200_000
_DENSITY_PAIRS = 5000  # enough to place a density within a per cent


@dataclass(frozen=True, eq=False)
class Parameters:
    """Known parameters, in the units of the user's columns, for `SCA.simulate`.

    Args:
        metric: K metrics over the D encoded columns.
        bias: (K,) or one number for all.
        strength: (K,) or one number for all. The defaults of `strength` and `leak` make a plain OR.
        leak: the chance of a link that no component explains.
        item_effects: (N,), one per row of the features.
        positions: (N, K, rank) coordinates that each item has in each component, beside its features.
        decay: the power of every distance.
    """

    metric: Metric
    bias: Any
    strength: Any = 1.0
    leak: Any = 0.0
    item_effects: Any = None
    positions: Any = None
    decay: float = 1.0


def encoded(known: Parameters, rows: Rows) -> Tensors:
    """From the user's units to those of the encoded columns."""
    count, n_items, scale = len(known.metric.weights()), len(rows.items.ids), rows.items.encoder.scale
    check_metric(known.metric, count, len(scale), "params.metric")
    metric = known.metric.stretched(torch.tensor(scale, dtype=torch.get_default_dtype()))
    require_number("params.decay", known.decay)
    params = as_tensors(metric, bias=known.bias, strength=known.strength, leak=known.leak, decay=known.decay)
    for name, value in {"bias": params.bias, "strength": params.strength}.items():
        if value.shape not in [(), (count,)]:
            raise ValueError(f"params.{name} has shape {tuple(value.shape)}; expected ({count},).")
    check_gate(params.strength.expand(count), params.leak, count, "params")
    gate = {"strength": params.strength.expand(1, count), "leak": params.leak[None]}
    params, latents = replace(params, bias=params.bias.expand(count), **gate), []

    def by_item(name: str, value: Any, *shape: int) -> torch.Tensor:
        tensor = torch.tensor(np.asarray(value), dtype=torch.get_default_dtype())
        if tensor.shape != (n_items, *shape):
            raise ValueError(f"params.{name} has shape {tuple(tensor.shape)}; expected {(n_items, *shape)}.")
        return tensor[rows.touched]

    if known.positions is not None:
        rank = np.shape(known.positions)[-1]
        latents.append(by_item("positions", known.positions, count, rank).mT.flatten(1))
        params = replace(params, position_scale=torch.ones(count, rank))
    if known.item_effects is not None:
        latents.append(by_item("item_effects", known.item_effects)[:, None])
        params = replace(params, offset_loading=torch.ones(1, 1, 2))
    return replace(params, latents=torch.cat(latents, 1)) if latents else params


def forward(program: Program) -> Program:
    """The program with no labels to observe, and so with none for graph terms to read."""
    rows = program.likelihood.rows
    if program.prior.terms.uses_graph:
        rows = rows.with_columns(rows.columns * ~program.prior.terms.mask("uses_graph")[rows.group])
    return replace(program, likelihood=replace(program.likelihood, rows=rows), observed=False)


def draw_prior(program: Program) -> Tensors:
    with poutine.trace() as tracer, torch.no_grad():
        params = program.sample_prior()
    trace = tracer.trace
    if factors := [n for n in trace.observation_nodes if not trace.nodes[n]["infer"].get("_deterministic")]:
        warn(f"Forward draws ignore the prior's factors ({some(factors)}); fits use them.", FitWarning)
    return params


def link_log_odds(params: Tensors, rows: Rows, observation: Any) -> torch.Tensor:
    found = log_odds(params.map(lambda part: part.detach().contiguous().numpy()), rows)
    return observation.combined(torch.from_numpy(found.plain).double(), torch.from_numpy(found.offset))


def prior_statistics(program: Program, draws: int) -> pd.DataFrame:
    rows, observation, groups = program.likelihood.rows, program.prior.observation, program.prior.terms.groups
    groups[0].require_pairs("prior_predictive", "To simulate answers, use program(data, observed=False).")
    numbers = range(len(groups) if len(rows) <= _JUDGED_PAIRS else 0)
    judges = {group: Statistics(rows.items, groups, group) for group in numbers}

    def statistics(rows: Rows, labels: np.ndarray, tied: np.ndarray) -> dict[str, float]:
        """A kept non-link stands for 1 / rate pairs."""
        by_group = [(judge, labels[rows.group == group]) for group, judge in judges.items()]
        found = pd.DataFrame([judge.of_pairs(own) | judge.of_structure(own) for judge, own in by_group])
        weights = np.where(observation.ties(rows.labels), 1.0, 1 / rows.rates)
        return found.mean().to_dict() | {"density": float(np.average(tied, weights=weights))}

    observed = statistics(rows, rows.labels, observation.ties(rows.labels))
    if not judges:
        sample = program.likelihood.take(np.sort(torch.randperm(len(rows))[:_DENSITY_PAIRS].numpy()))
        program, rows = replace(program, likelihood=sample), sample.rows

    def simulated() -> dict[str, float]:
        link = link_log_odds(params := draw_prior(program), rows, observation)
        labels = (
            observation.distribution(link, params.observation_at(rows.level), rows.rates).sample().numpy()
        )
        return statistics(
            rows, labels, link.sigmoid().numpy() if observation.is_binary else observation.ties(labels)
        )

    table = pd.DataFrame([simulated() for _ in range(draws)]).assign(observed=observed["density"])
    table = table[list(dict.fromkeys(["density", "observed", *table]))].rename_axis("draw")
    table.attrs["observed"] = observed
    return table
