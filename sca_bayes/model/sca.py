"""The model that users build."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, fields, replace
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import pyro.distributions as dist

from sca_bayes.data.pair_data import PairData
from sca_bayes.data.training import prepare, prepare_pairs
from sca_bayes.devices import copy_to_cpu, make_cpu_factory, use_cpu_by_default
from sca_bayes.errors import TooLargeError, require_count, setting
from sca_bayes.isolation import alone
from sca_bayes.model import simulation
from sca_bayes.model.assembly import assemble, settled
from sca_bayes.model.prior_checks import check_possible
from sca_bayes.model.simulation import Parameters
from sca_bayes.priors import OR, Gate, ItemEffects, MetricPrior, NoisyOR, Positions, RaterEffects, Shift
from sca_bayes.priors.base import Hyperparameter, Prior, check, describe
from sca_bayes.priors.combinators import require_metric_prior
from sca_bayes.terms import Term
from sca_bayes.terms.coefficients import check_priors

MAX_COMPONENTS = 200


@dataclass(frozen=True, repr=False)
class SCA:
    """Two items are linked if any of K latent metrics finds them alike. A model holds priors, never a fit.

    Settings left at None are chosen from the training data, and the printed result shows the choice.
    But with a `metric` or the gate `OR`, the model is as written, they are off, and the decay is the
    poster's. To change one part and keep the others, use `replace`.

    Args:
        n_components: K, the components offered, at most 200. Under `NoisyOR`, spare ones switch off. With 0,
            a null model, only the leak, item effects and terms are left.
        metric: a `priors.MetricPrior` on the (K, D, D) metrics.
        gate: a `priors.Gate` on the (K,) strengths and the leak.
        bias: a number or a distribution for each of the (K,) biases: about the distance at which a
            component stops finding items alike.
        item_effects: whether items have an (N,) popularity of their own; or a `priors.ItemEffects`.
        positions: whether items have latent coordinates beside their features; or a `priors.Positions`.
        terms: a list of `terms.Term`, which add to a pair's log odds; [] for none.
        shift: on directed pairs, whether components prefer a difference between the ends; or a
            `priors.Shift`.
        decay: a number or a distribution for the power of every distance. With 1, the poster's, likeness
            falls like a Gaussian; with 0.5, exponentially. `SCA()` learns it.
        graph_terms: False leaves out the terms that read the very network that is predicted. That is the
            model for explanation: a true likelihood, in which a column keeps its whole effect.
        rater_effects: whether raters have strengths and habits of their own; or a `priors.RaterEffects`.
            They do under any model, if the data say who judged.

    Example:
        >>> default = sca.SCA()
        >>> posters = sca.SCA(5, sca.priors.LowRank(rank=5), sca.priors.OR())
        >>> default.replace(metric=sca.priors.Diagonal()).metric == sca.priors.Diagonal()
        True
    """

    n_components: int | None = None
    metric: MetricPrior | None = None
    gate: Gate = field(default_factory=NoisyOR)
    bias: Hyperparameter = field(default_factory=make_cpu_factory(dist.Normal, 0.0, 4.0))
    item_effects: bool | ItemEffects | None = None
    positions: bool | Positions | None = field(default=None, kw_only=True)
    terms: Sequence[Term] | None = field(default=None, kw_only=True)
    shift: bool | Shift | None = field(default=None, kw_only=True)
    decay: Hyperparameter | None = field(default=None, kw_only=True)
    graph_terms: bool = field(default=True, kw_only=True)
    rater_effects: bool | RaterEffects | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        # Someone who writes out the metric, or takes the poster's gate, wants the model as written.
        if self.metric is not None or isinstance(self.gate, OR):
            off = {"item_effects": False, "positions": False, "shift": False, "terms": (), "decay": 1.0}
            vars(self).update({name: value for name, value in off.items() if getattr(self, name) is None})
        self._check()

    @use_cpu_by_default()
    def _check(self) -> None:
        vars(self).update(copy_to_cpu(vars(self), Prior))  # distributions made under a CUDA default device
        if self.n_components is not None:
            require_count("n_components", self.n_components, minimum=0)
            if self.n_components > MAX_COMPONENTS:
                raise TooLargeError(
                    f"{self.n_components:,} components would take too long to fit: "
                    + setting("n_components", text="n_components")
                    + f" must be at most {MAX_COMPONENTS}. Ten is usually enough."
                )
        if self.metric is not None:
            require_metric_prior("metric", self.metric)
        if not isinstance(self.gate, Gate):
            raise TypeError(
                f"gate must be an instance of a Gate, such as priors.NoisyOR(), not {self.gate!r}."
            )
        check("bias", self.bias, low=-np.inf)
        if self.decay is not None:
            check("decay", self.decay)
        parts = {"item_effects": ItemEffects, "positions": Positions, "shift": Shift}
        for name, kind in (parts | {"rater_effects": RaterEffects}).items():
            if not isinstance(value := getattr(self, name), (bool, kind, type(None))):
                raise TypeError(f"{name} must be True, False or a priors.{kind.__name__}, not {value!r}.")
        if not isinstance(self.graph_terms, bool):
            raise TypeError(f"graph_terms must be True or False, not {self.graph_terms!r}.")
        if self.terms is not None:
            _check_terms(self.terms)
            object.__setattr__(self, "terms", tuple(self.terms))
        if isinstance(self.gate, OR) and self.n_components == 0:
            raise ValueError("With no components only the leak can link, and OR has none. Use NoisyOR.")
        if self.n_components == 0 and (self.metric or self.positions or self.shift):
            raise ValueError(
                "A metric, positions and a shift belong to components, and "
                + setting("n_components", 0, "SCA(0)")
                + " has none."
            )

    @use_cpu_by_default()
    def for_data(self, data: PairData) -> "SCA":
        """The same model with every default settled as `fit` would settle it for these data."""
        return settled(self, *prepare(data))[0]

    def replace(self, **changes: Any) -> "SCA":
        """A model with these settings changed and the rest kept, whether settled or still to be chosen."""
        if unknown := [name for name in changes if name not in vars(self)]:
            raise TypeError(f"SCA has no setting {unknown[0]!r}.")
        if changes.get("n_components") == 0:
            changes = dict.fromkeys(["metric", "positions", "shift"]) | changes
        vars(other := copy(self)).update(changes)
        other._check()
        return other

    def _settings(self) -> dict[str, str]:
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        if self.graph_terms:
            del values["graph_terms"]
        if self.rater_effects is None:
            del values["rater_effects"]
        values["terms"] = None if self.terms is None else list(self.terms)
        return {name: "from the data" if value is None else describe(value) for name, value in values.items()}

    def __repr__(self) -> str:
        return "SCA(\n" + "".join(f"    {name}={text},\n" for name, text in self._settings().items()) + ")"

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{name}</th><td style="text-align:left"><code>{escape(text)}</code></td></tr>'
            for name, text in self._settings().items()
        )
        return f"<table><caption>SCA model</caption>{rows}</table>"

    @use_cpu_by_default()
    def program(self, data: PairData, *, enumerate_latents: bool = True, observed: bool = True) -> Any:
        """The model as a Pyro callable that takes no arguments, for Pyro's own tools.

        Args:
            data: the P pairs, which form the plate "pair". Where its non-links are a thin sample, the
                near misses that `fit` adds follow them there, so that the density is the same.
            enumerate_latents: True samples each (P,) `s_k`, marked for `TraceEnum_ELBO`. False sums them
                out on the fast path, which leaves continuous sites only: the one for `MCMC` and autoguides.
            observed: False runs forward, sampling the (P,) site "link" and returning it. There are then no
                links for graph terms to read, so they add nothing.
        """
        program = assemble(self, *prepare(data, near_misses=observed))[1]
        if observed:
            check_possible(program)
        program = program if observed else simulation.forward(program)
        return replace(program, enumerate_latents=enumerate_latents)

    @use_cpu_by_default()
    def simulate(
        self, features: Any, pairs: Any, params: Parameters | None = None, seed: int = 0
    ) -> np.ndarray:
        """Draw (P,) labels, 0 or 1, for (P, 2) pairs of ids in the (N, D) `features`.

        The parameters are `params`, or else one draw from the prior. There are no links yet for
        graph terms to read, so they add nothing.
        """
        rows, groups = prepare_pairs(features, pairs)
        with alone(seed):
            if params is None:
                program = assemble(self, rows, groups)[1]
                rows, drawn = program.likelihood.rows, simulation.draw_prior(program)
            else:
                drawn = simulation.encoded(params, rows)
            probability = simulation.link_log_odds(drawn, rows, groups[0].observation).sigmoid().numpy()
        return (np.random.default_rng(seed).random(len(probability)) < probability).astype(np.int8)

    def prior_predictive(self, data: PairData, draws: int = 200, seed: int = 0) -> pd.DataFrame:
        """What networks does the prior expect on these items? `plots.prior_predictive` draws the answer.

        Graph terms have no links to read, and add nothing. Layers and waves are averaged.

        Returns:
            A row per draw: `density`, the fraction of all pairs that it links, and `observed`, the data's
            own; both are corrected for sampled non-links. Then the other statistics of
            `Result.goodness_of_fit`, up to 200,000 pairs. `attrs["observed"]` has the data's own of each.
        """
        require_count("draws", draws)
        with alone(seed):
            return simulation.prior_statistics(simulation.forward(assemble(self, *prepare(data))[1]), draws)


def _check_terms(terms: Any) -> None:
    if not isinstance(terms, Sequence) or not all(isinstance(term, Term) for term in terms):
        raise TypeError(
            f"terms must be a list of instances of Term, such as [terms.Closure()], not {terms!r}."
        )
    names = [term.name for term in terms]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"Two terms are named {repeated[0]}; merge them, or give one a `name` of its own.")
    for term in terms:
        check_priors(term)
