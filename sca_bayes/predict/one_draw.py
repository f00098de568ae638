"""The log odds of some rows under one of a fit's draws."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sca_bayes.backend.params import Arrays
from sca_bayes.data.rows import Rows
from sca_bayes.posterior.draws import DrawReader
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.posterior.roles import pooled_reasons
from sca_bayes.terms.pairs import Pairs


def with_terms(posterior: Posterior, rows: Rows) -> Rows:
    """Rows of one group with their terms' columns. Where an end is unseen, graph terms add nothing."""
    group = posterior.level(rows.group[0])
    terms, pairs = posterior.terms[group], Pairs.of(rows.items, posterior.groups, group, rows.pairs)
    columns, is_seen = terms.plain_columns(pairs), ~rows.is_unseen.any(axis=1)
    if is_seen.any():
        columns[is_seen] = terms.with_graph(columns[is_seen], pairs.take(is_seen))
    return replace(rows, group=np.broadcast_to(group, len(rows)), columns=columns)


def reader(posterior: Posterior, rows: Rows) -> DrawReader:
    """Of the items that the rows touch."""
    places = posterior.items.seen_places[rows.items.table_rows[rows.touched]]
    return DrawReader(posterior.draws, rows.items.ids[rows.touched], places, posterior.is_point)


def evaluate(posterior: Posterior, params: Arrays, rows: Rows, role: np.ndarray | None = None) -> np.ndarray:
    """(1, P), for rows that have their terms' columns. A draw's `role` asks for its reasons below that."""
    found = posterior.log_odds(params, rows, *["reasons"] * (role is not None))
    plain, offset = (torch.from_numpy(each.astype(np.float64)) for each in (found.plain, found.offset))
    total = posterior.observation.combined(plain, offset).numpy()[None]
    return total if role is None else np.vstack([total, pooled_reasons(found, role)])


def own_parameters(posterior: Posterior, draws: Any, level: Any = slice(1)) -> torch.Tensor | None:
    """The observation's, in one draw or in several: for rows at these levels, or else for a new rater."""
    if (own := posterior.draws.flat.observation) is None:
        return None
    return torch.tensor(own[draws][..., level if own.shape[1] > 1 else slice(1), :], dtype=torch.float64)


def usual_parameters(posterior: Posterior, level: Any = slice(1)) -> torch.Tensor | None:
    """The median of those."""
    own = own_parameters(posterior, slice(None), level)
    return None if own is None else own.quantile(0.5, dim=0)
