"""Eight numbers that Numba moves and multiplies at once.

The compiler does not vectorise the kernels' short and branching loops by itself, so they ask for LLVM's
vector type, which works on every processor. Offsets are flat, into C-contiguous arrays, and unchecked.
"""

import hashlib
import inspect
import math
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType
from typing import Any

import joblib
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic, models, overload, register_jitable, register_model

LANES = 8


def _hash_sources() -> str:
    """Hash this file and all that import it, which hold the code of every kernel and helper."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    users = [text for text in sources if b"sca_bayes.lanes" in text]
    return hashlib.sha256(b"".join([Path(__file__).read_bytes(), *users])).hexdigest()


_SOURCES_HASH = _hash_sources()  # on import, since a file may be edited before a kernel's first call


def _list_names(code: CodeType) -> set[str]:
    """Return the global and attribute names in `code` and in the functions nested in it."""
    nested = (_list_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*nested)


def _collect_constants(function: Any, visited: set[Any]) -> Iterator[Any]:
    """Yield each value that Numba freezes into `function` or into a package function that it calls."""
    visited.add(function)
    yield function.__defaults__
    names, namespaces = sorted(_list_names(function.__code__)), [function.__globals__]
    seen_ids = set()
    while namespaces:
        namespace = namespaces.pop()
        for name in filter(namespace.__contains__, names):
            value = inspect.unwrap(namespace[name])  # a kernel or an intrinsic wraps its function
            owner = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None) or ""
            if not (callable(value) or inspect.ismodule(value) or inspect.isdatadescriptor(value)):
                yield name, value
            elif owner.partition(".")[0] != __package__ or id(value) in seen_ids:
                continue
            elif inspect.isfunction(value):
                yield from () if value in visited else _collect_constants(value, visited)
            elif inspect.ismodule(value) or inspect.isclass(value):
                seen_ids.add(id(value))
                namespaces.append(vars(value))
                yield getattr(value, "_fields", None), getattr(value, "_field_defaults", None)


@contextmanager
def _reraise_ignored_interrupt() -> Iterator[None]:
    """Raise a KeyboardInterrupt that arrives in one of LLVM's ctypes callbacks, where Python ignores it."""
    original_hook, interrupts = sys.unraisablehook, []

    def record_interrupt(unraisable: Any) -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            interrupts.append(unraisable.exc_value)
        else:
            original_hook(unraisable)

    sys.unraisablehook = record_interrupt
    try:
        yield
    finally:
        sys.unraisablehook = original_hook
        if interrupts:
            raise interrupts[0] from None


class _KernelDispatcher(CPUDispatcher):
    """Numba's dispatcher, with a cache key that covers other files, and with interrupts left unchanged."""

    _has_cache_key = False

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, _reraise_ignored_interrupt():
            if not self._has_cache_key:
                # Numba checks only the function's own file, but it names the cache files after __qualname__.
                constants = [joblib.hash(value) for value in _collect_constants(self.py_func, set())]
                self.py_func.__qualname__ += f"_{joblib.hash([_SOURCES_HASH, *constants])[:12]}"
                with suppress(RuntimeError):  # no cache directory is writable
                    self.enable_caching()
                self._has_cache_key = True
            return super().compile(signature)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().__call__(*args, **kwargs)
        except SystemError as error:
            # Numba runs Python code to box a returned array, and does not check whether a signal handler
            # raised there. The interpreter then wraps that exception in one SystemError per array.
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__ is not None:
                cause = cause.__cause__
            raise cause from None


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and cache the machine code on disk if a cache directory is writable."""
    options = {"nopython": True, "nogil": True, "error_model": "numpy"}
    return _KernelDispatcher(function, locals={}, targetoptions=options)


def helper(function: Callable[..., Any]) -> Any:
    """Compile as a part of the kernels that call it. Called from Python, it is the function as written."""
    return register_jitable(error_model="numpy")(function)


def inner(function: Callable[..., Any]) -> Any:
    """A `helper` that makes no array. It counts no references, for which threads would queue."""
    return register_jitable(error_model="numpy", _nrt=False)(function)


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES))


def _code(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, arguments: emit(context, builder, *arguments)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    assert array_type.layout == "C"
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def _splat(context: Any, builder: Any, lanes: _Lanes, kind: Any, value: Any) -> Any:
    """Lanes as they are, or a number in every lane."""
    if kind == lanes:
        return value
    vector = ir.Constant(context.get_value_type(lanes), None)
    vector = builder.insert_element(
        vector, context.cast(builder, value, kind, lanes.dtype), ir.IntType(32)(0)
    )
    return builder.shuffle_vector(vector, vector, _order([0] * LANES))


def _order(places: list[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), LANES), places)


def _by_lane(emit: Callable[..., Any], *kinds: Any) -> Any:
    """An operation on lanes and numbers, in the lanes' type."""
    lanes = next(kind for kind in kinds if isinstance(kind, _Lanes))
    return lanes(*kinds), _code(
        lambda context, builder, *values: emit(
            builder, *(_splat(context, builder, lanes, *each) for each in zip(kinds, values))
        )
    )


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, *where: Any) -> Any:
        vector = context.get_value_type(_Lanes(array.dtype))
        return builder.load(
            builder.bitcast(_address(context, builder, array, *where), vector.as_pointer()), align=1
        )

    return _Lanes(array.dtype)(array, types.intp), _code(emit)


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, data: Any, at: Any, vector: Any) -> None:
        builder.store(
            vector, builder.bitcast(_address(context, builder, array, data, at), vector.type.as_pointer()), 1
        )

    return types.void(array, types.intp, _Lanes(array.dtype)), _code(emit)


