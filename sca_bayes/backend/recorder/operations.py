"""A torch operation as instructions: by a rule, or else as a call back to torch.

A rule returns None for a case that it leaves to torch. Truth values and integers are held as numbers.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, reduce
from typing import Any

import numpy as np
import torch

from sca_bayes.backend.recorder.tape import DIGAMMA, EXP, EXPM1, LGAMMA, LOG, LOG1P, POW, SQRT
from sca_bayes.backend.recorder.writing import ZERO, Code, Value

Rule = Callable[..., Any]


def _table(rules: dict[str, Rule]) -> dict[str, Rule]:
    return {name: rule for names, rule in rules.items() for name in names.split()}


def _where(test: Value, yes: Any, no: Any) -> Value:
    return (-test).if_negative(yes, no)


def _abs(x: Value) -> Value:
    return x.if_negative(-x, x)


def _differ(x: Value, y: Any) -> Value:
    return _where(_abs(x - y), 1, 0)


def _clamp(x: Value, low: Any = None, high: Any = None) -> Value:
    x = x if low is None else (x - low).if_negative(low, x)
    return x if high is None else (high - x).if_negative(high, x)


def _power(x: Any, exponent: Any) -> Value:
    if isinstance(exponent, Value):
        return exponent.code.each(POW, x, exponent)
    if exponent in (1, 2, 3, 4):
        return reduce(Value.__mul__, [x] * int(exponent))
    return x.each(SQRT) if exponent == 0.5 else x.each(POW, exponent)


def _small(x: Value) -> Value:
    """e^-|x|, which the logistic's functions and their gradients then share."""
    return x.if_negative(x, -x).each(EXP)


def _sigmoid(x: Value) -> Value:
    return x.if_negative(_small(x), 1) / (_small(x) + 1)


def _softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    return (threshold - x * beta).if_negative(x, (_clamp(x * beta, 0) + _small(x * beta).each(LOG1P)) / beta)


def _sinh(x: Value) -> Value:
    grown = _abs(x).each(EXPM1)
    return grown * (1 / (grown + 1) + 1) * x.if_negative(-0.5, 0.5)


def _cosh(x: Value) -> Value:
    grown = _abs(x).each(EXPM1) + 1
    return (1 / grown + grown) * 0.5


def _tanh(x: Value) -> Value:
    lost = (_abs(x) * -2).each(EXPM1)
    return lost / (lost + 2) * x.if_negative(1, -1)


def _parts(x: Value, axis: int) -> list[Value]:
    return [x.at(part) for part in np.split(x.slots, x.slots.shape[axis], axis)]


def _softmax(x: Value, axis: int, _: bool) -> Value:
    weights = (x - reduce(_clamp, _parts(x, axis))).each(EXP)
    return weights / weights.sum([axis])


def _logsumexp(x: Value, axes: list[int], *_: Any) -> Value | None:
    if len(axes) != 1:
        return None
    largest = reduce(_clamp, _parts(x, axes[0]))
    return (x - largest).each(EXP).sum(axes).each(LOG) + largest


def _cumsum(x: Value, axis: int, dtype: Any = None) -> Value:
    terms = np.moveaxis(x.slots, axis, -1)[..., None, :]
    sums = x.at(np.where(np.tri(terms.shape[-1], dtype=bool), terms, np.int32(ZERO))).sum([-1])
    return x.at(np.moveaxis(sums.slots[..., 0], -1, axis))


def _mean(x: Value, axes: Any = None, *_: Any, dtype: Any = None) -> Value:
    return (sums := x.sum(axes)) * (sums.slots.size / max(x.slots.size, 1))


def _product(x: Value, y: Value) -> Value:
    if y.slots.ndim == 1:
        return (x * y).sum([-1])
    return (x.at(x.slots[..., None]) * y.at(y.slots[..., None, :, :])).sum([-2])


def _chosen(index: Value, like: Value, axis: int) -> Value | None:
    """For one index along an axis, 0 where it points and 1 elsewhere."""
    shape = like.slots.shape
    if index.slots.shape != tuple(1 if n == axis % len(shape) else size for n, size in enumerate(shape)):
        return None
    return _differ(index, np.indices(shape)[axis])


def _gather(x: Value, axis: int, index: Value, **_: Any) -> Value | None:
    return (is_other := _chosen(index, x, axis)) and _where(is_other, 0, x).sum([axis])


def _scatter_add(x: Value, axis: int, index: Value, source: Value) -> Value | None:
    is_other = _chosen(index, x, axis) if source.slots.shape == index.slots.shape else None
    return is_other and x + _where(is_other, 0, source)


