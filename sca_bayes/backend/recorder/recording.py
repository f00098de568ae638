"""A torch function as a tape, wherever that is the same function."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.autograd.graph import get_gradient_edge
from torch.overrides import TorchFunctionMode

from sca_bayes.backend.recorder.operations import replace, tensors_in
from sca_bayes.backend.recorder.tape import Tape, play
from sca_bayes.backend.recorder.tracing import Trace, Unrecordable, storage_of
from sca_bayes.backend.recorder.writing import Call, TooLarge

TorchFunction = Callable[..., tuple[torch.Tensor, ...]]
Results = tuple[np.ndarray, ...]

# What may be asked of a tensor without learning its entries. Anything unknown counts as an escape.
_HARMLESS = {"shape", "size", "ndim", "dim", "ndimension", "numel", "nelement", "__len__", "__hash__"}
_HARMLESS |= {"dtype", "result_type", "is_floating_point", "is_complex", "device", "is_cuda", "is_cpu"}
_HARMLESS |= {"layout", "is_sparse", "is_nested", "is_contiguous", "_version"}
_HARMLESS |= {"requires_grad", "is_leaf", "grad_fn", "output_nr"}
_HARMLESS |= {"to", "type_as", "expand_as", "view_as", "reshape_as"}
_RAW_ACCESS = {"apply_", "map_", "map2_", "__deepcopy__"}  # they return tensors, but go round the dispatcher


class Recording:
    """A function of arrays. Its results have the types that the example's had, and are the caller's own.

    Attributes:
        tape: the function's instructions, or None if it runs in torch.
        calls: by instruction, the operations for which the tape calls back to torch.
        reason: why there is no tape, if one would have been quicker.
    """

    def __init__(self, function: TorchFunction, example: list[np.ndarray]) -> None:
        self._function = function
        self._dtypes, self._shapes = [a.dtype for a in example], [a.shape for a in example]
        self.tape: Tape | None = None
        self.calls: dict[int, Call] = {}
        self.reason: str | None = None
        self._results: list[tuple[torch.Size, np.dtype]] = []

    @property
    def recorded(self) -> bool:
        return self.tape is not None

    def __call__(self, *arrays: Any, count: int | None = None) -> Results:
        """With a `count`, only so many results are worked out."""
        if self.tape is not None and [getattr(a, "shape", ()) for a in arrays] == self._shapes:
            # After an error the function itself decides, since it may catch it.
            with suppress(Exception):
                return self.fast(*arrays, count=count)
        return self.plain(*arrays)[:count]

    def fast(self, *arrays: Any, count: int | None = None) -> Results:
        tape = self.tape
        assert tape is not None
        memory, wanted, at = np.zeros(tape.size), tape.results[:count].tolist(), 0
        memory[: len(tape.constants)] = tape.constants
        for (start, length), array in zip(tape.arguments.tolist(), arrays):
            memory[start : start + length] = np.ravel(array)
        while (at := play(tape, memory, at, wanted[-1][2])) < wanted[-1][2]:
            _, out, length, start, n_read = tape.instructions[at, :5]
            memory[out : out + length] = self.calls[at](memory[tape.slots[start : start + n_read]])
            at += 1
        with np.errstate(all="ignore"):
            return tuple(
                memory[start : start + length].astype(dtype).reshape(shape)
                for (start, length, _), (shape, dtype) in zip(wanted, self._results)
            )

    def plain(self, *arrays: Any) -> Results:
        tensors = [torch.from_numpy(np.array(a, dtype, order="C")) for a, dtype in zip(arrays, self._dtypes)]
        return tuple(np.array(result.detach().numpy(), order="C") for result in self._function(*tensors))

    def write(self, example: list[np.ndarray]) -> None:
        trace, tensors = Trace(), [torch.from_numpy(array.copy()) for array in example]
        for tensor in tensors:
            trace.write(tensor, trace.code.argument(tensor.shape))
        with trace, _Escapes(trace):
            results = self._function(*tensors)
        if trace.failure is not None:
            raise trace.failure
        self.tape, self.calls = trace.code.tape([trace.value(result) for result in results])
        self._results = [(result.shape, result.detach().clone().numpy().dtype) for result in results]


def record(function: TorchFunction, example: list[np.ndarray], checks: list[list[np.ndarray]]) -> Recording:
    """The function on NumPy arrays: a recording of its run on `example`, or else the function itself.

    It is recorded only if no value that depends on the arguments leaves torch, where it could steer a
    branch unseen, and if the recording gives the function's results at each of `checks`.
    """
    example = [np.asarray(array) for array in example]
    recording = Recording(function, example)
    try:
        with np.errstate(all="ignore"):
            recording.write(example)
            for arrays in checks:
                if not all(map(_agree, recording.fast(*arrays), recording.plain(*arrays))):
                    raise Unrecordable("The recording gives other results than the function.")
    except Exception as error:  # a true error in the function recurs when it is called
        recording.tape, recording.reason = None, None if isinstance(error, TooLarge) else str(error)
    return recording


def _agree(found: np.ndarray, wanted: np.ndarray) -> bool:
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        return False
    if wanted.dtype.kind != "f":
        return np.array_equal(found, wanted)
    # Terms that cancel leave rounding errors of their own size, so small entries get an absolute allowance.
    # It is for single precision, which a result in double precision may also have passed through.
    size = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
    return np.allclose(found, wanted, rtol=1e-3, atol=1e-4 * size, equal_nan=True)


class _Escapes(TorchFunctionMode):
    """Catches what reads a tensor's memory with no operation to trace, as `tolist` and `numpy` do.

    A call that is given dependent tensors must return tensors, and hand each on or to an operation.
    """

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace = trace

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        trace, kwargs = self._trace, kwargs or {}
        if func is torch.autograd.grad:
            # Given edges in place of tensors it runs with this mode on, so a custom backward is watched too.
            edges: list[Any] = [replace(side, torch.Tensor, get_gradient_edge) for side in args[:2]]
            with self:
                return func(*edges, *args[2:], **kwargs)
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if name in _HARMLESS:
            return func(*args, **kwargs)
        sources = args[1:] if name in ("new", "new_tensor") else args  # the first only lends its type
        given = {storage_of(tensor) for tensor in tensors_in((sources, kwargs)) if trace.depends(tensor)}
        trace.read, is_safe = set(), False
        try:
            result = func(*args, **kwargs)
            returned = set(map(storage_of, tensors_in(args[0] if name == "__setitem__" else result)))
            is_safe = bool(returned) and given <= trace.read | returned and name not in _RAW_ACCESS
            return result
        finally:
            if given and not is_safe and trace.failure is None:
                trace.failure = Unrecordable(f"A value leaves torch through {name}.")
