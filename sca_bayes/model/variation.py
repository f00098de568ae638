"""How layers, waves or raters differ around the parameters that they share.

A layer or a wave has a level, which moves the log odds of all its strengths and of its leak, and a further
move for each. The spreads are fixed: the data pin a level closely, and a learned scale would then mix slowly.
"""

from dataclasses import dataclass, replace

import pyro.distributions as dist
import torch

from sca_bayes.backend.params import Tensors
from sca_bayes.observations import Observation
from sca_bayes.priors import RaterEffects
from sca_bayes.priors.base import Hyperparameter, draw
from sca_bayes.priors.latents import LatentLayout

_APART, _CLOSE = 1.5, 0.3  # the sds of moves in log odds: between relations, and from wave to wave
_NEXT_LEVEL = 0.2  # the sd by which a wave to come differs from the one that it is like
_SHARPNESS = 20.0  # a softmax of standard normals times this all but picks one


@dataclass(frozen=True)
class Variation:
    """A single network has none."""

    count: int

    def layout(self, common: LatentLayout) -> LatentLayout:
        return common

    def sample(self, common: Tensors) -> Tensors:
        """From one group's strengths, leak and loading, to each group's followed by those common ones."""
        return common


class AmongLayers(Variation):
    """An item's effect has a common part, and a part of its own in each layer."""

    def layout(self, common: LatentLayout) -> LatentLayout:
        return replace(common, shape=(1 + self.count, *common.shape)) if common.role == "offsets" else common

    def sample(self, common: Tensors) -> Tensors:
        gates = _moved(common, "layer", torch.full((self.count,), _APART))
        if (loading := common.offset_loading) is not None:
            declared = {"variance_component": True, "per_component": False}
            ratio = draw("layer_effect_ratio", dist.LogNormal(-0.3, 0.7), self.count, **declared)
            own = torch.eye(self.count + 1, self.count) * ratio
            weights = torch.cat([torch.ones(self.count + 1, 1), own], 1)
            loading = (weights[..., None, None] * loading).flatten(1, 2)
        return _with_common(common, gates, loading)


class AmongWaves(Variation):
    """The first wave has no history, and holds all that the unseen waves before it built up.

    So its level is its own, and the items' effects are larger in it by a learned ratio (Heckman, 1981). Were
    it only read as history, its degrees would pass for a cause of the later ties that those effects make.

    After the last wave comes the next, which in each draw is like one of those that had a history. A normal
    around them all would put weight on mixtures never seen, and far overstate a sparse network.
    """

    def sample(self, common: Tensors) -> Tensors:
        gates = _moved(common, "wave", torch.tensor([_APART] + [_CLOSE] * (self.count - 1)))
        like = draw("next_wave_like", dist.Normal(0.0, 1.0), self.count - 1, per_component=False)
        weights, move = (_SHARPNESS * like).softmax(0), draw("next_wave_level", dist.Normal(0.0, _NEXT_LEVEL))
        gates = torch.cat([gates, _shifted(weights @ gates[1:], move)[None]])
        if (loading := common.offset_loading) is not None:
            ratio = draw("first_wave_effect_ratio", dist.LogNormal(0.3, 0.4), variance_component=True)
            loading = torch.cat([ratio * loading, loading.expand(self.count + 1, -1, -1)])
        return _with_common(common, gates, loading)


@dataclass(frozen=True)
class AmongRaters(Variation):
    """The levels are a new rater, each of the `count` raters, and then what they share.

    What they share is the mean of those who answered. Were it the mean of all who might have, it could trade
    off against every rater's own move at once, and chains would crawl along that ridge.
    """

    effects: RaterEffects
    observation: Observation

    def _moves(self, name: str, prior: Hyperparameter, *shape: int) -> torch.Tensor:
        """(..., 1 + count)."""
        if prior == 0:
            return torch.zeros(*shape, 1 + self.count)
        scale, standard = draw(f"rater_{name}_scale", prior, variance_component=True), dist.Normal(0.0, 1.0)
        raw = draw(f"rater_{name}_raw", standard, *shape, 1 + self.count, per_component=bool(shape))
        return scale * (raw - raw[..., 1:].mean(-1, keepdim=True))

    def sample(self, common: Tensors) -> Tensors:
        count, usual = len(common.bias), self.observation.habits
        habits = {name: sd * self._moves(name, self.effects.habits) for name, sd in usual.items()}
        moves = torch.zeros(1, 1 + self.count)  # of the leak
        if count:
            moves = torch.cat([self._moves("strength", self.effects.scale, count), moves])
        moves = moves + habits["level"] if self.observation.is_binary else moves
        gates = _shifted(torch.cat([common.strength[0], common.leak]), moves.T)
        if (shared := common.observation) is not None:
            own = self.observation.with_habits(shared[0], habits)
            common = replace(common, observation=torch.cat([own, shared]))  # type: ignore[list-item]
        return _with_common(common, gates, common.offset_loading)


BY_NOUN: dict[str | None, type[Variation]] = {None: Variation, "layer": AmongLayers, "wave": AmongWaves}


def _moved(common: Tensors, noun: str, spreads: torch.Tensor) -> torch.Tensor:
    """(groups, K + 1): each group's strengths, then its leak."""

    def standard(name: str, *shape: int) -> torch.Tensor:
        declared = {"per_component": len(shape) > 1, "linear": True}
        return draw(f"{noun}_{name}_raw", dist.Normal(0.0, 1.0), *shape, **declared)

    level, count = standard("level", len(spreads)), len(common.bias)
    own = [standard("strength", count, len(spreads))] if count else []
    moves = spreads * (level + torch.cat([*own, standard("leak", len(spreads))[None]]))
    return _shifted(torch.cat([common.strength[0], common.leak]), moves.T)


def _with_common(common: Tensors, gates: torch.Tensor, loading: torch.Tensor | None) -> Tensors:
    strength, leak = torch.cat([gates[:, :-1], common.strength]), torch.cat([gates[:, -1], common.leak])
    return replace(common, strength=strength, leak=leak, offset_loading=loading)


def _shifted(chance: torch.Tensor, moves: torch.Tensor) -> torch.Tensor:
    """With its odds times e^moves. A chance of 0 or 1 stays."""
    raised = chance * moves.exp()
    return raised / (1 - chance + raised)
