"""Every path to the density, against a sum over all settings of the latents."""

from dataclasses import replace
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
import pyro
import pytest
import scipy.sparse as sp
import torch
from helpers import all_pairs, fit, judged_data, problem_of, random_data
from hypothesis import given
from hypothesis import strategies as st
from pyro import poutine
from pyro.infer import TraceEnum_ELBO
from stacks import ITEMS, LINKS, MILES, layered, waved

import sca_bayes as sca
from sca_bayes.backend import reference
from sca_bayes.backend.likelihood import Likelihood, differentiate
from sca_bayes.backend.log_odds import log_odds
from sca_bayes.backend.params import Params
from sca_bayes.backend.recorder.recording import Recording
from sca_bayes.infer.modes.em import expected_log_likelihood
from sca_bayes.infer.modes.enumerated import EnumeratedLikelihood, enumerated_bound
from sca_bayes.predict.question import ask
from sca_bayes.priors import OR, Diagonal, LowRank, NoisyOR, Positions, Spectral, Sum

MIXED = Sum(Diagonal(2.0), LowRank(2, 2.0))


def models():
    return {
        "or": sca.SCA(3, LowRank(2, scale=3.0), OR()),
        "noisy": sca.SCA(3, Diagonal(3.0), NoisyOR(pyro.distributions.Beta(2.0, 2.0))),
        "effects": sca.SCA(4, MIXED, item_effects=True, terms=[sca.terms.Traits()]),
        "basis": sca.SCA(2, Spectral(2, 3.0, directions=3), item_effects=True),
        "default": sca.SCA(2),
        "or with terms": sca.SCA(2, MIXED, OR(), item_effects=True, terms=[sca.terms.Traits()]),
    }


MODELS = models()
DATA = {
    "plain": {},
    "sampled": {"rate": 0.3},
    "blanks": {"rate": 0.5, "blanks": True},
    "sparse": {"sparse": True},
}
SHIFTED = sca.SCA(3, MIXED, item_effects=True, positions=Positions(3), shift=True)
TARGETS = np.random.default_rng(1).standard_normal((5, 2))
DISTANCE = np.abs(np.subtract.outer(np.arange(9.0), np.arange(9.0)))
CHANGING = {year: ITEMS.assign(x=(ITEMS["x"] + year % 3).where(ITEMS.index != "B")) for year in LINKS}


def with_near_misses():
    features = random_data(n_items=30).features
    return sca.PairData.from_links(features, all_pairs(30)[np.r_[:8, 29:35, 200:206]], 1)


# A model, its data, and a part of the parameters that the case is there for.
CASES = {f"{m}-{d}": (MODELS[m], partial(random_data, **DATA[d]), "bias") for m in MODELS for d in DATA} | {
    "directed": (sca.SCA(2), partial(random_data, n_items=7, directed=True), "shift"),
    "shift-blanks": (SHIFTED, partial(random_data, n_items=6, blanks=True, directed=True), "shift"),
    "shift-sparse": (SHIFTED, partial(random_data, n_items=6, sparse=True, directed=True), "shift"),
    "two-modes": (sca.SCA(2), partial(random_data, targets=TARGETS), "offset_loading"),
    "covariates": (sca.SCA(2), partial(random_data, covariates={"distance": DISTANCE}), "coefficients"),
    "no-features": (sca.SCA(9), lambda: sca.PairData(None, all_pairs(4), [0, 1, 1] * 2), "position_scale"),
    "no-components": (sca.SCA(0), random_data, "coefficients"),
    "near-misses": (sca.SCA(2), with_near_misses, "coefficients"),
    "count": (sca.SCA(2), partial(random_data, n_items=7, kind="count", directed=True), "observation"),
    "count-blanks": (sca.SCA(2), partial(random_data, kind="count", blanks=True), "observation"),
    "rating": (sca.SCA(2), partial(random_data, kind="rating", blanks=True), "observation"),
    "ordinal": (sca.SCA(2), partial(random_data, kind="ordinal"), "observation"),
    "layers": (sca.SCA(2), lambda: layered(non_links=0.3, covariates=MILES).sample(60), "coefficients"),
    "waves": (sca.SCA(2, positions=True), lambda: waved(items=CHANGING).sample(60), "offset_loading"),
    "nearer": (sca.SCA(2), partial(judged_data, "nearer", raters=False), "observation"),
    "nearer-raters-blanks": (sca.SCA(2), partial(judged_data, "nearer", blanks=True), "coefficients"),
    "odd-raters": (
        sca.SCA(9),
        partial(judged_data, "odd", covariates={"km": DISTANCE[:6, :6]}),
        "observation",
    ),
    "odd-sparse-blanks": (
        sca.SCA(2, MIXED),
        partial(judged_data, "odd", sparse=True, blanks=True),
        "diagonal",
    ),
    "link-raters": (sca.SCA(2), partial(judged_data, "link", blanks=True), "strength"),
    "count-raters": (sca.SCA(2), partial(judged_data, "count", directed=True), "shift"),
    "rating-raters": (sca.SCA(0), partial(judged_data, "rating"), "observation"),
    "ordinal-raters": (sca.SCA(2), partial(judged_data, "ordinal"), "observation"),
}


