"""Coverage and bias of predictions for items with missing values, on generated networks."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import sca_bayes as sca
from inference.runner import fit, main, over_seeds, run, show

SEEN_COUNT, NEW_COUNT = 80, 40
CHAINS = sca.infer.Langevin(chains=4, draws=100, min_steps=3000, max_steps=3000)
MISSING_FRACTION = 0.15  # of each column


def make_network(kind, seed):
    """Items, all pairs, their true means and their labels. Team and age make items similar, and active."""
    rng, count = np.random.default_rng(seed), SEEN_COUNT + NEW_COUNT
    teams, ages = rng.choice(4, count, p=[0.4, 0.3, 0.2, 0.1]), rng.uniform(20, 60, count)
    effects = rng.normal(0, 0.3, count) + 0.6 * (teams == 1) - 0.02 * (ages - 40)
    pairs = np.column_stack(np.triu_indices(count, 1))
    by_team, by_age = np.ptp(teams[pairs], axis=1) == 0, np.exp(-((np.ptp(ages[pairs], axis=1) / 4) ** 2))
    base, offsets = 1 - 0.97 * (1 - 0.6 * by_team) * (1 - 0.5 * by_age), effects[pairs].sum(axis=1)
    means = expit(logit(base) + offsets) if kind == "link" else -6 * np.log1p(-base) * np.exp(offsets)
    labels = rng.random(len(pairs)) < means if kind == "link" else rng.poisson(means)
    items = pd.DataFrame({"team": np.array(list("abcd"), object)[teams], "age": ages})
    fractions = np.where(np.arange(count) < SEEN_COUNT, MISSING_FRACTION, 0.5)[:, None]
    return items.mask(rng.random(items.shape) < fractions), pairs, means, labels


def score_fit(kind, seed, method=CHAINS):
    """For held-out pairs of each class: the coverage of 90% intervals, and predicted over true totals."""
    items, pairs, means, labels = make_network(kind, seed)
    is_new = pairs[:, 1] >= SEEN_COUNT
    is_training = ~is_new & (np.random.default_rng([seed, 1]).random(len(pairs)) < 0.8)
    training = items[:SEEN_COUNT], pairs[is_training], labels[is_training]
    data = sca.PairData(*training) if kind == "link" else sca.PairData.from_values(*training, kind)
    result = fit(sca.SCA(3, graph_terms=False), data, method, seed=seed)

    is_incomplete, scores = items.isna().any(axis=1).to_numpy()[pairs], {}
    masks = {
        "complete": ~is_new & ~is_training & ~is_incomplete.any(axis=1),
        "seen": ~is_new & ~is_training & is_incomplete.any(axis=1),
        "new": is_new & is_incomplete[:, 1] & (pairs[:, 0] < SEEN_COUNT),
    }
    for name, mask in masks.items():
        table, true = result.predict(pairs[mask], items[SEEN_COUNT:]), means[mask]
        scores[f"{name}_coverage"] = np.mean((table["lower"] <= true) & (true <= table["upper"]))
        scores[f"{name}_ratio"] = table.iloc[:, 2].sum() / true.sum()
    return scores


def coverage():
    frame = run(score_fit, kind=["link", "count"], seed=range(100, 106))
    show("Items with missing values", over_seeds(frame, "kind"))


if __name__ == "__main__":
    main(coverage)
