import warnings
from functools import cache

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from helpers import features_of, random_data
from torch.nn.functional import softplus

from models.group_sparse import GroupSparse
from models.known_metric import AroundKnownMetric
from models.stick_breaking import StickBreaking
from sca_bayes import priors
from sca_bayes.backend.recorder.operations import MOVES, RULES
from sca_bayes.backend.recorder.recording import record
from sca_bayes.infer.target.sites import AtPoint

POSITIVE = dist.Gamma(4.0, 2.0)
K = 3


@cache
def features(dtype=torch.float32):
    return features_of(random_data(n_items=30))


def metric_of(prior):
    def sample():
        metric = prior.sample(K, features(torch.get_default_dtype()))
        return [part for part in (metric.diagonal, metric.factor) if part is not None]

    return sample


def eager(function, *arrays):
    return [result.detach().numpy() for result in function(*map(torch.tensor, arrays))]


def assert_same(found, wanted, tolerance):
    assert len(found) == len(wanted)
    for a, b in zip(found, wanted):
        np.testing.assert_allclose(a, b, tolerance, tolerance, strict=True)


def with_gradient(function):
    def both(*tensors):
        tensors = [tensor.detach().requires_grad_() for tensor in tensors]
        results = function(*tensors)
        total = sum(result.asinh().sum() for result in results)
        return *results, *torch.autograd.grad(total, tensors)

    return both


METRICS = [
    priors.Diagonal(),
    priors.Diagonal(POSITIVE, POSITIVE),
    priors.LowRank(2, POSITIVE),
    priors.Spectral(2),
    priors.Horseshoe(),
    priors.Horseshoe(POSITIVE, POSITIVE, rank=2),
    priors.Wishart(POSITIVE, POSITIVE),
    priors.LKJ(POSITIVE, POSITIVE),
    priors.Sum(priors.Diagonal(POSITIVE), priors.Spectral(2)),
    priors.Sum(priors.Sum(priors.LowRank(2), priors.LowRank(2)), priors.LowRank(2)),
    priors.Disjoint(priors.LowRank(2), POSITIVE),
]


def by_hand():
    shares = pyro.sample("shares", dist.Dirichlet(torch.ones(K)))
    scale = pyro.sample("scale", dist.Uniform(1.0, 2.0))
    with pyro.plate("components", K):
        tails = pyro.sample("tails", dist.StudentT(3.0, 0.0, scale))
        rows = pyro.sample("rows", dist.MultivariateNormal(torch.zeros(2), scale * torch.eye(2)))
    return [shares * tails, rows]


SAMPLERS = {repr(prior): metric_of(prior) for prior in METRICS} | {
    "Restricted": lambda: metric_of(priors.Restricted({0: features().names[:1]}))(),
    "GroupSparse": metric_of(GroupSparse()),
    "AroundKnownMetric": metric_of(AroundKnownMetric(np.stack([np.eye(4)] * K))),
    "by hand": by_hand,
    "NoisyOR": lambda: priors.NoisyOR().sample(K),
    "StickBreaking": lambda: StickBreaking().sample(K),
}


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_priors_are_recorded_with_their_gradients(name, dtype, request):
    if dtype is np.float64:
        request.getfixturevalue("float64")
    shapes = {}

    def measure(msg, transform):
        shapes[msg["name"]] = transform.inverse_shape(msg["fn"].shape())
        return torch.zeros(shapes[msg["name"]])

    def run(*tensors):
        free = dict(zip(shapes, tensors))
        with pyro.validation_enabled(False), AtPoint(lambda msg, _: free[msg["name"]]) as handler:
            return *SAMPLERS[name](), handler.log_density

    with AtPoint(measure):
        SAMPLERS[name]()
    rng = np.random.default_rng(0)
    example, check, *points = ([rng.normal(size=s).astype(dtype) for s in shapes.values()] for _ in range(5))
    recording = record(with_gradient(run), example, [check])
    assert recording.recorded, recording.reason
    for point in points:
        wanted = eager(with_gradient(run), *point)
        assert_same(recording(*point), wanted, 1e-4 if dtype is np.float32 else 1e-6)  # POSITIVE is float32


def written_in_place(x):
    out = torch.ones(3, 4)
    row = out[1]
    out[:2, 1:] = x
    out[0, 1] = 5.0
    out.mul_(x.sum())
    out.t()[0].add_(x[0])
    return out[:, :3] * row[1:]


def reused_constant(x):
    constant = torch.tensor([1.0, 2.0, 3.0])
    first = x + constant
    constant += 1
    return first + x * constant


def in_inference_mode(x):
    with torch.inference_mode():  # here a "view" may copy
        copied = x.detach().T.reshape(-1).double()
    return x.sum() * copied.clone()


