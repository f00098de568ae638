"""Answers about pairs with an unseen end: a learned mean, and the model's own draws around it."""

from collections.abc import Iterator

import numpy as np
import torch

from sca_bayes.data.rows import Rows
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.posterior.roles import pooled_reasons
from sca_bayes.predict.one_draw import own_parameters, reader, usual_parameters, with_terms
from sca_bayes.predict.unseen import hiding
from sca_bayes.predict.unseen.company import Company
from sca_bayes.predict.unseen.own_view import own_view
from sca_bayes.predict.unseen.shifts import shifts_to

_SURE = 25.0  # log odds


def learns(posterior: Posterior) -> bool:
    """A model that its user wrote without graph terms is simply run forward for an unseen item."""
    run = posterior.run
    if posterior.groups[0].is_judged:  # there is no network to learn from
        return False
    return posterior.terms.uses_graph or ("terms" in run.chosen and "graph_terms" not in run.model)


def is_learned(posterior: Posterior, rows: Rows) -> np.ndarray:
    return np.logical_or(*rows.is_unseen.T) if learns(posterior) else np.zeros(len(rows), bool)


def prepare(posterior: Posterior, rows: Rows) -> None:
    """Learns what these rows need, so that the cores that share them need not each do so."""
    for group in np.unique(rows.group[is_learned(posterior, rows)]).tolist():
        Learned.of(posterior).lessons(posterior.level(group))
        Learned.of(posterior).company(posterior.level(group))


class Learned:
    """What a fit has learned from hidden items, when it is first needed."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior = posterior
        self._lessons: dict[int, dict[int, hiding.Lesson]] = {}
        self._companies: dict[int, Company] = {}

    @staticmethod
    def of(posterior: Posterior) -> "Learned":
        return posterior.derived.setdefault(Learned, Learned(posterior))

    def lessons(self, group: int) -> dict[int, hiding.Lesson]:
        """By which end is new."""
        posterior = self._posterior
        shared = next(n for n in posterior.groups.sharing_terms if min(group, len(posterior.groups) - 1) in n)
        if shared[0] not in self._lessons:
            fitted = [n for n in shared if n in posterior.fitted_groups]
            self._lessons[shared[0]] = hiding.learn(posterior, fitted)
        return self._lessons[shared[0]]

    def company(self, group: int) -> Company:
        if group not in self._companies:
            self._companies[group] = hiding.company(self._posterior, group)
        return self._companies[group]

    def answers(self, rows: Rows, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For rows of one group, (P,) answers on the additive scale, and (draws, P) errors of theirs."""
        group, view = self._posterior.level(rows.group[0]), own_view(self._posterior, rows, rows.is_unseen)
        found, errors = view.sum(axis=1), np.zeros((len(draws), len(rows)))
        items, known = rows.items.in_group(group), rows.items.derived.setdefault(("lookalikes", group), {})
        for new_end, index, pairs in hiding.by_new_end(rows, rows.is_unseen):
            if new_end not in self.lessons(group):  # too few items to hide two that were judged together
                continue
            regression, doubt = self.lessons(group)[new_end]
            of_company = self.company(group).columns(items, pairs, new_end, known)
            x = regression.design(hiding.columns_of(view[index], of_company, 1.0))
            found[index] = regression.answers(found[index], x)
            if len(draws) > 1:
                noise = np.random.default_rng(0).standard_normal((draws.max() + 1, x.shape[1]))[draws]
                by_graph = doubt.sample(found[index], rows.take(index), draws)
                errors[:, index] = noise @ regression.root.T @ x.T + by_graph
        return found.clip(-_SURE, _SURE), errors


def by_draw(posterior: Posterior, rows: Rows, draws: np.ndarray, reasons: bool) -> Iterator[np.ndarray]:
    """For rows of one group, what `evaluate` gives, draw after draw.

    Each draw has the unseen ends' effects and positions from the prior. All of a pair's draws are then
    shifted alike, until their mean is the learned one, so a ranking has no Monte Carlo error.
    """
    observation, (means, values) = posterior.observation, Learned.of(posterior).answers(rows, draws)
    if len(draws) > 1 or reasons:
        params = reader(posterior, rows := with_terms(posterior, rows))
    for own, draw in zip(values, draws.tolist() if len(draws) > 1 else []):
        found = posterior.log_odds(params[draw], rows)
        plain = observation.to_additive(torch.from_numpy(found.plain).double()).numpy()
        np.clip(own + plain + found.offset, -_SURE, _SURE, out=own)
    values += _shifts(posterior, values, means, draws)
    for own, draw in zip(values, draws.tolist()):
        lines = [observation.from_additive(torch.from_numpy(own)).numpy()]
        if reasons:
            found = posterior.log_odds(params[draw], rows, "reasons")
            lines.append(pooled_reasons(found, posterior.draws.roles[draw]))
        yield np.vstack(lines)


def _shifts(posterior: Posterior, values: np.ndarray, means: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """(P,) that give (draws, P) values these means, as chances or as expected counts."""
    observation = posterior.observation
    if not observation.shifts_odds:
        parts = (values, own_parameters(posterior, draws)), (means, usual_parameters(posterior))
        found, wanted = (
            observation.mean(observation.from_additive(torch.from_numpy(x)), own) for x, own in parts
        )
        return (wanted / found.mean(0)).log().numpy()
    return shifts_to(means, values)
