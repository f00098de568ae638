"""Priors on the metrics, the gate and the items' latent variables, and the base classes for your own."""

from sca_bayes.data.encode.features import Features
from sca_bayes.priors.combinators import Disjoint, Restricted, Sum
from sca_bayes.priors.gates import OR, Gate, NoisyOR
from sca_bayes.priors.item_effects import ItemEffects
from sca_bayes.priors.metric import MetricPrior
from sca_bayes.priors.positions import Positions
from sca_bayes.priors.rater_effects import RaterEffects
from sca_bayes.priors.shift import Shift
from sca_bayes.priors.structured import LKJ, Diagonal, Horseshoe, LowRank, Selective, Spectral, Wishart

__all__ = [
    "LKJ",
    "OR",
    "Diagonal",
    "Disjoint",
    "Features",
    "Gate",
    "Horseshoe",
    "ItemEffects",
    "LowRank",
    "MetricPrior",
    "NoisyOR",
    "Positions",
    "RaterEffects",
    "Restricted",
    "Selective",
    "Shift",
    "Spectral",
    "Sum",
    "Wishart",
]
