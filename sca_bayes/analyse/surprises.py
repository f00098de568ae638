"""The training labels that a fit finds least likely, each judged as if it had been left out.

Weighting each draw by one over the label's likelihood takes that label out of the posterior. The weights are
cut at their mean times the root of their number (Ionides, 2008), which steadies the estimate.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from sca_bayes.errors import require_count
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.evaluation import log_likelihoods, means

_SCREENING_DRAWS = 20
_SHORTLIST = 5000


def surprising_links(
    posterior: Posterior, n: int = 20, *, label: float | None = None, layer: Any = None
) -> pd.DataFrame:
    """The n training labels that the model finds least likely, each judged as if it had been left out.

    Check these first for wrong labels.

    Args:
        label: 1 lists links alone, and 0 non-links. By default both compete.

    Returns:
        (n, 5): source, target, label, the probability of a link (or the mean) without that label, and
        `surprise`, which is minus the log of the label's chance.
    """
    require_count("n", n)
    if posterior.is_point:
        raise ValueError(
            f"surprising_links takes each label out of the draws, and {posterior.run.method} gives one "
            "estimate. Fit with the default method."
        )
    observation, rows = posterior.observation, posterior.fitted_rows().take(slice(posterior.n_listed))
    rows = rows.take(
        np.isin(rows.group, posterior.chosen(layer))
        & (label is None or observation.values(rows.labels) == label)
    )
    if not len(rows):
        raise ValueError(f"No training pair has the label {label!r}.")
    if len(rows) > _SHORTLIST + 4 * n:
        rough = log_likelihoods(
            posterior, replace(rows, rates=None), posterior.draws.spaced(_SCREENING_DRAWS)
        )
        rows = rows.take(np.argsort(rough.mean(axis=0), kind="stable")[: _SHORTLIST + 4 * n])
    draws = np.arange(len(posterior.draws))
    log_weights = -log_likelihoods(posterior, rows, draws)
    log_weights = np.minimum(log_weights, logsumexp(log_weights, axis=0) - np.log(len(draws)) / 2)
    weights, rows = softmax(log_weights, axis=0), replace(rows, rates=None)
    found = {
        "label": rows.labels if observation.is_binary else observation.values(rows.labels),
        observation.mean_name: (weights * means(posterior, replace(rows, items=rows.items.own), draws)).sum(
            0
        ),
        "surprise": -logsumexp(log_likelihoods(posterior, rows, draws), axis=0, b=weights),
    }
    return rows.table(found).nlargest(n, "surprise").reset_index(drop=True)
