"""SCA as a scikit-learn classifier of pairs, on metric-learn's convention."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.utils import assert_all_finite, check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d

from sca_bayes.data.pair_data import PairData
from sca_bayes.data.read.pair_tables import PairTable
from sca_bayes.data.read.schema import Schema
from sca_bayes.data.read.spelling import find
from sca_bayes.fitting import fit
from sca_bayes.infer import Method
from sca_bayes.model.sca import SCA
from sca_bayes.priors import Gate, ItemEffects, MetricPrior, NoisyOR, Positions
from sca_bayes.terms import Term

_Point = tuple[bytes, bool]


class PairClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose samples are pairs, for `cross_val_score`, `GridSearchCV` and their like.

    `X` is (P, 2) ids, or (P, 2, D) points, of which equal ones are taken to be one item.
    `y` is (P,) of two classes, such as -1 and 1; the greater is a link.

    Args:
        n_components, metric, gate, item_effects, positions, terms: as for `SCA`.
        method: as for `fit`.
        preprocessor: the features of the ids: a table as for `PairData`, or a function from (N,) ids to
            (N, D) features. Without it, ids have no features.
        directed, covariates: as for `PairData`.
        random_state: a seed, or as elsewhere in scikit-learn.

    Attributes:
        result_: the `Result`, with intervals and reasons.
        classes_: the label of a non-link, and that of a link.
        n_features_in_: `X.shape[1]`, as everywhere in scikit-learn: the 2 ends of a pair.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        metric: MetricPrior | None = None,
        gate: Gate | None = None,
        item_effects: bool | ItemEffects | None = None,
        positions: bool | Positions | None = None,
        terms: Sequence[Term] | None = None,
        method: str | Method = "auto",
        preprocessor: Any = None,
        directed: bool = False,
        covariates: Mapping[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components, self.metric, self.gate = n_components, metric, gate
        self.item_effects, self.positions, self.terms = item_effects, positions, terms
        self.method, self.preprocessor, self.random_state = method, preprocessor, random_state
        self.directed, self.covariates = directed, covariates

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model to P labelled pairs."""
        if len(missing := np.flatnonzero(pd.isna(np.asarray(y, dtype=object)))):
            raise ValueError(
                f"y contains NaN or None at index {missing[0]} ({len(missing):,} such in all). "
                "Leave out the pairs that have no label."
            )
        assert_all_finite(y := column_or_1d(y), input_name="y")
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            raise ValueError(f"y must have two classes, such as -1 and 1, not {len(classes):,}.")
        self._points: dict[_Point, int] = {}
        self._schema = Schema()
        if _are_points(X):
            if self.covariates:
                raise ValueError("covariates are matched by id, so pass (P, 2) ids and a preprocessor.")
            ids, features = _numbered(X, self._points)
        else:
            pairs = PairTable.read(X)
            ids, features = pairs.ids, self.preprocessor
            self._schema = pairs.build_schema()
            if callable(features):
                features = self._features_of(pd.unique(ids.ravel()))
        covariates = self._covariates_among(ids) if self._can_describe else self.covariates
        data = PairData(features, ids, labels, directed=self.directed, covariates=covariates)
        gate = NoisyOR() if self.gate is None else self.gate
        model = SCA(
            self.n_components,
            self.metric,
            gate,
            item_effects=self.item_effects,
            positions=self.positions,
            terms=self.terms,
        )
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        self.result_ = fit(model, data, self.method, seed=seed, progress=False)
        self.classes_, self.n_features_in_, self._ids = classes, 2, data.ids
        return self

    @property
    def _can_describe(self) -> bool:
        """Whether the items are those in the pairs, so that any id will do."""
        return self.preprocessor is None or callable(self.preprocessor)

    def _covariates_among(self, ids: np.ndarray) -> dict[str, Any]:
        """A DataFrame may have more items than one fold does."""
        items = pd.unique(ids.ravel())
        return {
            name: each.loc[each.index.isin(items), each.columns.isin(items)]
            if isinstance(each, pd.DataFrame)
            else each
            for name, each in (self.covariates or {}).items()
        }

    def _features_of(self, ids: np.ndarray) -> pd.DataFrame:
        index = pd.Index(ids, tupleize_cols=False).infer_objects()
        if self.preprocessor is None:
            return pd.DataFrame(index=index)
        found = self.preprocessor(index.to_numpy())
        return (found if isinstance(found, pd.DataFrame) else _frame(np.asarray(found))).set_axis(index)

    def _query(self, pairs: Any) -> tuple[np.ndarray, Any]:
        """The pairs as ids, and the features of the items that the fit lacks."""
        if _are_points(pairs):
            ids, features = _numbered(pairs, dict(self._points))
            # After a fit on ids, every point is a new item, and an array's rows stand alone.
            return ids, (features if len(features) else None) if self._points else features.to_numpy()
        if self._points:
            raise ValueError("This estimator was fitted on (P, 2, D) points, so it has no ids to look up.")
        ids = PairTable.read(pairs, schema=self._schema).ids
        new = pd.unique(ids[find(self._ids, ids) < 0])
        return ids, self._features_of(new) if len(new) and self._can_describe else None

    def predict_proba(self, X: Any) -> np.ndarray:
        """(P, 2) posterior mean probabilities of the `classes_`."""
        check_is_fitted(self)
        ids, features = self._query(X)
        given = self._covariates_among(ids) if isinstance(features, pd.DataFrame) else {}
        covariates = {name: each for name, each in given.items() if isinstance(each, pd.DataFrame)}
        linked = self.result_.predict(ids, features, covariates=covariates)["probability"].to_numpy(
            np.float64
        )
        return np.column_stack([1 - linked, linked])

    def decision_function(self, X: Any) -> np.ndarray:
        """(P,) log odds of a link."""
        limits = np.finfo(np.float64)
        return logit(self.predict_proba(X)[:, 1].clip(limits.tiny, 1 - limits.eps))

    def pair_score(self, pairs: Any) -> np.ndarray:
        """metric-learn's name for `decision_function`."""
        return self.decision_function(pairs)

    def predict(self, X: Any) -> np.ndarray:
        """(P,) likelier classes."""
        linked = self.decision_function(X) > 0
        return self.classes_[linked.astype(int)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The area under the ROC curve, as in metric-learn."""
        return float(roc_auc_score(y, self.decision_function(X), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags


def _are_points(pairs: Any) -> bool:
    """A list of ids that are tuples has three axes too, so a list needs its points as lists or arrays."""
    if isinstance(pairs, list | tuple) and len(pairs) and isinstance(pairs[0], list | tuple | np.ndarray):
        return len(pairs[0]) > 0 and isinstance(pairs[0][0], list | np.ndarray)
    return getattr(pairs, "ndim", 2) == 3


def _frame(points: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(points).add_prefix("x")


def _numbered(pairs: Any, known: dict[_Point, int]) -> tuple[np.ndarray, pd.DataFrame]:
    """(P, 2) item numbers, and a table of the items that this adds to `known`."""
    points = np.asarray(pairs, dtype=np.float64) + 0.0  # so that -0.0 has the bytes of 0.0
    if points.shape[1] != 2:
        raise ValueError(f"pairs must have shape (P, 2, D) or (P, 2), not {points.shape}.")
    start, numbers = len(known), np.empty(points.shape[:2], dtype=int)
    for row, (a, b) in zip(numbers, points):
        first, second = a.tobytes(), b.tobytes()
        # An item cannot pair with itself, so a pair of equal points is an item and its twin.
        row[:] = [known.setdefault(key, len(known)) for key in [(first, False), (second, first == second)]]
    distinct, places = np.unique(numbers, return_index=True)
    new = distinct >= start
    return numbers, _frame(points.reshape(-1, points.shape[2])[places[new]]).set_axis(distinct[new])
