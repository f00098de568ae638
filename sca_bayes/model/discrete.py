"""A pair's discrete sites, as a chain: under the prior, and exactly given the pair's label.

`s_k` says whether component k finds the pair alike. `any_k` is the OR of the leak and the first k
components; carrying it makes the cost of enumeration linear in K.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import pyro
import pyro.distributions as dist
import torch
from pyro.ops.indexing import Vindex

from sca_bayes.chance import IMPOSSIBLE, Chance, both, either
from sca_bayes.observations.link import Bernoulli


class Chain(NamedTuple):
    """Log odds along the chain. They are (S, P), or (K, S, P) by component, for S imputations of blanks."""

    imputation: torch.Tensor
    leak: torch.Tensor
    s: torch.Tensor  # while nothing has fired
    s_after_firing: torch.Tensor
    fires: torch.Tensor  # given s = 1, while nothing has fired

    @classmethod
    def prior(cls, alike: Chance, strength: Chance, leak: Chance, weights: torch.Tensor) -> "Chain":
        """`weights` are the logs of the imputations' chances."""
        s = alike.log_odds
        return cls(weights, leak.log_odds, s, s, strength.log_odds)

    @classmethod
    def given(cls, labels: Any, alike: Chance, strength: Chance, leak: Chance, weights: Any) -> "Chain":
        """The exact posterior, which is EM's E-step. The offset has no part in it but through the `weights`.

        Once something has fired, the label says no more, and `s_k` follows its prior p_k. Until then, with
        R_k the chance that a component after k fires, the odds are:

                        a link                                          a non-link
            leak        leak / ((1 - leak) R_0)                         0
            s_k         p_k (w_k + (1 - w_k) R_k) / ((1 - p_k) R_k)     p_k (1 - w_k) / (1 - p_k)
            k fires     w_k / ((1 - w_k) R_k)                           0
        """
        linked, shape = torch.as_tensor(labels == 1, device=leak.yes.device), alike.yes.shape[1:]
        later = [Chance(leak.yes.new_full(shape, IMPOSSIBLE), leak.yes.new_zeros(shape))]
        for fires in reversed(list(zip(*both(alike, strength)))):
            later.insert(0, either(Chance(*fires), later[0]))
        link, rest = either(leak, later[0]), torch.stack([each.yes for each in later])[1:]
        needed = torch.logaddexp(strength.yes, strength.no + rest) - rest
        return cls(
            imputation=weights + torch.where(linked, link.yes, link.no),
            leak=torch.where(linked, leak.log_odds - later[0].yes, IMPOSSIBLE),
            s=alike.log_odds + torch.where(linked, needed, strength.no),
            s_after_firing=alike.log_odds,
            fires=torch.where(linked, strength.log_odds - rest, IMPOSSIBLE),
        )

    def counts(self) -> list[torch.Tensor]:
        """How often it has: s = 1, s = 0; an alike component fire, not fire; the leak fire, not fire.

        With `waiting` the chance that nothing has fired before k, and `done` its complement:

            s = 1: waiting σ(s) + done p        fires: waiting σ(s) σ(fires)
        """
        weight, sigmoid = self.imputation.softmax(0), torch.sigmoid
        first = sigmoid(self.s) * sigmoid(self.fires)
        held_back = sigmoid(self.s) * sigmoid(-self.fires)
        passes = torch.cat([sigmoid(-self.leak)[None], held_back + sigmoid(-self.s)])
        waiting = weight * passes.cumprod(0)[:-1]
        done = torch.cat([(weight * sigmoid(self.leak))[None], waiting * first]).cumsum(0)[:-1]
        return [
            waiting * sigmoid(self.s) + done * sigmoid(self.s_after_firing),
            waiting * sigmoid(-self.s) + done * sigmoid(-self.s_after_firing),
            waiting * first,
            waiting * held_back,
            weight * sigmoid(self.leak),
            weight * sigmoid(-self.leak),
        ]


def sample_chain(chain: Chain, then: Callable[[torch.Tensor], Any] = lambda fired: None) -> Any:
    """Call it in the pairs' plate. `then` gets the last OR, while Pyro still knows its dimension."""
    imputation = None
    if len(chain.imputation) > 1:
        choice = dist.Categorical(logits=chain.imputation.movedim(0, -1))
        imputation = pyro.sample("imputation", choice, infer={"enumerate": "parallel"})

    def pick(values: torch.Tensor) -> torch.Tensor:
        return values[0] if len(values) == 1 else Vindex(values.movedim(0, -1))[..., imputation]

    fired, found = _enumerated("any_0", pick(chain.leak)), None
    for k in pyro.markov(range(len(chain.s) + 1)):
        if k == len(chain.s):
            found = then(fired)
            continue
        odds = pick(chain.s[k])
        if chain.s_after_firing is not chain.s:
            odds = torch.where(fired == 1, pick(chain.s_after_firing[k]), odds)
        fires = torch.where(_enumerated(f"s_{k}", odds) == 1, pick(chain.fires[k]), IMPOSSIBLE)
        fired = _enumerated(f"any_{k + 1}", torch.where(fired == 1, -IMPOSSIBLE, fires))
    return found


def _enumerated(name: str, logits: torch.Tensor) -> torch.Tensor:
    return pyro.sample(name, Bernoulli(logits=logits), infer={"enumerate": "parallel"})