# These get Values for tensors, and the other arguments as torch did. A result may lack axes of length 1.
RULES = _table(
    {
        "add.Tensor add.Scalar": lambda x, y, alpha=1: x + y * alpha,
        "sub.Tensor sub.Scalar": lambda x, y, alpha=1: x - y * alpha,
        "rsub.Tensor rsub.Scalar": lambda x, y, alpha=1: y - x * alpha,
        "mul.Tensor mul.Scalar": lambda x, y: x * y,
        "div.Tensor div.Scalar": lambda x, y: x / y,
        "neg.default": lambda x: -x,
        "reciprocal.default": lambda x: 1 / x,
        "abs.default": _abs,
        "sgn.default sign.default": lambda x: x.if_negative(-1, _where(x, 1, 0)),
        "exp.default": lambda x: x.each(EXP),
        "expm1.default": lambda x: x.each(EXPM1),
        "log.default": lambda x: x.each(LOG),
        "log1p.default": lambda x: x.each(LOG1P),
        "sqrt.default": lambda x: x.each(SQRT),
        "rsqrt.default": lambda x: 1 / x.each(SQRT),
        "lgamma.default": lambda x: x.each(LGAMMA),
        "digamma.default": lambda x: x.each(DIGAMMA),
        "sinh.default": _sinh,
        "cosh.default": _cosh,
        "tanh.default": _tanh,
        "tanh_backward.default": lambda gradient, y: gradient * (1 - y * y),
        "pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar": _power,
        "xlogy.Tensor": lambda x, y: _where(_abs(x), x * y.each(LOG), 0),
        "clamp.default clamp_min.default maximum.default": _clamp,
        "clamp_max.default minimum.default": lambda x, high: _clamp(x, None, high),
        "sigmoid.default": _sigmoid,
        "sigmoid_backward.default": lambda gradient, y: gradient * (1 - y) * y,
        "softplus.default": _softplus,
        "softplus_backward.default": lambda gradient, x, beta, threshold: (
            gradient * (threshold - x * beta).if_negative(1, _sigmoid(x * beta))
        ),
        "log_sigmoid_forward.default": lambda x: [_clamp(x, None, 0) - _small(x).each(LOG1P), _small(x)],
        "log_sigmoid_backward.default": lambda gradient, x, small: (
            gradient * x.if_negative(1, small) / (small + 1)
        ),
        "lt.Tensor lt.Scalar": lambda x, y: (x - y).if_negative(1, 0),
        "ge.Tensor ge.Scalar": lambda x, y: (x - y).if_negative(0, 1),
        "gt.Tensor gt.Scalar": lambda x, y: (y - x).if_negative(1, 0),
        "le.Tensor le.Scalar": lambda x, y: (y - x).if_negative(0, 1),
        "ne.Tensor ne.Scalar": _differ,
        "eq.Tensor eq.Scalar": lambda x, y: 1 - _differ(x, y),
        "logical_and.default": lambda x, y: _differ(x * y, 0),
        "logical_or.default": lambda x, y: _differ(_abs(x) + _abs(y), 0),
        "logical_not.default": lambda x: 1 - _differ(x, 0),
        "where.self": _where,
        "masked_fill.Scalar masked_fill.Tensor": lambda x, mask, value: _where(mask, value, x),
        "sum.default sum.dim_IntList": lambda x, axes=None, *_, dtype=None: x.sum(axes),
        "mean.default mean.dim": _mean,
        "cumsum.default": _cumsum,
        "mm.default bmm.default mv.default dot.default": _product,
        "_softmax.default": _softmax,
        "_softmax_backward_data.default": lambda gradient, y, axis, _: (
            y * (gradient - (gradient * y).sum([axis]))
        ),
        "logsumexp.default": _logsumexp,
        "gather.default": _gather,
        "scatter_add.default": _scatter_add,
        "fill.Tensor": lambda x, source: x.at(np.broadcast_to(source.slots, x.slots.shape)),
    }
)

_OF_TRUTHS = {"bitwise_and.Tensor": "logical_and.default", "bitwise_not.default": "logical_not.default"}
_OF_TRUTHS |= dict.fromkeys(["bitwise_or.Tensor", "add.Tensor"], "logical_or.default")

# These only move floating-point numbers about, or fill in zeros, so torch can move their slots instead.
MOVES = {
    "cat",
    "stack",
    "clone",
    "copy",
    "_to_copy",
    "_unsafe_view",
    "flip",
    "roll",
    "repeat",
    "tril",
    "triu",
}
MOVES |= {"index", "index_select", "index_copy", "index_put", "diag_embed", "constant_pad_nd"}
MOVES |= {"select_backward", "slice_backward", "diagonal_backward"}


def tensors_in(thing: Any) -> Iterator[torch.Tensor]:
    if isinstance(thing, torch.Tensor):
        yield thing
    elif isinstance(thing, list | tuple | dict):
        for part in thing.values() if isinstance(thing, dict) else thing:
            yield from tensors_in(part)