def log_chance_of_label(label, plain_no_link, eta, rate, observation, own):
    odds = (1 - plain_no_link) / plain_no_link * torch.exp(eta)
    link, no_link = odds / (1 + odds), 1 / (1 + odds)
    if observation.kind == "link":
        return torch.log((link if label else rate * no_link) / (link + rate * no_link))
    if observation.kind == "count":
        mean, size = -own[0] * torch.log(plain_no_link) * torch.exp(eta), 1 / own[1]
        ways = sum(torch.log((size + i) / (i + 1)) for i in range(int(label)))
        return ways + size * torch.log(size / (size + mean)) + label * torch.log(mean / (size + mean))
    if observation.kind == "rating":
        floor, span, noise = own * (observation.highest - observation.lowest)
        error = (label - observation.lowest - floor - span * link) / noise
        return -(error**2) / 2 - torch.log(noise * np.sqrt(2 * np.pi))
    at_least = [1, *torch.sigmoid(torch.log(odds) - own), 0]
    return torch.log(at_least[int(label)] - at_least[int(label) + 1])


def brute_force(theta, likelihood):
    """The poster's formula, pair by pair, with full matrices, summed over all 2^K settings of s."""
    table, layout, count, total = likelihood.rows.compared, likelihood.rows.layout, len(theta.bias), 0.0
    levels, sharp_odds = table.group if table.rater is None else 1 + table.rater, []
    values = torch.tensor(layout.values.toarray() if sp.issparse(layout.values) else layout.values)
    coordinates = values if table.items.basis is None else torch.tensor(layout.coordinates)
    s = torch.tensor(list(product([0.0, 1.0], repeat=count)))
    shift = torch.zeros(count, 1) if theta.shift is None else theta.shift
    rank = 0 if theta.position_scale is None else theta.position_scale.shape[1]
    for pair, (ends, label, group) in enumerate(zip(table.pairs, table.labels, table.group)):
        (a, b), eta = np.searchsorted(table.touched, ends), torch.zeros(())
        strength, leak = theta.strength[levels[pair]], theta.leak[levels[pair]]
        if theta.coefficients is not None:
            eta = torch.tensor(table.columns[pair]) @ theta.coefficients[group]
        if theta.offset_loading is not None:
            source, target = (theta.latents[i, rank * count :] @ theta.offset_loading[group] for i in (a, b))
            eta = eta + source[0] + target[1]
        apart = torch.zeros(count)
        for k, j in product(range(count), range(rank)):
            gap = theta.latents[a, j * count + k] - theta.latents[b, j * count + k]
            apart[k] += (theta.position_scale[k, j] * gap) ** 2
        rows = [first + layout.is_imputed[first] * np.arange(layout.copies) for first in layout.pairs[pair]]
        own = table.items.in_group(group).values[ends]
        own = own.toarray() if sp.issparse(own) else own
        np.testing.assert_array_equal(own, np.where(np.isnan(own), own, values[layout.pairs[pair]]))
        no_links = []
        for m, n in dict.fromkeys(zip(*rows)):
            d = apart
            if theta.factor is not None:
                gap = coordinates[n] - coordinates[m] - shift
                d = d + torch.einsum("ki,kij,kj->k", gap, theta.factor @ theta.factor.mT, gap)
            if theta.diagonal is not None:
                d = d + (theta.diagonal * (values[n] - values[m] - shift) ** 2).sum(1)
            d = d if theta.decay is None else d**theta.decay
            p = (1 + torch.exp(-theta.bias)) * (1 - torch.sigmoid(d - theta.bias))
            no_links.append((1 - leak) * ((s * p + (1 - s) * (1 - p)) * (1 - s * strength)).prod(1).sum())
        no_links, rate = torch.stack(no_links), float(table.rates[pair])
        if likelihood.observation.kind != "count":  # the link's own chance is averaged over imputations
            no_links, eta = no_links / (no_links + (1 - no_links) * torch.exp(eta)), torch.zeros(())
        no_link = no_links.mean()
        own = None if theta.observation is None else theta.observation[levels[pair]]
        if likelihood.rows.choice is None:
            total += log_chance_of_label(float(label), no_link, eta, rate, likelihood.observation, own)
        else:
            sharp_odds.append(((1 - no_link) / no_link) ** own[0])
    if sharp_odds:
        by_triplet = torch.stack(sharp_odds).reshape(len(likelihood), -1)
        return (by_triplet[:, 0] / by_triplet.sum(1)).log().sum()
    return total


