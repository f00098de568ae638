"""The poster's three pictures, and the README's. They are written to docs/images."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import normalized_mutual_info_score

import sca_bayes as sca
from inference import nips, protocols
from inference.runner import ROOT, fit, main, over_seeds, run, show

PRIORS = {
    "Diagonal(concentration=0.15)": sca.priors.Diagonal(concentration=0.15),
    "Disjoint()": sca.priors.Disjoint(),
}


def save(ax, name):
    ax.figure.savefig(ROOT / "docs" / "images" / f"{name}.png", dpi=100)


def readme():
    train, _ = sca.datasets.make_multiplex().data.split(0.2)
    save(sca.plots.relevance(fit(sca.SCA(), train)), "relevance")


def recovered():
    truth, train, _ = protocols.large(0)
    save(sca.plots.metrics(fit(sca.SCA(5), train, "map"), truth.metrics), "metrics")


def word_fit(prior, seed):
    """A fit to the 1,000 top words, its held-out links, and their sections."""
    train, test = protocols.nips(seed, "tow", by="pair")
    links = test.pairs[test.labels == 1]
    sections = protocols.load_nips("tow").about["section"][links[:, 0]].to_numpy()
    return fit(sca.SCA(12, PRIORS[prior]), train, nips.METHOD, seed).with_scores(test), links, sections


def structure(prior, seed):
    result, links, sections = word_fit(prior, seed)
    reasons = result.explain(links).idxmax(axis=1).astype(str).to_numpy()
    weights = result.feature_weights()[result.components()["active"]].to_numpy()
    unit = weights / np.linalg.norm(weights, axis=1, keepdims=True)
    fractions = -np.sort(-weights / weights.sum(axis=1, keepdims=True)).cumsum(axis=1)
    return {
        "accuracy": result.held_out_scores["accuracy"],
        "purity": pd.crosstab(reasons, sections).max(axis=1).sum() / len(links),
        "nmi": normalized_mutual_info_score(sections, reasons),
        "overlap": (unit @ unit.T)[np.triu_indices(len(unit), 1)].mean(),
        "words_for_90%": np.median((fractions < 0.9).sum(axis=1) + 1),
    }


def sections():
    show("Components against sections", over_seeds(run(structure, prior=PRIORS, seed=nips.SEEDS), "prior"))
    fits = {prior: word_fit(prior, 0) for prior in PRIORS}
    result, links, groups = next(iter(fits.values()))
    save(sca.plots.link_embedding(result, links[::4], groups[::4]), "embedding")
    panels = plt.subplots(1, 2, figsize=(13, 6.5), layout="constrained")[1]
    for ax, (prior, (result, *_)) in zip(panels, fits.items()):
        sca.plots.feature_weights(result, top=3, ax=ax).set_title(prior)
    save(panels[0], "words")


if __name__ == "__main__":
    main(readme, recovered, sections)
