"""What users report: false shares, surprising labels, LOO, sensitivity, and a prior of their own."""

from unittest.mock import patch

import arviz as az
import numpy as np
import pyro
import pyro.distributions as dist

import sca_bayes as sca
from inference import protocols
from inference.runner import fit, main, over_seeds, run, show
from sca_bayes.data.near_misses import with_near_misses
from sca_bayes.data.splits import Side

FLIPS = 20
REFITS = 12


def split_of(network, seed):
    if network == "multiplex":
        return sca.datasets.make_multiplex(100, seed=seed).data.split(0.2, seed=seed)
    return protocols.lazega(seed) if network == "lazega" else protocols.relation(network, seed)[1:3]


def on_lists(network, seed):
    """With some training labels flipped at random, which also makes the false share's task harder."""
    train, test = split_of(network, seed)
    labels, flipped = (
        train.labels.copy(),
        np.random.default_rng(seed).choice(len(train), FLIPS, replace=False),
    )
    labels[flipped] = 1 - labels[flipped]
    result = fit(
        sca.SCA(), sca.PairData(train.features, train.pairs, labels, directed=train.directed), seed=seed
    )

    def keys(pairs):
        return [
            tuple(pair) if train.directed else frozenset(pair) for pair in np.asarray(pairs)[:, :2].tolist()
        ]

    top, links = result.top_links(100, exclude="training"), set(keys(test.pairs[test.labels == 1]))
    is_false = [key not in links for key in keys(top[["source", "target"]])]
    doubted = result.surprising_links(2 * FLIPS)[["source", "target"]]
    planted = set(keys(train.pairs[flipped]))
    is_planted = [key in planted for key in keys(doubted)]
    found = {
        f"{side} false of {n}": value
        for n in (20, 100)
        for side, value in {"expected": top["false_share"][n - 1], "observed": np.mean(is_false[:n])}.items()
    }
    return (
        found
        | {f"planted in {n}": np.sum(is_planted[:n]) for n in (FLIPS, 2 * FLIPS)}
        | {"pairs": len(train)}
    )


def lists():
    frame = run(on_lists, network=["multiplex", "lazega", "uk_faculty"], seed=range(3))
    show(f"top_links, and {FLIPS} planted errors", frame.drop(columns="seed").groupby("network").mean())


def sampled(network):
    """With ten non-links a link, to which a fit adds near misses. Also some links' places."""
    if network == "conflicts":
        data = sca.datasets.load_conflicts().pair_data(10)
    else:
        whole, rng = sca.datasets.make_multiplex(200).data, np.random.default_rng(0)
        links = whole.pairs[(whole.labels == 1) & (rng.random(len(whole)) < 0.1)]
        data = sca.PairData.from_links(whole.features, links, 10)
    return data, np.random.default_rng(0).choice(np.flatnonzero(data.labels), REFITS, replace=False)


def on_weights(network, graph_terms, number):
    """Each link has a seed of its own, which its refits share, since chains can settle in different modes."""
    data, places = sampled(network)
    result, place = fit(sca.SCA(graph_terms=graph_terms), data, seed=1 + number), places[number]
    exported = result.to_arviz(log_likelihood=True, var_names="leak").isel(pair=[place, place + 1])
    left_out = az.loo(exported, pointwise=True)
    listed = result.surprising_links(len(data), label=1).set_index(["source", "target"])
    return {
        "rate": exported.constant_data["non_link_rate"][0].item(),
        "no refit": np.log(np.exp(exported.log_likelihood["link"][..., 0]).mean()).item(),
        "az.loo": (left_out.loo_i if hasattr(left_out, "loo_i") else left_out.elpd_i)[0].item(),
        "surprising_links": listed["probability"][tuple(data.pairs[place])],
        "converged": result.converged,
    }


def on_refit(network, graph_terms, number):
    data, places = sampled(network)
    rest = data._take(Side(np.arange(len(data)) != places[number], 1.0), "training set")
    result = fit(sca.SCA(graph_terms=graph_terms), rest, seed=1 + number)
    return {"draws": result.link_draws(data.pairs[places[[number]]]).to_numpy().ravel()}


def on_silenced(network, graph_terms, number):
    """The link stays in the graph and the sample stays as it is, but at this rate its term is constant."""
    data, places = sampled(network)

    def without_its_term(*arguments):
        rows = with_near_misses(*arguments)
        rows.rates[places[number]] = 1e-20
        return rows

    with patch("sca_bayes.data.training.with_near_misses", without_its_term):
        result = fit(sca.SCA(graph_terms=graph_terms), data, seed=1 + number)
    return {"draws": result.link_draws(data.pairs[places[[number]]]).to_numpy().ravel()}


def loo():
    """The log chance of a link that was left out by weights, less that from a refit without it."""
    settings = {"network": ["conflicts", "multiplex"], "graph_terms": [False, True], "number": range(REFITS)}
    found = run(on_weights, **settings)
    for without, case in {"the link": on_refit, "its term": on_silenced}.items():
        draws = run(case, **settings)["draws"]
        in_sample = np.log([np.mean(p / (p + rate * (1 - p))) for p, rate in zip(draws, found["rate"])])
        errors = found[[*settings, "converged"]].rename(columns={"number": "seed"})
        errors[["no refit", "az.loo"]] = found[["no refit", "az.loo"]].sub(in_sample, axis=0)
        errors["surprising_links"] = np.log(found["surprising_links"] / draws.map(np.mean))
        show(f"Against refits without {without}", over_seeds(errors, ["network", "graph_terms"], 2))


def sensitivity():
    """The predicted shift of each coefficient, against refits with its prior to the powers 1/2 and 2."""
    train, method = protocols.lazega(0)[0], sca.infer.Langevin(min_steps=4000)

    def fitted(power):
        traits = sca.terms.Traits(prior=dist.Normal(0.0, 0.1 / power**0.5))
        return fit(sca.SCA(0, terms=[traits], item_effects=sca.priors.ItemEffects(0.5)), train, method)

    weak, plain, strong = map(fitted, (0.5, 1, 2))
    effects = plain.effects()
    # The item effects' own prior is left alone, as `sensitivity` leaves it.
    refitted = (strong.effects()["mean"] - weak.effects()["mean"]) / 2 / effects["sd"]
    table = plain.sensitivity()[: len(effects)].assign(refitted=refitted).set_index("name")
    show(f"Correlation {table['shift'].corr(table['refitted']):.2f}", table[["shift", "refitted", "verdict"]])


class Plain(sca.priors.MetricPrior):
    """As a user would write it, with no hints."""

    def sample(self, n_components, features):
        weights = dist.LogNormal(-2.0, 1.5).expand([n_components, len(features)]).to_event(2)
        return sca.Metric(diagonal=pyro.sample("weights", weights))


def on_own_prior(network, seed):
    train, row = split_of(network, seed)[0], {}
    for name, model in {"built_in": sca.SCA(), "own": sca.SCA().replace(metric=Plain())}.items():
        result = fit(model, train, seed=seed)
        row |= {f"{name} seconds": result.seconds, f"{name} converged": result.converged}
    return row


def own_prior():
    frame = run(on_own_prior, network=["lazega", "uk_faculty"], seed=range(3))
    show("A user's prior", frame.drop(columns="seed").groupby("network").mean())


if __name__ == "__main__":
    main(lists, loo, sensitivity, own_prior)