def by_kernels_alone(likelihood, theta):
    with patch.object(Likelihood, "in_torch", lambda *_: pytest.fail("left the kernels")):
        return likelihood.value_and_grad(theta)


def paths(likelihood):
    return {
        "kernels": partial(by_kernels_alone, likelihood),
        # Any device name but "cpu" itself takes the path that a GPU takes.
        "reference": replace(likelihood, device="cpu:0").value_and_grad,
        "enumerated": EnumeratedLikelihood.like(likelihood).value_and_grad,
    }


def at_a_point(model, data):
    problem = problem_of(model, data)
    point = 0.5 * np.random.default_rng(1).standard_normal(problem.size)
    return problem, point, problem.density.parameters(point)


def assert_same_gradient(found, expected, model):
    if found.offset_loading is not None and found.offset_loading.shape[:2] == (
        1,
        1,
    ):  # one effect, at both ends
        found, expected = (replace(x, offset_loading=x.offset_loading.sum(-1)) for x in (found, expected))
    for name in set(expected.parts()) - ({"strength", "leak"} if isinstance(model.gate, OR) else set()):
        np.testing.assert_allclose(found.parts()[name], expected.parts()[name], 1e-8, 1e-8, err_msg=name)


@pytest.mark.parametrize("case", CASES)
def test_every_path_equals_brute_force(case, float64):
    model, data, part = CASES[case]
    problem, _, theta = at_a_point(model, data())
    likelihood = problem.program.likelihood
    value, gradient = differentiate(lambda tensors: brute_force(tensors, likelihood), theta, "cpu")
    assert gradient.parts()[part].any() and (np.ptp(likelihood.rows.rates) > 0) == (
        case in ("near-misses", "layers")
    )
    for name, path in paths(likelihood).items():
        found = path(theta)
        assert found[0] == pytest.approx(value, abs=1e-8), name
        assert_same_gradient(found[1], gradient, model)
    # Where the E-step was taken, the M-step's objective has the likelihood's own gradient.
    for e_step in (expected_log_likelihood, enumerated_bound):
        assert_same_gradient(e_step(likelihood, theta)(theta)[1], gradient, model)


