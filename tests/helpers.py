import warnings
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score

import sca_bayes as sca
from sca_bayes.data.encode.features import Features
from sca_bayes.data.training import prepare
from sca_bayes.model.assembly import assemble
from sca_bayes.terms.pairs import Pairs

QUICK = {
    "em": sca.infer.EM(max_iterations=15),
    "map": sca.infer.MAP(max_iterations=60),
    "svi": sca.infer.SVI(draws=50, max_steps=300),
    "langevin": sca.infer.Langevin(draws=20, max_steps=100),
    "nuts": sca.infer.NUTS(chains=1, draws=30, warmup=30, max_tree_depth=4),
}


def fit(model, data, method="svi", **options):
    """Many fits here are cut short on purpose, so their warnings are silenced."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sca.FitWarning)
        return sca.fit(model, data, method, progress=False, **options)


def unpooled(result):
    """The fit with each component on its own: no twin counts with another, and no stand-in with the leak."""
    return sca.Result(replace(result.posterior, draws=replace(result.posterior.draws, role=None)))


def problem_of(model, data):
    """What a method gets from `fit`."""
    return sca.infer.Problem(assemble(model, *prepare(data, near_misses=True))[1], 0, False, 1)


def features_of(data):
    """What a prior is given."""
    items = prepare(data)[0].items
    return Features(items.encoder, items.seen_values)


def asked_of(data, rows, group=0):
    """What a graph term is given, for (P, 2) rows."""
    training, groups = prepare(data)
    return Pairs.of(training.items, groups, group, np.array(rows)).take(
        slice(None), groups.read_by(group).graph
    )


def raw_columns_of(program, group=0):
    """The training pairs' columns of one group, in the terms' own units."""
    terms, rows = program.prior.terms[group], program.likelihood.rows
    return rows.columns[rows.group == group, : len(terms)] * terms.scale + terms.centre


def all_pairs(n_items):
    return np.column_stack(np.triu_indices(n_items, 1))


def random_data(rate=1.0, blanks=False, sparse=False, n_items=9, kind="link", **options):
    """Labels that are noise. The options are `directed`, `targets` and `covariates`."""
    rng = np.random.default_rng(0)
    features = rng.standard_normal((n_items, 120 if sparse else 4))
    if sparse:
        features *= rng.random(features.shape) < 0.2
    if blanks:
        features[[0, 3], [1, 2]] = np.nan
    pairs = all_pairs(n_items)
    if options.get("directed"):
        pairs = np.argwhere(~np.eye(n_items, dtype=bool))
    if "targets" in options:
        pairs = np.argwhere(np.ones((n_items, len(options["targets"]))))
    features, noise = sp.csr_array(features) if sparse else features, rng.random(len(pairs))
    if kind == "link":
        return sca.PairData(features, pairs, noise < 0.4, rate, **options)
    values = {"count": np.floor(-2 * np.log(noise)), "rating": 20 + 7 * noise, "ordinal": np.floor(4 * noise)}
    return sca.PairData.from_values(features, pairs, values[kind], kind, **options)


def judged_data(kind, raters=True, **options):
    """Noise from three raters, who meet the same pairs again and again. The options are `random_data`'s."""
    rng, covariates = np.random.default_rng(0), options.pop("covariates", None)
    features, noise = random_data(n_items=6, **options).features, rng.random(40)
    ends = rng.random((40, 6)).argsort(axis=1)[:, :3]
    more = {"raters": rng.choice(["ann", "bo", "cy"], 40) if raters else None, "covariates": covariates}
    if kind in ("nearer", "odd"):
        return sca.PairData.from_triplets(features, ends, kind, **more)
    more["directed"] = options.get("directed", False)
    if kind == "link":
        return sca.PairData(features, ends[:, :2], noise < 0.4, **more)
    values = {"count": np.floor(-2 * np.log(noise)), "rating": 20 + 7 * noise, "ordinal": np.floor(4 * noise)}
    return sca.PairData.from_values(features, ends[:, :2], values[kind], kind, **more)


def auc_gap(result, truth, test):
    """How far a fit's held-out AUC is below the true model's."""
    return roc_auc_score(test.labels, truth.probability(test.pairs)) - result.score(test)["auc"]
