"""Langevin's chains on a GPU, against the same machine's cores. It needs a GPU, and no downloaded data.

python -m inference.gpu [steps | fits]
"""

import numpy as np
import pandas as pd
import torch

import sca_bayes as sca
from inference import truths
from inference.runner import fit, main, show, timed
from sca_bayes.data.training import prepare
from sca_bayes.infer.mcmc.dynamics import State
from sca_bayes.infer.mcmc.trajectories import trajectories_for
from sca_bayes.infer.mcmc.whitening import Whitening
from sca_bayes.isolation import one_thread
from sca_bayes.model.assembly import assemble

CORES = 4  # one for each of the CPU's default chains
FIXED_LENGTH = sca.infer.Langevin(min_steps=10_000, max_steps=10_000)
NETWORKS = {
    "2,000 pairs": lambda: truths.generate("undirected", 100, 2000, 0).train,
    "20,000 pairs": lambda: truths.generate("undirected", 300, 20_000, 0).train,
    "130,000 pairs": lambda: truths.generate("undirected", 600, 130_000, 0).train,
    "450,000 pairs": lambda: truths.generate("undirected", 1100, 450_000, 0).train,
    "100,000 triplets": lambda: sca.datasets.make_triplets(300, 100, 1000).pair_data(),
}


def step_ms(data, device, n_chains):
    density = sca.infer.Problem(assemble(sca.SCA(), *prepare(data), device)[1], 0, False, 1).density
    point = density.join(density.centre, np.ones((density.n_items, density.width)))
    z = torch.tensor(np.tile(point, (n_chains, 1)), device=device)
    (path := trajectories_for(density, n_chains)).set_frame(Whitening.diagonal(np.ones(density.size)))
    state = State(z, 0 * z, *path.evaluate(z))

    def twenty():
        return path.follow(20, state, z.new_zeros(n_chains, 1)).value.cpu()  # the copy waits for the card

    with one_thread():  # as in a fit, where the chains share the cores
        return 50 * min(timed(twenty)[1] for _ in range(4))


def steps(networks=tuple(NETWORKS)):
    rows, runs = {}, [("cpu", 4), ("cuda", 4), ("cuda", 16)]
    for name in networks:
        data = NETWORKS[name]()
        rows[name] = {f"{count} chains, {device}": step_ms(data, device, count) for device, count in runs}
    show(f"Milliseconds for a step of every chain; {torch.cuda.get_device_name()}", pd.DataFrame(rows).T)


def fits(networks=("20,000 pairs",)):
    """The gap is the median one between the two devices' predictions, in the CPU's sds."""
    for name in networks:
        data, rows = NETWORKS[name](), {}
        results = {device: fit(sca.SCA(), data, FIXED_LENGTH, device=device) for device in ("cpu", "cuda")}
        cpu, gpu = (result.link_draws(data.sample(300)).to_numpy() for result in results.values())
        gap = np.median(abs(gpu.mean((0, 1)) - cpu.mean((0, 1))) / cpu.std((0, 1)))
        for device, result in results.items():
            verdict = result.diagnose()
            rows[device] = {"seconds": result.seconds, "passed": verdict.ok, **verdict.figures}
        show(f"A fit to {name}, with a gap of {gap:.2f}", pd.DataFrame(rows).T)


if __name__ == "__main__":
    torch.set_num_threads(CORES)
    main(steps, fits)