def replace(thing: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """Nested arguments, with everything of one kind changed."""
    if isinstance(thing, dict):
        return {key: replace(part, kind, change) for key, part in thing.items()}
    if isinstance(thing, list | tuple):
        return [replace(part, kind, change) for part in thing]
    return change(thing) if isinstance(thing, kind) else thing


def written_by(func: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
    """The arguments whose entries the operation overwrites."""
    return [
        t for i, name in _written(func) for t in tensors_in(args[i] if i < len(args) else kwargs.get(name))
    ]


@cache
def _written(func: Any) -> list[tuple[int, str]]:
    if torch.Tag.inplace_view in func.tags:
        return []
    return [
        (i, a.name) for i, a in enumerate(func._schema.arguments) if a.alias_info and a.alias_info.is_write
    ]


def by_rule(func: Any, given: Any, values: list[Value], outputs: list[torch.Tensor]) -> list[Value] | None:
    """`values` are those of the tensors among the `given` arguments. One in place is its twin that is not."""
    each = iter(values)
    args, kwargs = replace(given, torch.Tensor, lambda _: next(each))
    name = func.__name__.replace("_.", ".")
    if outputs and outputs[0].dtype == torch.bool:
        name = _OF_TRUTHS.get(name, name)
    if name not in RULES or (found := RULES[name](*args, **kwargs)) is None:
        return None
    return [
        x.at(x.slots.reshape(out.shape))
        for x, out in zip(found if isinstance(found, list) else [found], outputs)
    ]


def by_moving(func: Any, given: Any, values: list[Value], output: torch.Tensor, is_fixed: list[bool]) -> Any:
    """`is_fixed` says which of the tensors are constants, as any index must be."""
    name, each = func.overloadpacket.__name__.removesuffix("_"), iter(values)
    is_cast = name == "_to_copy" and (output.is_floating_point() or output.dtype == given[0][0].dtype)
    if is_cast or (name == "_to_copy" and not given[0][0].is_floating_point() and output.dtype != torch.bool):
        return values
    has_moving_index = any(
        not t.is_floating_point() and not fixed for t, fixed in zip(tensors_in(given), is_fixed)
    )
    if name not in MOVES or has_moving_index or not output.is_floating_point():
        return None

    def as_slots(tensor: torch.Tensor) -> torch.Tensor:
        slots = next(each).slots
        is_index = name.startswith("index") and not tensor.is_floating_point()
        return tensor if is_index else torch.tensor(slots.astype(np.float64))

    (args, kwargs), code = replace(given, torch.Tensor, as_slots), values[0].code
    if name == "constant_pad_nd" and len(args) > 2:
        args[2] = int(code.constant(args[2]).slots)
    if name == "index_put" and len(args) > 3 and args[3]:  # it accumulates
        targets = torch.ops.aten.index(torch.arange(output.numel()).view(output.shape), args[1])
        sources, order = (
            args[2].expand(targets.shape).numpy().ravel(),
            targets.ravel().argsort(stable=True).numpy(),
        )
        targets = targets.numpy().ravel()[order]
        turn = np.arange(len(targets)) - np.searchsorted(targets, targets)
        terms = np.full((output.numel(), turn.max(initial=0) + 1), ZERO, np.int32)
        terms[targets, turn] = sources[order]
        return [values[0] + Value(code, code.sums(terms).reshape(output.shape))]
    return [Value(code, func(*args, **kwargs).numpy().astype(np.int32))]


def by_torch(
    code: Code, func: Any, given: Any, values: list[Value], outputs: list[torch.Tensor]
) -> list[Value]:
    """The overwritten arguments and then the other results, from torch's own operation."""
    kinds, shapes = [(t.shape, t.dtype) for t in tensors_in(given)], [output.shape for output in outputs]

    def call(flat: np.ndarray) -> np.ndarray:
        pieces = torch.from_numpy(flat).split([math.prod(shape) for shape, _ in kinds])
        tensors = (piece.view(shape).to(dtype) for piece, (shape, dtype) in zip(pieces, kinds))
        args, kwargs = replace(given, torch.Tensor, lambda _: next(tensors))
        results, targets = tensors_in(func(*args, **kwargs)), written_by(func, args, kwargs)
        found = targets + [t for t in results if not any(t is target for target in targets)]
        if [tensor.shape for tensor in found] != shapes:
            raise ValueError(f"{func} gave other shapes than when it was recorded.")
        return np.concatenate([np.zeros(0), *(tensor.numpy().ravel() for tensor in found)])

    sizes = [output.numel() for output in outputs]
    slots = np.split(code.call(call, values, sum(sizes)), np.cumsum(sizes, dtype=int))
    return [Value(code, own.reshape(shape)) for own, shape in zip(slots, shapes)]
