"""Several models on the same folds, with the errors of their differences."""

import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from joblib import delayed
from tqdm import tqdm

from sca_bayes.data.pair_data import PairData
from sca_bayes.data.splits import By
from sca_bayes.errors import FitWarning, warn
from sca_bayes.fitting import fit
from sca_bayes.infer import Method
from sca_bayes.isolation import one_thread
from sca_bayes.model.sca import SCA
from sca_bayes.parallel import run_jobs

_ONE_FOLD_AT_A_TIME = threading.RLock()  # warning filters and torch's dtype belong to the process

Warned = tuple[str, type[Warning]]


def cross_validate(
    models: Mapping[str, SCA],
    data: PairData,
    folds: int = 5,
    *,
    by: By | None = None,
    method: str | Method = "auto",
    seed: int = 0,
    progress: bool = True,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Fit each model to each of `data.folds(folds, by, seed)`, and score it on the pairs held out.

    Args:
        models: by name, such as {"null": SCA(0), "full": SCA()}.
        method: as for `fit`, as are `seed` and `progress`.
        n_jobs: processes for the fits, as in joblib, whose `parallel_config` applies too.

    Returns:
        A row per model: the means over folds of `Result.score` and of the fits' seconds. Then, for log_loss
        and for auc, r2 or a choice's accuracy, `_difference` from the model with the least log loss, and
        `_difference_se`, the standard error of that difference over the folds.

    Example:
        >>> data = sca.datasets.make_multiplex(n_people=40).data
        >>> models = {"null": sca.SCA(0, terms=[]), "full": sca.SCA(3)}
        >>> sca.cross_validate(models, data, 2, method="map", progress=False)["auc"].idxmax()
        'full'
    """
    if not isinstance(models, Mapping) or not models or not all(isinstance(m, SCA) for m in models.values()):
        raise TypeError('models must map names to models, such as {"null": SCA(0), "full": SCA()}.')
    if not isinstance(data, PairData):
        raise TypeError(f"data must be a PairData, not {type(data).__name__}.")
    splits, dtype = data.folds(folds, by, seed), torch.get_default_dtype()
    # Fold by fold, so that a model which makes no sense for the data fails early.
    jobs = [delayed(_run)(m, *split, method, seed, dtype) for split in splits for m in models.values()]
    found = run_jobs(jobs, n_jobs)
    runs = list(tqdm(found, "cross-validating", len(jobs), unit=" fits", disable=not progress, leave=False))
    by_model = {name: runs[place :: len(models)] for place, name in enumerate(models)}
    _pass_on({name: [warned for _, warned in own] for name, own in by_model.items()})
    return _table({name: pd.DataFrame([scores for scores, _ in own]) for name, own in by_model.items()})


def _run(
    model: SCA, train: PairData, test: PairData, method: str | Method, seed: int, dtype: Any
) -> tuple[dict[str, float], list[Warned]]:
    """Warnings are returned, since a worker's own would not reach the user."""
    with _ONE_FOLD_AT_A_TIME, one_thread(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        own_dtype = torch.get_default_dtype()
        torch.set_default_dtype(dtype)
        try:
            result = fit(model, train, method, seed=seed, progress=False, n_jobs=1)
            scores = {**result.score(test), "seconds": result.seconds}
        finally:
            torch.set_default_dtype(own_dtype)
    return scores, [(str(each.message), each.category) for each in caught]


def _pass_on(warned: Mapping[str, Sequence[list[Warned]]]) -> None:
    """Each model's troubles in one warning, and each warning about the data once."""
    others: dict[Warned, None] = {}
    for name, by_fold in warned.items():
        others |= dict.fromkeys(each for fold in by_fold for each in fold if each[1] is not FitWarning)
        problems = [" ".join(text for text, kind in fold if kind is FitWarning) for fold in by_fold]
        if problems := [text for text in problems if text]:
            warn(f"Model {name!r}, in {len(problems)} of {len(by_fold)} folds: {problems[0]}", FitWarning)
    for message, category in others:
        warn(message, category)


def _table(scores: dict[str, pd.DataFrame]) -> pd.DataFrame:
    table = pd.DataFrame([folds.mean() for folds in scores.values()], pd.Index(list(scores), name="model"))
    best = list(scores.values())[table["log_loss"].argmin()]
    for score in ("log_loss", next(name for name in ("auc", "r2", "accuracy") if name in table)):
        differences = np.array([folds[score] - best[score] for folds in scores.values()])
        table[f"{score}_difference"] = differences.mean(axis=1)
        table[f"{score}_difference_se"] = differences.std(axis=1, ddof=1) / np.sqrt(len(best))
    return table