SOME = ["or-plain", "noisy-blanks", "effects-sampled", "basis-plain", "default-blanks", "directed", "count"]


@pytest.mark.parametrize("case", CASES)
def test_a_batch_of_parameters_gives_each_ones_log_odds_and_reasons(case, float64):
    model, data, _ = CASES[case]
    problem, point, _ = at_a_point(model, data())
    rows, each = (
        problem.program.likelihood.rows,
        [problem.density.parameters(s * point) for s in np.linspace(-1, 1, 6)],
    )
    batch = Params(
        **{n: np.reshape([e.parts()[n] for e in each], (2, 3, *x.shape)) for n, x in each[0].parts().items()}
    )
    by_kernels, by_torch = (log_odds(params, rows, "reasons") for params in (batch, batch.map(torch.tensor)))
    for field, (found, expected) in enumerate(zip(by_torch[:3], by_kernels)):
        np.testing.assert_allclose(found, expected, atol=1e-8)
        np.testing.assert_array_equal(expected[1, 1], log_odds(each[4], rows, "reasons")[field])


@pytest.mark.parametrize(
    "case", ["default-blanks", "directed", "basis-plain", "layers", "waves", "odd-raters"]
)
def test_log_odds_stay_on_the_parameters_device(case):
    """Torch refuses to mix a tensor of the device "meta", which has no values, with one of the CPU."""
    model, data, _ = CASES[case]
    problem, _, theta = at_a_point(model, data())
    rows = problem.program.likelihood.rows
    found = log_odds(theta.map(lambda part: torch.tensor(part, device="meta").expand(5, *part.shape)), rows)
    assert all(each.is_meta and each.shape == (5, len(rows.compared)) for each in found[:2])


def test_both_paths_give_a_label_that_training_never_saw_its_columns_mean_weight(float64):
    result = fit(sca.SCA(2, MIXED), layered().only(2019), sca.infer.MAP(2))
    with pytest.warns(sca.DataWarning, match="never saw"):
        rows = ask(result.posterior, [("A", "new")], ITEMS[:1].set_axis(["new"]).assign(team="z"))
    theta = result.posterior.draws.flat
    np.testing.assert_allclose(log_odds(theta, rows).plain, log_odds(theta.map(torch.tensor), rows).plain)
    assert rows.novel_gaps.tolist() == [[1]]


@pytest.mark.parametrize("case", [*SOME[:5], "directed", "no-components", "near-misses", "layers"])
def test_the_fast_e_step_is_the_guides_and_bounds_the_likelihood(case, float64):
    """Away from where the posterior was frozen too. The two differ by its entropy, a constant."""
    model, data, _ = CASES[case]
    problem, point, frozen = at_a_point(model, data())
    likelihood = problem.program.likelihood
    fast, guided = (e_step(likelihood, frozen) for e_step in (expected_log_likelihood, enumerated_bound))
    assert guided(frozen)[0] == pytest.approx(likelihood.value_and_grad(frozen)[0], abs=1e-8)
    moved = problem.density.parameters(point + 0.3 * np.random.default_rng(2).standard_normal(len(point)))
    assert fast(moved)[0] - fast(frozen)[0] == pytest.approx(guided(moved)[0] - guided(frozen)[0], abs=1e-8)
    assert_same_gradient(fast(moved)[1], guided(moved)[1], model)
    assert guided(moved)[0] < likelihood.value_and_grad(moved)[0] + 1e-8


