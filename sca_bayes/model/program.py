"""SCA as a Pyro program."""

from dataclasses import dataclass

import numpy as np
import pyro
import torch

from sca_bayes.backend import reference
from sca_bayes.backend.likelihood import Likelihood
from sca_bayes.backend.log_odds import log_odds
from sca_bayes.backend.params import Params, Tensors
from sca_bayes.chance import IMPOSSIBLE, Chance, log_add
from sca_bayes.data.rows import Rows
from sca_bayes.devices import use_cpu_by_default
from sca_bayes.model.discrete import Chain, sample_chain
from sca_bayes.model.joint_prior import JointPrior
from sca_bayes.model.particles import for_each_particle, particle_shape
from sca_bayes.observations.link import Bernoulli


@dataclass(frozen=True, eq=False)
class Program:
    """A Pyro model that takes no arguments."""

    prior: JointPrior
    likelihood: Likelihood
    enumerate_latents: bool
    observed: bool = True

    @use_cpu_by_default()
    def __call__(self) -> torch.Tensor | None:
        if shape := particle_shape():
            params = Params(**for_each_particle(lambda: self.sample_prior().parts(), shape))
        else:
            params = self.sample_prior()
        if self.enumerate_latents or not self.observed:
            # The particles' last axis is that of the pairs' plate.
            params = params.map(lambda part: part.reshape(*shape[:-1], *part.shape[1:])) if shape else params
            return sample_links(params, self.likelihood, self.observed)
        pyro.factor("link", self.log_likelihood(params).reshape(shape))
        return None

    def sample_prior(self) -> Tensors:
        return self.prior.sample(len(self.likelihood.rows.touched))

    def log_likelihood(self, params: Tensors) -> torch.Tensor:
        return self.likelihood.as_torch(params)


def sample_links(params: Tensors, pairs: Likelihood, observed: bool = True) -> torch.Tensor:
    """The sites of the plate "pair". Any leading axes of the parameters go just before it."""
    rows, observation = pairs.rows, pairs.observation
    gate, (plain, offset, *_) = causes(params, rows.compared), log_odds(params, rows)
    labels = torch.tensor(rows.labels).to(offset) if observed else None
    plate = pyro.plate("pair", len(rows.compared), dim=-1)
    if not observation.is_binary:  # a value depends on the chance of a link, not on one draw of it
        with plate, pyro.markov():
            sample_chain(Chain.prior(*gate))
        odds, own = observation.combined(plain, offset), params.observation_at(torch.tensor(rows.level))
        with plate if rows.choice is None else pyro.plate("triplet", len(rows), dim=-1):
            return pyro.sample("link", observation.distribution(odds, own), obs=labels)
    # Outside any `markov`, the first sites would claim dimensions that a guide's chain recycles.
    with plate, pyro.markov():
        if labels is None and offset.any():  # η acts on the link itself, so the causes follow from it
            labels = pyro.sample("link", Bernoulli(logits=plain + offset))
            sample_chain(Chain.given(labels, *gate))
            return labels
        link = sample_chain(
            Chain.prior(*gate),
            lambda fired: pyro.sample("link", Bernoulli(logits=(1 - 2 * fired) * IMPOSSIBLE), obs=labels),
        )
        has_offset = params.coefficients is not None or params.offset_loading is not None
        if labels is not None and (has_offset or rows.rates.min() < 1):
            pyro.factor("odds", odds_factor(plain, labels, offset, rows.rates))
        return link


def odds_factor(
    plain: torch.Tensor, labels: torch.Tensor, offset: torch.Tensor, rates: np.ndarray
) -> torch.Tensor:
    """What turns the poster's log P₀(y) into log P(y): y η - log(1 - P₀ + P₀ e^η), with -log ρ added to η."""
    offset, link = offset - torch.as_tensor(np.log(rates)).to(offset), Chance.of(plain)
    return labels * offset - log_add(link.yes + offset, link.no)


def causes(params: Tensors, rows: Rows) -> tuple[Chance, Chance, Chance, torch.Tensor]:
    """P(s_k = 1), the strengths, the leak and the imputations' log weights, for all rows at once."""
    (d,) = reference.distances(params, rows, [block := rows.layout.whole])
    gate = reference.causes(params, block, d)
    return *gate, reference.imputation_weights(gate, reference.offsets(params, rows), rows, block)
