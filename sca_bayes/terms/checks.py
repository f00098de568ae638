"""Checks on what a term gives: numbers, by the same names, that depend on the pair alone."""

from dataclasses import replace

import numpy as np

from sca_bayes.errors import some
from sca_bayes.terms.base import Term
from sca_bayes.terms.pairs import Pairs

_PAIRS = 200


def raw_columns(term: Term, pairs: Pairs, expected: list[str], exactly: bool = True) -> dict[str, np.ndarray]:
    """A term's columns, checked."""
    found, source = term.columns(pairs), f"{term.name}.columns"
    if not hasattr(found, "items"):
        raise TypeError(
            f'{source} must return arrays by name, as in {{"gap": gaps}}, not {type(found).__name__}.'
        )
    columns = {}
    for name, values in found.items():
        if np.shape(values) != (len(pairs),) or np.asarray(values).dtype.kind not in "biuf":
            raise ValueError(
                f"{source} gave {name!r} as {np.asarray(values).dtype} of shape {np.shape(values)}; "
                f"expected a number for each pair, ({len(pairs)},)."
            )
        # Sums over the graph need no more than float32; a user's numbers may.
        columns[str(name)] = np.asarray(values, np.float32 if term.uses_graph else np.float64)
        if np.isinf(columns[str(name)]).any():
            raise ValueError(f"{source} gave infinite values for {name!r}; use NaN where there is no value.")
    if expected and (odd := set(expected) ^ set(columns) if exactly else set(expected) - set(columns)):
        raise ValueError(f"{source} gave {some(sorted(odd))} for some pairs only; expected the same names.")
    return columns


def fitted_to_training(term: Term, pairs: Pairs) -> Term:
    if not isinstance(found := term.fitted_to(pairs), Term):
        raise TypeError(f"{term.name}.fitted_to must return a term, not {found!r}.")
    return found


def check_term(term: Term, pairs: Pairs) -> None:
    if term.uses_graph:
        pairs = next(pairs.blind_to_own_links())[1]
    pairs = pairs.take(slice(None, None, 1 + len(pairs) // _PAIRS))
    expected = raw_columns(term, pairs, [])

    def differing(asked: Pairs) -> list[str]:
        return [
            name
            for name, found in raw_columns(term, asked, list(expected)).items()
            if not np.allclose(found, expected[name][: len(asked)], 1e-4, 1e-6 * _size(found), equal_nan=True)
        ]

    if names := differing(pairs.take(slice(1 + len(pairs) // 4))):
        raise ValueError(
            f"{term.name}.columns gave a pair another {some(names)} among other pairs. A value must depend "
            "on its own pair alone; the fit centres and scales the columns itself."
        )
    swapped = replace(pairs, ends=pairs.ends[:, ::-1], rows=pairs.rows[:, ::-1])
    if not (swapped.directed or swapped.two_mode) and (names := differing(swapped)):
        raise ValueError(
            f"{term.name}.columns gave another {some(names)} for (b, a) than for (a, b), so its effect would "
            "depend on the order of the table's rows. Make it symmetric, as with abs(), or use directed=True."
        )


def _size(column: np.ndarray) -> float:
    return float(np.abs(np.nan_to_num(column)).max())