def pyros_log_density(problem, z):
    """The potential of Pyro's own NUTS at our coordinates, with the Jacobian that autograd finds."""
    _, potential, transforms, _ = pyro.infer.mcmc.util.initialize_model(problem.program, initial_params={})
    ours, values, free, jacobian = problem.sites(z.detach().numpy()), {}, {}, 0.0
    for (name, value), piece in zip(ours.items(), z.split([value.numel() for value in ours.values()])):
        free[name] = piece = piece.view(value.shape)
        site = poutine.trace(poutine.condition(problem.program, values)).get_trace().nodes[name]["fn"]
        while isinstance(site, pyro.distributions.Independent):
            site = site.base_dist
        if hasattr(site, "from_normal"):  # here our coordinate is a standard normal, and Pyro's is not
            free[name] = transforms[name](site.from_normal(piece))
            (slopes,) = torch.autograd.grad(free[name].sum(), piece, create_graph=True)
            jacobian = jacobian + (slopes.abs() / (2 if site.is_even else 1)).log().sum()
        values[name] = transforms[name].inv(free[name])
    torch.testing.assert_close(ours, values)
    return jacobian - potential(free)


@pytest.mark.parametrize("case", SOME)
def test_a_hessian_of_the_summed_out_program_includes_the_data(case, float64):
    model, data, _ = CASES[case]
    problem, point, _ = at_a_point(model, data())
    z, direction = (
        torch.tensor(point, requires_grad=True),
        np.random.default_rng(2).standard_normal(len(point)),
    )
    (gradient,) = torch.autograd.grad(pyros_log_density(problem, z), z, create_graph=True)
    (found,) = torch.autograd.grad(gradient @ torch.tensor(direction), z)
    ahead, behind = (problem.log_density(point + step * direction)[1] for step in (1e-5, -1e-5))
    np.testing.assert_allclose(found, (ahead - behind) / 2e-5, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"blanks": True, "rate": 0.3}, {"sparse": True}, {"directed": True, "kind": "count"}]
)
def test_the_default_model_runs_on_the_kernels_and_the_recorded_prior(options, monkeypatch):
    problem = problem_of(sca.SCA(), random_data(**options))
    assert problem.density.prior.is_recorded
    start = problem.start()
    monkeypatch.setattr(Likelihood, "in_torch", lambda *_: pytest.fail("left the kernels"))
    monkeypatch.setattr(Recording, "plain", lambda *_: pytest.fail("ran Pyro"))
    assert np.isfinite(problem.log_density(start)[0])


