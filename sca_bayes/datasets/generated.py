"""Networks generated from known parameters."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from scipy.optimize import brentq
from scipy.special import expit

from sca_bayes.backend import reference
from sca_bayes.chance import Chance
from sca_bayes.data.encode.features import find_columns
from sca_bayes.data.pair_data import PairData
from sca_bayes.data.pairs import PairSpace
from sca_bayes.data.read.pair_tables import as_id_pairs
from sca_bayes.data.read.tables import locate
from sca_bayes.data.training import prepare_pairs
from sca_bayes.devices import use_cpu_by_default
from sca_bayes.errors import require_choice, require_count
from sca_bayes.model.simulation import Parameters, encoded, link_log_odds
from sca_bayes.observations import Link
from sca_bayes.priors.metric import Metric


@dataclass(frozen=True, eq=False)
class Generated:
    """A generated network and its truth.

    Attributes:
        data: the labelled pairs.
        params: the true parameters, in the units of the features.
        popularity: (N,), or None. A pair's two add to the log odds of the strengths, which no `SCA` has, so
            a fit to these data meets a truth outside its model.
    """

    data: PairData
    params: Parameters
    popularity: np.ndarray | None = None

    @property
    def metrics(self) -> np.ndarray:
        """The true (K, D, D) metrics."""
        return self.params.metric.matrices().numpy()

    def probability(self, pairs: Any) -> np.ndarray:
        """The true (P,) link probabilities of (P, 2) pairs of ids."""
        rows = locate(self.data.ids, as_id_pairs(pairs))
        return _probability(self.data.features, rows, self.params, self.popularity)


@use_cpu_by_default()
def _probability(features: Any, pairs: np.ndarray, known: Parameters, popularity: Any = None) -> np.ndarray:
    rows = prepare_pairs(features.reset_index(drop=True) if hasattr(features, "index") else features, pairs)[
        0
    ]
    params, found = encoded(known, rows), np.empty(len(rows))
    if popularity is None:
        return link_log_odds(params, rows, Link()).sigmoid().numpy()
    for block, d in zip(rows.layout.blocks, reference.distances(params, rows, rows.layout.blocks)):
        alike, strength, leak = reference.causes(params, block, d)
        strength = Chance.of(strength.log_odds + torch.tensor(popularity[pairs[block.index]].sum(axis=1)))
        found[block.index] = reference.through_gate(alike, strength, leak)[0].sigmoid()
    return found


def _random_pairs(n_items: int, n_pairs: int | None, rng: np.random.Generator) -> np.ndarray:
    space = PairSpace(n_items)
    count = space.count if n_pairs is None else n_pairs
    if count > space.count:
        raise ValueError(f"{n_items:,} items have {space.count:,} pairs, fewer than {count:,}.")
    return space.rows(space.sample(np.empty(0, np.int64), count, rng))


@use_cpu_by_default()
def make_blocks(
    n_items: int = 500,
    n_components: int = 5,
    block_size: int = 6,
    labels: Literal["sampled", "thresholded"] = "sampled",
    n_pairs: int | None = None,
    seed: int = 0,
) -> Generated:
    """The poster's synthetic network: each true metric is one block of the (N, K * block_size) features.

    Items are standard normal. A block is `A @ A.T` with A standard normal, scaled so that its trace is its
    size. The gate is OR, with the one bias that links half of the pairs.

    Args:
        labels: "sampled" from the true probabilities, or "thresholded" at 0.5.
        n_pairs: how many random pairs to label; all of them by default.
    """
    require_choice("labels", labels, ["sampled", "thresholded"])
    for name, count in {"n_items": n_items, "n_components": n_components, "block_size": block_size}.items():
        require_count(name, count)
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((n_items, n_components * block_size))
    blocks = np.zeros((n_components, n_components, block_size, block_size))
    for k in range(n_components):
        block = rng.standard_normal((block_size, block_size))
        blocks[k, k] = block * np.sqrt(block_size / np.sum(block**2))
    factor = blocks.reshape(n_components, -1, block_size)
    rows = _random_pairs(n_items, n_pairs, rng)

    probe = rows[:: -(-len(rows) // 200_000)]
    d = np.stack([(((features[probe[:, 0]] - features[probe[:, 1]]) @ f) ** 2).sum(axis=1) for f in factor])
    centre = np.median if labels == "thresholded" else np.mean

    def excess(bias: float) -> float:
        return float(centre(1 - np.prod(1 - expit(bias - d) / expit(bias), axis=0)) - 0.5)

    if excess(-30) > 0:
        raise ValueError("Blocks this small link over half of the pairs at any bias; raise block_size.")
    params = Parameters(Metric(factor=torch.tensor(factor)), brentq(excess, -30, d.max()))
    probability = _probability(features, rows, params)
    linked = probability > (0.5 if labels == "thresholded" else rng.random(len(rows)))
    return Generated(PairData(features, rows, linked), params)


@use_cpu_by_default()
def make_multiplex(n_people: int = 150, popularity: float = 0.5, seed: int = 0) -> Generated:
    """A social network with three reasons to link, as an (N, 8) DataFrame with all pairs labelled.

    People link as schoolmates of a similar age, as neighbours, or through the same hobbies. Height plays
    no part. `popularity` is the standard deviation of the item effects.
    """
    require_count("n_people", n_people, minimum=20)
    rng = np.random.default_rng(seed)
    schools = ["Ashford", "Brookside", "Castle Hill", "Dunmore", "Eastgate"]
    zip_codes = [f"021{n:02}" for n in range(8, 18)]
    hobbies = ["chess", "climbing", "choir", "cycling"]
    people = pd.DataFrame(
        {
            "school": rng.permutation(np.resize(schools, n_people)),
            "age": rng.integers(20, 60, n_people),
            "zip": rng.permutation(np.resize(zip_codes, n_people)),
            **{hobby: rng.random(n_people) < 0.5 for hobby in hobbies},
            "height": rng.normal(172, 9, n_people).round(),
        },
        index=pd.Index([f"p{i:03}" for i in range(n_people)], name="person"),
    )
    rows = _random_pairs(n_people, None, rng)
    encoder = prepare_pairs(people, people.index.to_numpy()[rows[:1]])[0].items.encoder
    weights = torch.zeros(3, len(encoder.names))
    for k, columns, weight in [(0, "school", 5.0), (0, "age", 0.02), (1, "zip", 5.0), (2, hobbies, 7.0)]:
        weights[k, find_columns(encoder.names, encoder.groups, columns)] = weight
    params = Parameters(Metric(weights), 3.0, [0.8, 0.5, 0.6], 0.005)
    effects = popularity * rng.standard_normal(n_people)
    linked = rng.random(len(rows)) < _probability(people, rows, params, effects)
    return Generated(PairData(people, people.index.to_numpy()[rows], linked), params, effects)
