"""Chains: on the default model, and against other samplers. Run it on an idle machine, held to one core."""

import timeit
from functools import partial

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch

import sca_bayes as sca
from inference import peers, protocols, release, samplers, truths
from inference.runner import fit, main, run, show, show_medians, timed
from sca_bayes.analyse.effects import coefficient_draws
from sca_bayes.analyse.reasons import match
from sca_bayes.infer.mcmc.convergence import r_hat_and_ess
from sca_bayes.infer.mcmc.dynamics import State
from sca_bayes.infer.mcmc.trajectories import InKernel
from sca_bayes.infer.mcmc.whitening import Whitening
from sca_bayes.infer.target.cost import seconds_per_gradient

CHAINS, DRAWS, WARMUP = 1, 1000, 400
LENGTH = CHAINS, DRAWS, WARMUP
OURS = sca.infer.NUTS(*LENGTH)
_COMPARED = ("links", "coefficients", "shares")


class OwnLowRank(sca.priors.MetricPrior):
    """The prior of `LowRank(rank=4)`, written by a user in another way."""

    def sample(self, n_components, features):
        sd = (peers.SCALE / (peers.RANK * features.spread.sum())).sqrt()
        entries = dist.Normal(0.0, sd).expand([n_components, len(features), peers.RANK]).to_event(3)
        return sca.Metric(factor=pyro.sample("entries", entries))


def min_ess(metrics):
    """Over the entries of (chain, draw, K, D, D) metrics, after matching components across draws."""
    flat = metrics.reshape(-1, peers.K, metrics.shape[-1] ** 2)
    aligned = np.take_along_axis(flat, match(flat)[..., None], axis=1)
    return r_hat_and_ess(aligned.reshape(*metrics.shape[:2], -1))[1].min()


def on_small_study(seed):
    train, low_rank = protocols.small(seed)[1], sca.priors.LowRank(peers.RANK, peers.SCALE)

    def through_fit(prior, method):
        result = fit(sca.SCA(peers.K, prior, sca.priors.OR()), train, method, seed)
        return result.to_arviz(var_names="metric_matrix").posterior["metric_matrix"].to_numpy()

    through_fit(low_rank, sca.infer.NUTS(1, 4, 0))  # loads the kernels and nutpie
    runs = {
        "ours": timed(through_fit, low_rank, OURS),
        "pyro_kernel": timed(through_fit, low_rank, samplers.PyroKernel(*LENGTH)),
        "own_prior": timed(through_fit, OwnLowRank(), OURS),
    }
    runs["numpyro"] = timed(peers.numpyro_nuts, train, CHAINS, WARMUP, DRAWS, seed)
    return {name: min_ess(metrics) / seconds for name, (metrics, seconds) in runs.items()}


def small():
    show_medians("Minimum ESS of M per second, small study", on_small_study)


def watched(result, test):
    """(chain, draw, n): held-out link probabilities, or means, and the coefficients."""
    links = result.link_draws(test).to_numpy()
    return np.dstack([links, coefficient_draws(result.posterior)[1].reshape(*links.shape[:2], -1)])


def _figures(result, test):
    r_hat, ess = r_hat_and_ess(watched(result, test))
    return {
        "seconds": result.seconds,
        "ok": result.diagnose().ok,
        "divergences": result.diagnose().figures["divergences"],
        "max_r_hat": r_hat.max(),
        "min_ess": ess.min(),
        "median_ess": np.median(ess),
        "min_ess_per_second": ess.min() / result.seconds,
    }


GENERATED = [f"generated {kind}" for kind in truths.KINDS]
SMALL = [
    "lazega",
    *(name for name in protocols.RELATIONS if name != "drug_receptors"),
    "classroom",
    *GENERATED,
]
LARGE = [
    "demo",
    "drug_receptors",
    "lazega layers",
    "aucs",
    "primary_school",
    "facebook",
    "cora_by_link",
    "generated",
]


def gradient_times(network):
    program = sca.SCA().program(release.split_of(network)[0], enumerate_latents=False)
    density = sca.infer.Problem(program, 0, False, 1).density
    z = torch.tensor(density.join(density.centre, np.ones((density.n_items, density.width))))[None]
    (kernel := InKernel(density)).set_frame(Whitening.diagonal(np.ones(density.size)))
    steps = partial(kernel.follow, 20, State(z, 0 * z, *kernel.evaluate(z)), z.new_zeros(1, 1))
    found = {"pairs": len(density.likelihood), "ms": 50 * min(timeit.repeat(steps, number=1, repeat=6))}
    return found | {"expected_ms": 1000 * seconds_per_gradient(density)}


