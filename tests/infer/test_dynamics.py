"""The batch of chains, against densities that are known; and its fast paths, against the plain step."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import fit, judged_data, problem_of, random_data
from scipy.stats import norm, truncnorm
from torch.utils._python_dispatch import TorchDispatchMode

import sca_bayes as sca
from inference import stack_truths
from sca_bayes.infer import Langevin
from sca_bayes.infer.mcmc.chains import Chains
from sca_bayes.infer.mcmc.convergence import r_hat_and_ess
from sca_bayes.infer.mcmc.dynamics import State
from sca_bayes.infer.mcmc.trajectories import InKernel, OnDevice, Trajectories, trajectories_for
from sca_bayes.infer.mcmc.whitening import Whitening
from sca_bayes.infer.target.density import Density

DEVICES = [
    "cpu:0",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")),
]


class Known(Trajectories):
    """The density takes all the chains' points at once."""

    def evaluate(self, z):
        with np.errstate(all="ignore"):
            value, gradient = self._objective(z.numpy())
        return torch.from_numpy(value)[:, None], torch.from_numpy(gradient)


def sampled(objective, size, steps=6000, n_chains=8):
    first = -0.3 * np.random.default_rng(0).random((n_chains, size))
    chains = Chains(Known(objective), first, Whitening.diagonal(np.ones(size)), 0, lambda _: None)
    for stage in (200, 400, steps // 10):
        chains.tune(stage, Langevin.energy_error, apart=stage == 200)
        chains.set_frame(Whitening.diagonal(chains.scales()))
    chains.tune(steps // 10, Langevin.energy_error)
    return chains.sample(steps, 500, float)


def assert_mean(values, expected):
    """Of (chain, draw) values, to within Monte Carlo error alone. Returns that error."""
    error = values.std() / np.sqrt(r_hat_and_ess(values[..., None])[1][0])
    assert values.mean() == pytest.approx(expected, abs=4 * error)
    return error


SDS = np.repeat([0.3, 1.0], [10, 90])


def normal(z):
    return -np.square(z / SDS).sum(1) / 2, -z / SDS**2


def logistic(z):
    return (z - 2 * np.logaddexp(0, z)).sum(1), -np.tanh(z / 2)


def funnels(z):
    """The log of each x's variance is standard normal, so the curvature varies several hundredfold."""
    v, x = np.split(z, 2, 1)
    scaled = x * np.exp(-v)
    return -(v**2 + x * scaled + v).sum(1) / 2, np.hstack([(x * scaled - 1) / 2 - v, -scaled])


@pytest.mark.parametrize(
    ("objective", "variances"),
    [
        (normal, SDS**2),
        (logistic, np.full(100, np.pi**2 / 3)),
        (funnels, np.repeat([1, np.exp(0.5)], 50)),
        (logistic, np.array([np.pi**2 / 3])),
    ],
    ids=["normal", "logistic", "funnels", "one dimension"],
)
def test_chains_have_the_targets_variance(objective, variances):
    found = sampled(objective, len(variances), n_chains=8 if len(variances) > 1 else 64)
    for variance in np.unique(variances):
        assert (
            assert_mean(np.mean(found["points"][..., variances == variance] ** 2, axis=2) / variance, 1)
            < 0.05
        )
    assert 0.7 < found["acceptance_rate"].mean() < 0.95


@pytest.mark.slow
def test_a_funnel_among_a_thousand_normals_keeps_its_scale():
    """The first coordinate is the log variance of the next nine. Their errors hide among the rest."""

    def objective(z):
        gradient, scaled = -z, z[:, 1:10] * np.exp(-z[:, :1])
        excess = (z[:, 1:10] * scaled).sum(1)
        gradient[:, 0], gradient[:, 1:10] = (excess - 9) / 2 - z[:, 0], -scaled
        return -(z[:, 0] ** 2 + excess + np.square(z[:, 10:]).sum(1)) / 2 - 4.5 * z[:, 0], gradient

    log_variance = sampled(objective, 1010, 30_000, 32)["points"][..., 0]
    assert assert_mean(log_variance, 0) < 0.06
    assert_mean(1.0 * (log_variance < norm.ppf(0.1)), 0.1)


def test_a_chain_turns_back_at_a_wall_and_counts_it():
    found = sampled(lambda z: (np.where(z[:, 0] < 0.5, -np.square(z).sum(1) / 2, np.nan), -z), 2)
    assert found["diverging"].any() and found["points"][..., 0].max() < 0.5
    assert found["points"][..., 0].min() < -0.5
    assert_mean(found["points"][..., 0], truncnorm(-np.inf, 0.5).mean())


CASES = {
    "blanks, sampled": lambda: random_data(blanks=True, rate=0.3),
    "sparse": lambda: random_data(sparse=True),
    "directed counts": lambda: random_data(directed=True, kind="count"),
    "ratings": lambda: random_data(kind="rating"),
    "levels": lambda: random_data(kind="ordinal"),
    "layers": lambda: stack_truths.layers(14, 0, False).train,
    "waves": lambda: stack_truths.waves(14, 0, False).train,
    "raters' triplets": lambda: judged_data("odd"),
    "raters' levels": lambda: judged_data("ordinal"),
}


def on(density, device):
    return Density(density.joint_prior, replace(density.likelihood, device=device))


def followed(trajectories, density, spread=0.3):
    """Three chains, five steps from points that every path is given alike."""
    z, u = np.random.default_rng(0).standard_normal((2, 3, density.size))
    trajectories.set_frame(Whitening.at(density, 0.3 * z[:1], np.full(density.size, 0.1)))
    z, u, size = (
        torch.tensor(x, device=trajectories.device) for x in (spread * z, u, np.c_[[0.02, 0.05, 0.1]])
    )
    return [part.cpu() for part in trajectories.follow(5, State(z, u, *trajectories.evaluate(z)), size)]


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", *DEVICES])
@pytest.mark.parametrize("case", CASES)
def test_the_fast_paths_take_the_plain_steps(case, device, float64):
    density = problem_of(sca.SCA(), CASES[case]()).density
    fast = trajectories_for(on(density, device), 3)
    assert type(fast) is (InKernel if device == "cpu" else OnDevice)
    # The kernel stretches in single precision.
    torch.testing.assert_close(
        followed(fast, density), followed(Trajectories(density), density), atol=1e-5, rtol=1e-5
    )


def test_beyond_the_kernels_range_a_trajectory_is_the_plain_one():
    density = problem_of(sca.SCA(1, sca.priors.LowRank(2, 300.0), sca.priors.OR()), random_data()).density
    found, expected = (followed(path(density), density, 1) for path in (InKernel, Trajectories))
    assert expected[2].max() < -100 and expected[2].isfinite().all()
    torch.testing.assert_close(found, expected)


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen.append(func)
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("case", CASES)
def test_a_step_on_a_device_could_be_one_graph(case):
    """It makes no tensor from the host's numbers, reads none back, and repeats the same operations."""
    density = on(problem_of(sca.SCA(), CASES[case]()).density, "cpu:0")
    followed(trajectories := OnDevice(density, 3), density)
    with Operations() as first:
        trajectories.step_in_place()
    with Operations() as second:
        trajectories.step_in_place()
    waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    odd = {f.__name__ for f in first.seen if waits & set(f.tags) or f.__name__.startswith("lift")}
    assert odd <= {"index.Tensor"} and first.seen == second.seen  # an index of integers has a known shape


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_chains_on_a_device_match_quadrature(solvable, device, monkeypatch):
    model, data, pair, mean, _ = solvable
    monkeypatch.setattr("sca_bayes.fitting._checked_device", lambda _: device)
    draws = fit(model, data, Langevin(max_steps=1000)).link_draws(pair).to_numpy()[..., 0]
    assert len(draws) == 16
    assert_mean(draws, mean)


def test_any_number_of_cores_gives_the_same_chains():
    found, before = [], torch.get_num_threads()
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            found.append(fit(sca.SCA(), random_data(), Langevin(draws=20, max_steps=400)).history)
    finally:
        torch.set_num_threads(before)
    np.testing.assert_array_equal(*found)
