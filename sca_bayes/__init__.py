"""Similarity Component Analysis as a Bayesian model: two items link if any of K metrics finds them alike."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sca_bayes import datasets, infer, plots, priors, terms
    from sca_bayes.comparison import compare
    from sca_bayes.cross_validation import cross_validate
    from sca_bayes.data.pair_data import PairData
    from sca_bayes.errors import DataWarning, FitWarning, TooLargeError
    from sca_bayes.estimator import PairClassifier
    from sca_bayes.fitting import fit
    from sca_bayes.model import poster
    from sca_bayes.model.sca import SCA
    from sca_bayes.model.simulation import Parameters
    from sca_bayes.priors.metric import Metric
    from sca_bayes.result import Result, load

__version__ = "0.3.0"
__all__ = [
    "SCA",
    "DataWarning",
    "FitWarning",
    "Metric",
    "PairClassifier",
    "PairData",
    "Parameters",
    "Result",
    "TooLargeError",
    "compare",
    "cross_validate",
    "datasets",
    "fit",
    "infer",
    "load",
    "plots",
    "poster",
    "priors",
    "terms",
]

# Names load on first use, so that `sca-bayes --help` does not wait for torch.
_HOMES = {
    "SCA": "model.sca",
    "DataWarning": "errors",
    "FitWarning": "errors",
    "Metric": "priors.metric",
    "PairClassifier": "estimator",
    "PairData": "data.pair_data",
    "Parameters": "model.simulation",
    "Result": "result",
    "TooLargeError": "errors",
    "compare": "comparison",
    "cross_validate": "cross_validation",
    "fit": "fitting",
    "load": "result",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{'model.poster' if name == 'poster' else name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