def gradients(networks=("lazega", "sheep", "mammals", *LARGE)):
    show("A step of one chain", pd.DataFrame({name: gradient_times(name) for name in networks}).T)


def _moments(result, test):
    """The means and sds of held-out predictions, coefficients and the active components' shares."""
    links = result.link_draws(test.sample(min(len(test), 300))).to_numpy()
    found = {
        "links": links.reshape(-1, links.shape[-1]),
        "coefficients": coefficient_draws(result.posterior)[1],
    }
    found["shares"] = result.posterior.shares()[:, result.posterior.active()]
    return {name: np.array([each.mean(axis=0), each.std(axis=0)]) for name, each in found.items()}


def by_default(network, seed, method="auto"):
    train, test = release.split_of(network)
    result = fit(sca.SCA(), train, method, seed)
    figures = {"passed": result.diagnose().ok, "seconds": result.seconds, **result.diagnose().figures}
    figures |= {
        "problems": result.diagnose().problems,
        **result.score(test).filter(["auc", "r2", "log_loss"]),
    }
    return figures | _moments(result, test)


def verdicts(networks=(*SMALL, *LARGE)):
    frame = run(by_default, network=networks, seed=[0]).merge(release.defaults(networks))
    shown = frame.set_index("network").drop(columns=["seed", "problems", *_COMPARED])
    show("The default method, and the last release's", shown)


def _gaps(one, other):
    count = min(one.shape[1], other.shape[1])
    return np.abs(one[0, :count] - other[0, :count]) / np.sqrt(
        (one[1, :count] ** 2 + other[1, :count] ** 2) / 2
    )


def seeds(networks=tuple(SMALL)):
    rows = {}
    for network, both in run(by_default, network=networks, seed=[0, 1]).groupby("network", sort=False):
        rows[network] = {"passed": both["passed"].sum(), "seconds": both["seconds"].mean()}
        for name in _COMPARED:
            gaps = pd.Series(_gaps(*both[name]))
            rows[network] |= {f"{name}, median": gaps.median(), f"{name}, most": gaps.max()}
    show("Two seeds' means apart, in sds", pd.DataFrame(rows).T.rename_axis("network"))


def by_svi(network, curvature):
    train, test = release.split_of(network)
    result = fit(sca.SCA(), train, sca.infer.SVI(curvature=curvature))
    return {"seconds": result.seconds, "approximate": _moments(result, test)["coefficients"]}


def curvature(networks=("past_reach", "generated", "cora_by_link", "facebook", "conflicts", "demo")):
    """Only the first is too large for the default's chains."""
    within = [network for network in networks if network != "past_reach"]
    past = run(by_default, network=set(networks) - set(within), seed=[0], method=["langevin"])
    chains = pd.concat([past, run(by_default, network=within, seed=[0])])[["network", "coefficients"]]
    frame = run(by_svi, network=networks, curvature=[False, True]).merge(chains)
    for number, (ours, exact) in enumerate(zip(frame.pop("approximate"), frame.pop("coefficients"))):
        frame.loc[number, ["least", "median", "most"]] = np.quantile(ours[1] / exact[1], [0, 0.5, 1])
        frame.loc[number, "median_error_in_sds"] = np.median(np.abs(ours[0] - exact[0]) / exact[1])
    show("SVI's coefficients: their sds over those of chains", frame.set_index("network"))


def on_lazega(seed, method):
    train, test = protocols.lazega(seed)
    fit(sca.SCA(), train, sca.infer.Langevin(max_steps=50))  # loads the kernels
    result = fit(sca.SCA(), train, samplers.NumPyro(*LENGTH) if method == "numpyro" else method, seed)
    return _figures(result, test) | _moments(result, test)


def lazega():
    """Pyro's kernel is left out: at its pace on the small study, it would take too long."""
    frame = run(on_lazega, seed=range(3), method=["auto", "numpyro"])
    show("SCA() on three splits of Lazega", frame.drop(columns=list(_COMPARED)).set_index("seed"))


def reference():
    frame = run(on_lazega, seed=[0], method=["nuts", "auto", "numpyro"]).set_index("method")
    for name in _COMPARED:
        moments = frame.pop(name)
        frame[f"{name}, median gap"] = [np.median(_gaps(each, moments["nuts"])) for each in moments]
        frame[f"{name}, sd ratio"] = [np.median(each[1]) / np.median(moments["nuts"][1]) for each in moments]
    show("The first split of Lazega, against NUTS; gaps between means are in sds", frame.T)


if __name__ == "__main__":
    main(gradients, verdicts, seeds, curvature, small, lazega, reference)
