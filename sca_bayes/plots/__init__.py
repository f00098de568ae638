"""Pictures of fits. Each function draws on given matplotlib axes, or new ones, and returns them."""

from sca_bayes.plots.checks import (
    calibration,
    comparison,
    convergence,
    error_against_time,
    goodness_of_fit,
    intervals,
    prior_predictive,
)
from sca_bayes.plots.effects import curve, effects, odds_ratios
from sca_bayes.plots.items import positions
from sca_bayes.plots.pairs import link_embedding, links
from sca_bayes.plots.raters import raters
from sca_bayes.plots.reasons import evidence, relevance
from sca_bayes.plots.report import write_report
from sca_bayes.plots.weights import feature_weights, layers, metrics

__all__ = [
    "calibration",
    "comparison",
    "convergence",
    "curve",
    "effects",
    "error_against_time",
    "evidence",
    "feature_weights",
    "goodness_of_fit",
    "intervals",
    "layers",
    "link_embedding",
    "links",
    "metrics",
    "odds_ratios",
    "positions",
    "prior_predictive",
    "raters",
    "relevance",
    "write_report",
]
