"""Drawing a term's coefficients, of which some may have priors by name, in the user's units."""

from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import MISSING
from math import inf

import torch

from sca_bayes.errors import some
from sca_bayes.priors.base import Hyperparameter, check, draw
from sca_bayes.terms.base import Term


def priors_by_name(term: Term) -> Mapping[str, Hyperparameter]:
    return term.prior if isinstance(term.prior, Mapping) else {}


def check_priors(term: Term) -> None:
    if not isinstance(term.prior, Mapping):
        check(f"{term.name}.prior", term.prior, low=-float("inf"))
    for name, prior in priors_by_name(term).items():
        check(f"{term.name}.prior[{name!r}]", prior, low=-float("inf"))


def check_names(term: Term, columns: Collection[str]) -> None:
    if unknown := [name for name in priors_by_name(term) if name not in columns]:
        raise ValueError(
            f"{term.name} has a prior for {some(unknown)}, but its columns that vary in these data are "
            f"{some(list(columns), 20) or 'none'}."
        )


def sample_coefficients(term: Term, names: list[str], scales: list[float]) -> torch.Tensor:
    """Per standard deviation of each column. `scales` are those, in the columns' own units."""
    named = priors_by_name(term)
    rest = [name for name in names if name not in named]
    found = _with_usual_prior(term).sample(list(rest)) if rest else torch.zeros(0)
    if getattr(found, "shape", None) != (len(rest),):
        raise ValueError(
            f"{term.name}.sample must return a tensor with a coefficient for each of its {len(rest)} "
            f"columns that vary, not {getattr(found, 'shape', found)!r}."
        )
    if len(rest) == len(names):
        return found
    return torch.stack(
        [
            scale * draw(f"{term.name}_coefficient_{name}", named[name], linear=True, unit=1 / scale)
            if name in named
            else found[rest.index(name)]
            for name, scale in zip(names, scales)
        ]
    )


def support(term: Term, name: str, scale: float) -> tuple[float, float]:
    """What a coefficient's prior allows, per unit of its column; anything, if the term draws its own."""
    named = priors_by_name(term)
    usual = _with_usual_prior(term).prior if term.has_plain_prior else None
    found, unit = getattr(named.get(name, usual), "support", None), 1 if name in named else scale
    found = getattr(found, "base_constraint", found)
    low, high = (
        torch.as_tensor(getattr(found, *side)) for side in [("lower_bound", -inf), ("upper_bound", inf)]
    )
    return low.min().item() / unit, high.max().item() / unit


def _with_usual_prior(term: Term) -> Term:
    """For the columns that a dict of priors leaves out."""
    if not isinstance(term.prior, Mapping):
        return term
    make = getattr(getattr(term, "__dataclass_fields__", {}).get("prior"), "default_factory", MISSING)
    usual, other = type(term).prior if make is MISSING else make(), copy(term)  # type: ignore[operator]
    other.prior = Term.prior if isinstance(usual, Mapping) else usual
    return other
