"""Naming components on text, where no one word matters much to a metric."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sca_bayes.data.encode.encoding import WIDE
from sca_bayes.data.encode.features import thinned
from sca_bayes.data.encode.missing import zero_blanks
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import evaluation

_LINKS = 2000
_DRAWS = 10
_RARE = 5.0  # links, that are added to those which share a word, so that a few cannot make a name


def is_words(posterior: Posterior) -> bool:
    """Or flags. A heavy weight then means only that a word keeps items apart, as those do that they avoid."""
    encoder = posterior.items.encoder
    return encoder.sparse and not encoder.modes and len(encoder.columns) > WIDE


def telling_words(posterior: Posterior) -> np.ndarray:
    """(active components, encoded columns) of s · log(s / r), or 0 where s < r.

    s is the part of a component's links at which both ends have the word. r is the same for the other
    components' links; or for random pairs, if that is more.
    """
    items, is_active = posterior.items, posterior.active()
    rows = posterior.some_rows(-(-_LINKS // len(posterior.fitted_groups)), links_only=True)
    reasons = evaluation.reasons(posterior, rows, posterior.draws.spaced(_DRAWS))
    reasons = (reasons / reasons.sum(axis=0).clip(1e-30))[:-1][is_active]
    first, second = (_present(items.values[end]) for end in rows.pairs.T)
    shared, links = reasons @ first.multiply(second), reasons.sum(axis=1, keepdims=True)
    sample = _present(thinned(items.seen_values))
    by_chance = (sample.sum(axis=0).clip(1) / sample.shape[0]) ** 2
    elsewhere = (shared.sum(axis=0) - shared) / (links.sum() - links).clip(1e-30)
    own, usual = shared / links.clip(1e-30), np.maximum(elsewhere, by_chance) + _RARE / len(rows)
    return own * np.log(np.maximum(own / usual, 1))


def _present(values: Any) -> sp.csr_array:
    return sp.csr_array(zero_blanks(values) != 0, dtype=np.float64)