@intrinsic
def filled(_: Any, array: Any, number: Any) -> Any:
    """The number in every lane, in the array's type."""
    lanes = _Lanes(array.dtype)
    return lanes(array, number), _code(
        lambda context, builder, _, x: _splat(context, builder, lanes, number, x)
    )


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(_: Any, builder: Any, x: Any) -> Any:
        for gap in (4, 2, 1):
            x = builder.fadd(x, builder.shuffle_vector(x, x, _order([lane ^ gap for lane in range(LANES)])))
        return builder.extract_element(x, ir.IntType(32)(0))

    return lanes.dtype(lanes), _code(emit)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, x: Any, y: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", x, y), *choices)

    return _by_lane(emit, a, b, then, otherwise)


@inner
def padded(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@intrinsic
def _transpose_square(
    _: Any, source: Any, start: Any, stride: Any, target: Any, first: Any, step: Any
) -> Any:
    def emit(context: Any, builder: Any, *given: Any) -> None:
        def rows(kind: Any, array: Any, offset: Any, apart: Any) -> list[Any]:
            pointer = context.get_value_type(_Lanes(kind.dtype)).as_pointer()
            offsets = (builder.add(offset, builder.mul(apart, apart.type(n))) for n in range(LANES))
            return [builder.bitcast(_address(context, builder, kind, array, at), pointer) for at in offsets]

        x = [builder.load(row, align=1) for row in rows(source, *given[:3])]
        for gap in (1, 2, 4):  # swaps the blocks of this size that are off the diagonal
            low = _order([n + (LANES - gap) * bool(n & gap) for n in range(LANES)])
            high = _order([n + (LANES if n & gap else gap) for n in range(LANES)])
            x = [
                builder.shuffle_vector(x[n & ~gap], x[n | gap], high if n & gap else low)
                for n in range(LANES)
            ]
        for vector, row in zip(x, rows(target, *given[3:])):
            builder.store(vector, row, 1)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), _code(emit)


@inner
def transposed(source: Any, target: Any, n_rows: int, n_columns: int) -> None:
    """Writes a matrix's first rows and columns, in whole lanes, to the target's columns and rows."""
    stride, step = source.shape[1], target.shape[1]
    for row in range(0, n_rows, LANES):
        for column in range(0, n_columns, LANES):
            _transpose_square(source, row * stride + column, stride, target, column * step + row, step)


@inner
def clipped(x: Any, low: Any, high: Any) -> Any:
    return if_less(high, x, high, if_less(x, low, low, x))


def _constant(like: Any, value: float) -> Any:
    return ir.Constant(like.type, [value] * LANES)


def _polynomial(builder: Any, x: Any, coefficients: list[Any]) -> Any:
    """From the highest power down. A coefficient is a number or lanes."""
    found, *others = (_constant(x, c) if isinstance(c, float) else c for c in coefficients)
    for coefficient in others:
        found = builder.fadd(builder.fmul(found, x, flags=("contract",)), coefficient, flags=("contract",))
    return found


@intrinsic
def exp(_: Any, lanes: Any) -> Any:
    """e^x, where that is a normal number: 2^n from its bits, times the Taylor series of the remainder."""
    width = lanes.dtype.bitwidth
    mantissa, exponent_bias, degree = {32: (23, 127, 6), 64: (52, 1023, 12)}[width]

    def emit(builder: Any, x: Any) -> Any:
        rounder = _constant(x, 1.5 * 2**mantissa + exponent_bias)  # adding this leaves n in the lowest bits
        shifted = _polynomial(builder, x, [1 / math.log(2), rounder])
        remainder = _polynomial(builder, builder.fsub(shifted, rounder), [-math.log(2), x])
        series = _polynomial(builder, remainder, [1 / math.factorial(n) for n in range(degree, -1, -1)])
        bits = builder.bitcast(shifted, ir.VectorType(ir.IntType(width), LANES))
        return builder.fmul(series, builder.bitcast(builder.shl(bits, _constant(bits, mantissa)), x.type))

    return _by_lane(emit, lanes)


@intrinsic
def log(_: Any, lanes: Any) -> Any:
    """Of a positive normal number 2^n m, with m near 1: n log 2 + 2 artanh((m - 1) / (m + 1))."""
    width = lanes.dtype.bitwidth
    mantissa, root_of_half, degree = {32: (23, 0x3F3504F3, 9), 64: (52, 0x3FE6A09E667F3BCD, 19)}[width]

    def emit(builder: Any, x: Any) -> Any:
        bits = builder.bitcast(x, ir.VectorType(ir.IntType(width), LANES))
        n = builder.ashr(builder.sub(bits, _constant(bits, root_of_half)), _constant(bits, mantissa))
        m = builder.bitcast(builder.sub(bits, builder.shl(n, _constant(bits, mantissa))), x.type)
        s = builder.fdiv(builder.fsub(m, _constant(x, 1)), builder.fadd(m, _constant(x, 1)))
        series = _polynomial(builder, builder.fmul(s, s), [2 / power for power in range(degree, 0, -2)])
        n = builder.sitofp(builder.trunc(n, ir.VectorType(ir.IntType(32), LANES)), x.type)
        return _polynomial(builder, n, [math.log(2), builder.fmul(s, series)])

    return _by_lane(emit, lanes)


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _by_lane(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=("contract",)), a, b)

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's
        return (lambda a, b: apply(a, b)) if isinstance(a, _Lanes) or isinstance(b, _Lanes) else None

    overload(symbol)(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