FORMULAS = {
    "inference mode": in_inference_mode,
    "new tensors": lambda x: x * x.new_tensor([1, 2, 3]) + x.new_ones(3) + torch.full_like(x, 2),
    "in place": written_in_place,
    "constant changed later": reused_constant,
    "constant escapes": lambda x: x * float(torch.ones(2).numpy().sum()) * torch.ones(3).tolist()[0],
    "data": lambda x: x * x.data * x.detach()[0],
    "unary": lambda x: x.tanh() + x.cos() * x.expm1() - x.abs().log1p() + x.sigmoid().sqrt().reciprocal(),
    "gamma": lambda x: x.exp().lgamma() + x.exp().digamma() + torch.xlogy(x, x.exp() + 1),
    "scaled sums": lambda x: (
        torch.add(x, x[0], alpha=2) * torch.sub(x, 3, alpha=2) * torch.rsub(x, 1, alpha=3)
    ),
    "powers": lambda x: x**3 + 2**x + x.exp() ** x + x**1 + x**0,
    "softplus": lambda x: softplus(30 * x) + softplus(x, 2, 1),
    "clamps": lambda x: x.clamp(-0.5, 0.5) + x.clamp(max=0.1) + x.clamp_min(0),
    "masks": lambda x: torch.where((x > 0) & (x <= 1), x, 2.0).masked_fill(x < -1, 3) * (x != x[0]),
    "types": lambda x: (x.float().round() * torch.arange(3) + x.long() / 4 + (x > 0).sum()) * x,
    "sums": lambda x: x.sum(0) + x.sum(-1, keepdim=True) + x[None].sum((0, 2))[:, None] + x.mean(),
    "products": lambda x: (x @ x.T @ x + x[0] @ x[1]) * (x @ x[0])[:, None] + (x[None] @ x.T[None]).sum(),
    "joins": lambda x: torch.cat([torch.stack(x.unbind(1), -1), x.flip(0)[:, ::2]], 1).permute(1, 0),
    "views": lambda x: x.T.reshape(-1).split([2, 4])[1].expand(2, 4) * x.diagonal()[:, None],
    "order": lambda x: x.sort().values * x[:, x[0].argsort()] + x.max(0).values + x.cumprod(1) * x.prod(),
    "constant mask": lambda x: x[torch.tensor([[True, False, True]] * 2)],
    "linear algebra": lambda x: torch.linalg.cholesky(x @ x.T + torch.eye(2)).inverse().softmax(0),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_operations_are_recorded_as_torch_has_them(name, float64):
    function = with_gradient(lambda x: (FORMULAS[name](x),))
    example, *points = np.random.default_rng(0).normal(size=(6, 2, 3))
    recording = record(function, [example], [])
    assert recording.recorded, recording.reason
    for point in points:
        assert_same(recording.fast(point), eager(function, point), 1e-10)


def test_the_table_names_real_operations():
    assert all(hasattr(torch.ops.aten, name) for name in MOVES)
    for name in RULES:
        packet, overload = name.split(".")
        assert overload in getattr(torch.ops.aten, packet).overloads()


class SignInNumpy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return torch.from_numpy(np.sign(x.detach().numpy()))


class SignInBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * (ctx.saved_tensors[0].tolist()[0] > 0)


def through_backward(x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(SignInBackward.apply(x).sum(), x)[0][0]


def through_shared_memory(x):
    array = np.zeros(2, np.float32)
    torch.from_numpy(array).copy_(x)
    return array[0] > 0


def through_an_error(x):
    try:
        torch.linalg.cholesky(x[:1, None])
    except torch.linalg.LinAlgError:
        return False
    return True


IS_POSITIVE = {
    "bool": lambda x: bool(x[0] > 0),
    "item": lambda x: x[0].item() > 0,
    "float": lambda x: float(x[0]) > 0,
    "int": lambda x: int(x[0]) > 0,
    "index": lambda x: [False, True][(x[0] > 0).long()],
    "tolist": lambda x: x.tolist()[0] > 0,
    "numpy": lambda x: x.detach().numpy()[0] > 0,
    "data": lambda x: x.data.numpy()[0] > 0,
    "array": lambda x: np.asarray(x)[0] > 0,
    "dlpack": lambda x: np.from_dlpack(x)[0] > 0,
    "capsule": lambda x: torch.from_dlpack(torch.utils.dlpack.to_dlpack(x)).tolist()[0] > 0,
    "repr": lambda x: "-" not in repr(x),
    "format": lambda x: "-" not in f"{x[0]:.1f}",
    "equal": lambda x: torch.equal(x, x.abs()),
    "new tensor": lambda x: torch.tensor([x[0], x[1]]).tolist()[0] > 0,
    "new tensor like": lambda x: x.new_tensor([x[0], x[1]]).tolist()[0] > 0,
    "legacy tensor": lambda x: torch.Tensor([x[0], x[1]]).tolist()[0] > 0,
    "apply": lambda x: x.clone().apply_(lambda v: v > 0)[0],
    "mask": lambda x: len(x[x > 0]) > 0,
    "nonzero": lambda x: len((x > 0).nonzero()) > 0,
    "slice": lambda x: len(x[: (x > 0).sum()]) > 0,
    "split": lambda x: len(x.tensor_split((x > 0).long())[0]) > 0,
    "storage": lambda x: x.untyped_storage().tolist()[3] < 128,
    "custom forward": lambda x: SignInNumpy.apply(x)[0] > 0,
    "custom backward": through_backward,
    "shared memory": through_shared_memory,
}
UP, DOWN = np.float32([2, 3]), np.float32([-2, -3])


def branching(is_positive):
    return lambda x: (x * torch.where(torch.as_tensor(is_positive(x)) > 0, 10, 100),)


@pytest.mark.parametrize("route", IS_POSITIVE)
def test_a_value_that_leaves_torch_is_noticed_though_the_checks_take_one_branch(route):
    recording = record(branching(IS_POSITIVE[route]), [UP], [[UP + 1]])
    assert not recording.recorded
    assert_same([*recording(UP), *recording(DOWN)], [UP * 10, DOWN * 100], 0)


@pytest.mark.parametrize("example", [UP, DOWN])
def test_a_branch_on_an_error_is_right_both_ways(example):
    recording = record(branching(through_an_error), [example], [])
    assert_same([*recording(UP), *recording(DOWN)], [UP * 10, DOWN * 100], 0)


def test_randomness_and_state_are_not_frozen():
    calls, python_calls = torch.zeros(()), iter(range(9))
    assert not record(lambda x: (x + torch.rand(()),), [UP], []).recorded
    assert not record(lambda x: (x + calls.add_(1),), [UP], []).recorded
    assert not record(lambda x: (x + next(python_calls),), [UP], [[UP]]).recorded


def test_results_are_the_callers_own():
    recording = record(lambda x: (x, x[:1], torch.arange(2.0), torch.ones(()), x.sum(), x.exp()), [UP], [])
    assert recording.recorded
    given = UP.copy()
    wanted = [result.copy() for result in recording(given)]
    for result in recording(given):
        result[...] = -1
    assert_same([given, *recording(given)], [UP, *wanted], 0)


def test_arguments_are_cast_and_overflow_is_silent():
    recording = record(lambda x, y: (x.log() / y, (1000 * x).exp()), [UP / 100, np.float32(1)], [])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = recording(np.array([-1.0, 2.0]), 0.0)
    assert recording.recorded
    assert_same(found, np.float32([[np.nan, np.inf], [0, np.inf]]), 0)


def sites_of(prior):
    trace = pyro.poutine.trace(metric_of(prior)).get_trace()
    return {name: site for name, site in trace.nodes.items() if site["type"] == "sample"}


def test_nested_sums_name_their_sites_apart():
    one, other = priors.Diagonal(), priors.LowRank(2)
    two = priors.Sum(one, one)
    names = ["second/" * depth + "diagonal_raw" for depth in range(4)]
    assert list(sites_of(two)) == names[:2]
    assert list(sites_of(priors.Sum(two, other))) == [*names[:2], "second/factor_raw"]
    assert list(sites_of(priors.Sum(two, one))) == list(sites_of(priors.Sum(one, two))) == names[:3]
    assert list(sites_of(priors.Sum(priors.Disjoint(two), two))) == names


@pytest.mark.parametrize("prior", METRICS, ids=repr)
def test_the_marks_on_sites_are_true(prior):
    pyro.set_rng_seed(0)
    sites = sites_of(prior)

    def matrices(mark=None, change=None):
        values = {n: change(s["value"]) if s["infer"].get(mark) else s["value"] for n, s in sites.items()}
        return pyro.condition(prior.sample, values)(K, features(torch.float32)).matrices()

    def rotate(value):
        return value @ torch.linalg.qr(torch.randn(K, value.shape[-1], value.shape[-1])).Q

    torch.testing.assert_close(matrices("per_component", lambda v: v.roll(1, 0)), matrices().roll(1, 0))
    torch.testing.assert_close(matrices("rotatable", rotate), matrices(), rtol=1e-3, atol=1e-4)
    factors = [name for name in sites if name.endswith(("factor_raw", "spectral_raw", "horseshoe_raw"))]
    assert [name for name, site in sites.items() if site["infer"].get("rotatable")] == factors