@pytest.mark.filterwarnings("ignore:TraceEnum_ELBO found no sample sites")
@pytest.mark.parametrize("case", [*SOME, "no-components", "odd-raters", "link-raters"])
def test_the_em_guides_elbo_is_the_log_joint(case, float64):
    model, data = CASES[case][0], CASES[case][1]()
    with pyro.get_param_store().scope():
        guide = sca.infer.em_guide(model, data)
        elbo = -TraceEnum_ELBO(max_plate_nesting=1).differentiable_loss(model.program(data), guide)
        summed_out = poutine.condition(model.program(data, enumerate_latents=False), guide())
        log_joint = poutine.trace(summed_out).get_trace().log_prob_sum()
        leaves = [value for _, value in pyro.get_param_store().named_parameters()]
        assert elbo.item() == pytest.approx(log_joint.item(), abs=1e-8)
        gradients = (torch.autograd.grad(objective, leaves) for objective in (elbo, log_joint))
        torch.testing.assert_close(*gradients, atol=1e-7, rtol=1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_the_flat_density_is_pyros(name, float64):
    model = models()[name]  # made afresh, since Pyro rounds a float32 Beta's exponents
    problem, point, _ = at_a_point(model, random_data(rate=0.3))
    expected = pyros_log_density(problem, z := torch.tensor(point, requires_grad=True))
    value, gradient = problem.log_density(point)
    assert value == pytest.approx(expected.item(), abs=1e-8)
    np.testing.assert_allclose(gradient, torch.autograd.grad(expected, z)[0], atol=1e-8)


def test_the_program_is_the_density_that_is_fitted(float64):
    class Look(sca.infer.Method):
        def run(self, problem):
            self.sites = problem.sites(point := np.full(problem.size, 0.4))
            self.value = (
                poutine.trace(poutine.condition(problem.program, self.sites)).get_trace().log_prob_sum()
            )
            return sca.infer.Estimate(kind="point", points=point[None, None])

    data, model = with_near_misses(), sca.SCA(2)
    fit(model, data, look := Look())
    program = model.program(data, enumerate_latents=False)
    assert len(program.likelihood) > len(data)
    found = poutine.trace(poutine.condition(program, look.sites)).get_trace().log_prob_sum()
    assert found.item() == pytest.approx(look.value.item(), abs=1e-8)


@pytest.mark.parametrize("case", ["default-blanks", "directed", "shift-sparse", "or-plain", "count"])
def test_single_precision_kernels_agree_with_the_reference(case):
    model, data, _ = CASES[case]
    problem, point, _ = at_a_point(model, data())
    for site in problem.density.sites:  # near 0 these switch off, and their gradient is mere rounding
        point[site.place] += 1.5 * (site.name in ("selective_size", "strength"))
    theta = problem.density.parameters(point)
    found, expected = (paths(problem.program.likelihood)[name](theta) for name in ("kernels", "reference"))
    assert found[0] == pytest.approx(expected[0], rel=1e-5)
    for name in set(expected[1].parts()) - ({"strength", "leak"} if case == "or-plain" else set()):
        wanted = expected[1].parts()[name]
        np.testing.assert_allclose(
            found[1].parts()[name], wanted, atol=1e-4 * np.abs(wanted).max(), err_msg=name
        )


def test_enumeration_handles_forty_components(float64):
    problem, _, theta = at_a_point(sca.SCA(40, Diagonal(30.0)), random_data())
    values = [path(theta)[0] for path in paths(problem.program.likelihood).values()]
    assert np.ptp(values) < 1e-8


@given(st.floats(1e-3, 15), st.floats(-8, 8))
def test_stable_forms_equal_the_posters_formula(d, bias):
    p = (1 + np.exp(-bias)) * (1 - 1 / (1 + np.exp(-(d - bias))))
    chance = reference.alike(*(torch.tensor([x], dtype=torch.float64) for x in (d, bias)))
    assert [chance.yes.exp().item(), chance.no.exp().item()] == pytest.approx([p, 1 - p], abs=1e-10)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("part", ["diagonal", "factor"])
def test_extreme_distances_stay_finite(dtype, part, float64):
    torch.set_default_dtype(dtype)
    data = sca.PairData([[0.0], [0.0], [1.0]], [(0, 1), (0, 1), (0, 2), (1, 2)], [0, 1, 0, 1], 0.5)
    likelihood = MODELS["noisy"].program(data).likelihood
    theta = {
        "bias": [2.0],
        "strength": [[0.7]],
        "leak": [0.01],
        part: [[1e6]] if part == "diagonal" else [[[1e3]]],
    }
    theta = Params(**{name: torch.tensor(value).numpy() for name, value in theta.items()})
    e_steps = [e_step(likelihood, theta) for e_step in (expected_log_likelihood, enumerated_bound)]
    for path in [*paths(likelihood).values(), *e_steps]:
        value, gradient = path(theta)
        assert abs(value) < 100
        assert all(np.abs(each).max() < 1e4 for each in gradient.parts().values())


def test_minibatches_add_up_to_the_whole(float64):
    problem, _, theta = at_a_point(MODELS["default"], random_data(rate=0.5, blanks=True, n_items=12))
    whole, total = problem.program.likelihood, 0.0
    for index in np.array_split(np.random.default_rng(0).permutation(len(whole)), 13):
        part = whole.take(index)
        assert len(part.places) <= 2 * len(index)
        total += part.value_and_grad(theta.for_items(part.places))[0]
    assert total == pytest.approx(whole.value_and_grad(theta)[0], abs=1e-8)
