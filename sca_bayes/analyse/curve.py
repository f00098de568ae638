"""A link's log odds along one covariate or trait."""

from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.analyse.effects import coefficient_draws, get_doubling_step
from sca_bayes.errors import FitWarning, some, warn
from sca_bayes.posterior.intervals import summarise
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.terms import Bends, Covariates, Traits, variables
from sca_bayes.terms.pairs import Pairs

_POINTS = 60
_TRIMMED = 0.005  # of the training values at each end, where a curve would rest on a pair or two


def curve_names(posterior: Posterior, group: int) -> list[str]:
    """The variables that have a linear coefficient."""
    labels, known = posterior.terms[group].labels(), variables.variables(_sample(posterior, group))
    return [name for name, variable in known.items() if _line(name, variable) in labels]


def _line(name: str, variable: variables.Variable) -> tuple[str, str]:
    return (
        (Traits.__name__, name.removesuffix(variables.TRAIT))
        if variable.ends
        else (Covariates.__name__, name)
    )


def _sample(posterior: Posterior, group: int) -> Pairs:
    return variables.sample_of(
        Pairs.of(posterior.items, posterior.groups, group, posterior.groups.latest(group).pairs)
    )


def curve(posterior: Posterior, name: str, interval: float = 0.9, *, layer: Any = None) -> pd.DataFrame:
    """A link's log odds along one covariate or numeric trait, with its bends and all else at its mean.

    Args:
        name: as in `effects`. A trait's curve is for one end of the pair.

    Returns:
        (values, 4): value, in your units, and the mean, lower and upper of the log odds. They are
        relative to the mean over training pairs.
    """
    table = curve_table(posterior, posterior.group(layer), name, interval)
    if not table.attrs["may_bend"] and len(table) > 2:
        warn(f"The model holds {name!r} to a line. To let it bend, add terms.Bends([{name!r}]).", FitWarning)
    return table


def curve_table(posterior: Posterior, group: int, name: str, interval: float) -> pd.DataFrame:
    if name not in (known := curve_names(posterior, group)):
        raise ValueError(
            f"{name!r} is no covariate or numeric trait of the fit; it has {some(known, 20) or 'none'}."
        )
    variable = variables.variables(sample := _sample(posterior, group))[name]
    given, read = variable.as_given(sample).ravel(), variable.values(sample).ravel()
    distinct, first = np.unique(given[np.isfinite(given)], return_index=True)
    grid, is_logarithmic = distinct, False
    if len(distinct) > _POINTS // 4:
        low, high = np.nanquantile(given, [_TRIMMED, 1 - _TRIMMED])
        is_logarithmic = low > 0 and get_doubling_step(posterior, *_line(name, variable)) is not None
        grid = (np.geomspace if is_logarithmic else np.linspace)(low, high, _POINTS)
    at = np.interp(grid, distinct, read[np.isfinite(given)][first])  # a heavy-tailed trait is read warped

    line = _line(name, variable)
    columns = {line: (at - np.nanmean(read)) / (get_doubling_step(posterior, *line) or 1.0)}
    for term in posterior.terms[group].terms:
        if isinstance(term, Bends):
            columns |= {(term.name, label): values for label, values in term.along(name, at).items()}
    labels, draws = coefficient_draws(posterior, group, every=True)
    parts = [np.outer(draws[:, j], columns[label]) for j, label in enumerate(labels) if label in columns]
    found = summarise(np.sum(parts, axis=0), interval)
    table = pd.DataFrame({"value": grid} | {key: found[key] for key in ("mean", "lower", "upper")})
    table.attrs = {"name": name, "may_bend": len(parts) > 1, "is_logarithmic": is_logarithmic}
    return table


def is_bent(table: pd.DataFrame) -> bool:
    """Whether a curve's nearest straight line leaves its interval."""
    x = (np.log(table["value"]) if table.attrs["is_logarithmic"] else table["value"]).to_numpy()
    line = np.polynomial.Polynomial.fit(x, table["mean"], 1)(x)
    return bool(table.attrs["may_bend"] and ((line < table["lower"]) | (line > table["upper"])).any())
