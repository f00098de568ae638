"""Speed against peers, as ratios within one run. Run it on an idle machine, held to one core:

OMP_NUM_THREADS=1 taskset -c 0 python -m inference.speed
"""

import numpy as np
import pandas as pd
import torch

import sca_bayes as sca
from inference import baselines, peers, protocols
from inference.runner import fit, main, milliseconds, show, show_medians, timed
from sca_bayes.backend.params import Params
from sca_bayes.isolation import one_thread
from sca_bayes.posterior.draws import DrawReader

TARGET_ACCURACY = 0.945


def gradient_times(seed):
    truth, train, _ = protocols.large(seed)
    factor, bias = truth.params.metric.factor, torch.full((5,), truth.params.bias)
    x, (a, b) = torch.tensor(train.features, dtype=torch.float32), baselines.rows(train)
    gaps, labels = x[a] - x[b], torch.tensor(train.labels == 1)
    likelihood = sca.SCA(5, sca.priors.LowRank(rank=6)).program(train, enumerate_latents=False).likelihood
    theta = {"factor": factor, "bias": bias, "strength": torch.ones(1, 5), "leak": torch.zeros(1)}
    theta = Params(**theta).map(torch.Tensor.numpy)

    def autograd(distances):
        f, b = (tensor.clone().requires_grad_() for tensor in (factor, bias))
        return torch.autograd.grad(peers.torch_log_likelihood(distances(f), labels, b), [f, b])

    calls = {
        "einsum": lambda: autograd(lambda f: torch.einsum("pd,kde,pe->kp", gaps, f @ f.mT, gaps)),
        "factors": lambda: autograd(lambda f: (f.mT @ gaps.T).square().sum(1)),
        "ours": lambda: likelihood.value_and_grad(theta),
    }
    ms = {name: milliseconds(call) for name, call in calls.items()}
    return ms | {f"{name}/ours": ms[name] / ms["ours"] for name in ("einsum", "factors")}


def gradient():
    show_medians("Likelihood and gradient (ms), large study", gradient_times)


def cores():
    """The one part to run without `taskset`."""
    train, rows = protocols.large(0, "sampled")[1], {}
    likelihood = sca.SCA().program(train, enumerate_latents=False).likelihood
    result = fit(sca.SCA(), train, sca.infer.SVI(draws=100))
    theta = DrawReader(result.posterior.draws, train.ids, np.arange(len(train.ids)), False)[0]
    for count in (1, 2):
        torch.set_num_threads(count)
        with one_thread():
            rows[count] = {"gradient_ms": milliseconds(lambda: likelihood.value_and_grad(theta))}
        rows[count]["predict_seconds"] = timed(result.predict, np.tile(train.pairs, (7, 1)))[1]
    show("SCA() on the large study", pd.DataFrame(rows).T.rename_axis("threads"))


def seconds_to_target(method, train, test, seed):
    """The whole of the shortest fit that reaches the target, doubling its iterations."""
    for iterations in 2 ** np.arange(11):
        result, seconds = timed(fit, sca.SCA(5), train, method(max_iterations=iterations), seed)
        if result.score(test)["accuracy"] >= TARGET_ACCURACY:
            return seconds
    return np.inf


def optimiser_times(seed):
    _, train, test = protocols.large(seed)
    seconds = {m.__name__: seconds_to_target(m, train, test, seed) for m in (sca.infer.MAP, sca.infer.EM)}
    seconds["ITML"] = timed(baselines.fit_itml, train)[1]
    return seconds | {"ITML/MAP": seconds["ITML"] / seconds["MAP"], "EM/MAP": seconds["EM"] / seconds["MAP"]}


def optimisers():
    show_medians("Seconds to 94.5%, and for ITML's 20 sweeps", optimiser_times)


def em():
    cases = {
        "large study": (sca.SCA(5), protocols.large(0)[1]),
        "small study": (sca.SCA(), protocols.small(0)[1]),
        "Lazega": (sca.SCA(), protocols.lazega(0)[0]),
        "Facebook 107": (sca.SCA(), protocols.facebook(0)[0]),
    }
    rows = {}
    for name, (model, data) in cases.items():
        mode, by_em = (fit(model, data, method) for method in ("map", "em"))
        rows[name] = {"MAP": mode.seconds, "EM": by_em.seconds, "EM/MAP": by_em.seconds / mode.seconds}
        rows[name]["EM's objective - MAP's"] = by_em.history[-1] - mode.history[-1]
        if len(level := np.flatnonzero(by_em.history >= mode.history[-1])):
            as_high = fit(model, data, sca.infer.EM(max_iterations=max(int(level[0]), 1)))
            rows[name]["EM/MAP, to MAP's objective"] = as_high.seconds / mode.seconds
    show("Seconds to convergence", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main(gradient, optimisers, em, cores)
