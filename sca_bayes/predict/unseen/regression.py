"""A ridge regression for any observation, whose penalty is chosen on items that were left out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sca_bayes.data.pairs import each_value
from sca_bayes.predict.unseen.levelling import Levelling

_PENALTIES = 4.0 ** np.arange(6, -2, -1)  # on standardised columns
_OF_INTERCEPT, _OF_BASE = 0.04, 30.0  # what is unknown about an item always flattens the base
_FOLDS = 10
_NUDGE = 1e-3  # for finite differences
_MOST_STEPS, _CONVERGED = 30, 0.01  # the second is in nats


class Examples(NamedTuple):
    base: np.ndarray  # (P,) the answer if every coefficient is 0
    columns: np.ndarray  # (P, C), of which the first is the base
    labels: np.ndarray
    weights: np.ndarray
    items: np.ndarray  # (P, 2) new ends, or twice the one; examples of one item are not independent


@dataclass(frozen=True, eq=False)
class Regression:
    centre: np.ndarray
    inverse_scale: np.ndarray  # 0 for a column that did not vary
    coefficients: np.ndarray  # the intercept, and then one for each standardised column
    root: np.ndarray  # of their covariance
    levelling: Levelling

    @classmethod
    def fit(
        cls, examples: Examples, log_likelihood: Callable[[np.ndarray], np.ndarray], n_base: int, n_odds: int
    ) -> Self:
        """`log_likelihood` takes the (P,) answers to those of the examples' labels.

        The first `n_base` columns rescale the base, and are never held back hard. The first `n_odds` are in
        the answers' own units, and are not stretched if they barely vary.
        """
        centre, scale = examples.columns.mean(axis=0), examples.columns.std(axis=0)
        varies, scale[:n_odds] = scale > 1e-6, scale[:n_odds].clip(1)
        inverse_scale = np.divide(1, scale, np.zeros_like(scale), where=varies)
        x = _design(examples.columns, centre, inverse_scale)
        problem = _Problem(x, examples, log_likelihood)
        path, coefficients = [], np.zeros(x.shape[1])
        for size in _PENALTIES:
            sizes = _OF_INTERCEPT, min(size, _OF_BASE), size
            penalty = np.repeat(sizes, [1, n_base, len(scale) - n_base])
            coefficients = problem.solve(coefficients, penalty)
            path.append((coefficients, penalty))
        left_out = [problem.left_out_answers(*each) for each in path]
        losses = np.array([problem.by_item(problem.losses(answers)) for answers in left_out])
        gaps = losses - losses[losses.sum(axis=1).argmin()]
        # The largest penalty within a standard error of the best, since few items make a noisy guide.
        best = np.argmax(gaps.sum(axis=1) <= gaps.std(axis=1) * gaps.shape[1] ** 0.5)
        levelling = Levelling.fit(left_out[best], problem.losses)
        return cls(centre, inverse_scale, path[best][0], problem.root(*path[best]), levelling)

    def answers(self, base: np.ndarray, design: np.ndarray) -> np.ndarray:
        return self.levelling(base + design @ self.coefficients)

    def design(self, columns: np.ndarray) -> np.ndarray:
        return _design(columns, self.centre, self.inverse_scale)


def _design(columns: np.ndarray, centre: np.ndarray, inverse_scale: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(columns)), (columns - centre) * inverse_scale])


class _Problem:
    def __init__(self, x: np.ndarray, examples: Examples, log_likelihood: Callable[..., np.ndarray]) -> None:
        self._x, self._examples, self._log_likelihood = x, examples, log_likelihood
        self._items = np.unique(examples.items, return_inverse=True)[1].reshape(-1, 2)

    def _answers(self, coefficients: np.ndarray) -> np.ndarray:
        return self._examples.base + self._x @ coefficients

    def losses(self, answers: np.ndarray) -> np.ndarray:
        return -self._examples.weights * self._log_likelihood(answers)

    def _slopes(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each loss's first and second derivative. A rating's bends both ways, which Newton must not see."""
        answers = self._answers(coefficients)
        low, middle, high = (self.losses(answers + side * _NUDGE) for side in (-1, 0, 1))
        return (high - low) / (2 * _NUDGE), np.abs(high + low - 2 * middle) / _NUDGE**2

    def solve(self, coefficients: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        def loss(at: np.ndarray) -> float:
            return self.losses(self._answers(at)).sum() + penalty @ at**2 / 2

        for _ in range(_MOST_STEPS):
            first, second = self._slopes(coefficients)
            gradient, before = first @ self._x + penalty * coefficients, loss(coefficients)
            step = np.linalg.solve(self._x.T * second @ self._x + np.diag(penalty), gradient)
            while step @ gradient > _CONVERGED and not loss(coefficients - step) < before:
                step /= 2
            if not step @ gradient > _CONVERGED:
                break
            coefficients = coefficients - step
        return coefficients

    def left_out_answers(self, coefficients: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        """An example is predicted without the folds of both its ends, by one Newton step."""
        (first, second), answers = self._slopes(coefficients), self._answers(coefficients)
        folds = np.sort(self._items % _FOLDS)
        cells = [own for _, own in each_value(folds @ [_FOLDS, 1])]
        gradients = np.array([first[own] @ self._x[own] for own in cells])
        hessians = np.array([self._x[own].T * second[own] @ self._x[own] for own in cells])
        of_cells = folds[[own[0] for own in cells]]
        for own, ends in zip(cells, of_cells):
            is_out = np.isin(of_cells, ends).any(axis=1)
            hessian = hessians[~is_out].sum(axis=0) + np.diag(penalty)
            answers[own] += self._x[own] @ np.linalg.solve(hessian, gradients[is_out].sum(axis=0))
        return answers

    def root(self, coefficients: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        """Of the sandwich covariance, with an item's examples as one cluster."""
        first, second = self._slopes(coefficients)
        by_item = np.array([self.by_item(first * column) for column in self._x.T])
        meat = np.linalg.cholesky(by_item @ by_item.T + np.diag(penalty))
        return np.linalg.solve(self._x.T * second @ self._x + np.diag(penalty), meat)

    def by_item(self, values: np.ndarray) -> np.ndarray:
        counted = np.column_stack([values, values * np.not_equal(*self._items.T)])
        return np.bincount(self._items.ravel(), counted.ravel())
