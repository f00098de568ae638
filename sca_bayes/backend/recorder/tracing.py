"""Following torch's operations on values that depend on a function's arguments, and writing them down.

Dependence belongs to memory, not to tensor objects, so views, `.data` and writes in place are all followed.
Whatever does not depend on the arguments is worked out once, here, and becomes a constant.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch.utils._python_dispatch import TorchDispatchMode

from sca_bayes.backend.recorder.operations import by_moving, by_rule, by_torch, tensors_in, written_by
from sca_bayes.backend.recorder.writing import Code, Value

_SHAPE_ONLY = {"empty_like", "zeros_like", "ones_like", "full_like"}
_SHAPE_ONLY |= {"new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full"}


class Unrecordable(Exception):
    """The function does something that a fixed list of operations cannot repeat."""


@dataclass
class _Memory:
    """A storage that depends on the arguments, and the slot that each of its entries has now."""

    owner: torch.Tensor
    slots: np.ndarray

    def of(self, tensor: torch.Tensor) -> np.ndarray:
        strides = [stride * self.slots.itemsize for stride in tensor.stride()]
        return as_strided(self.slots[int(tensor.storage_offset()) :], tensor.shape, strides)


def storage_of(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage()._cdata if tensor.layout == torch.strided else 0


class Trace(TorchDispatchMode):
    """Writes `code`. It notes a `failure` and raises none, as the function might catch it and go on."""

    def __init__(self) -> None:
        super().__init__()
        self.code = Code()
        self.failure: Exception | None = None
        self.read: set[int] = set()
        self._memory: dict[int, _Memory] = {}
        self._made: dict[int, torch.Tensor] = {}  # kept alive, so that no address is used twice

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds

    def depends(self, tensor: torch.Tensor) -> bool:
        if storage_of(tensor) in self._memory:
            return tensor.numel() > 0
        if storage_of(tensor) and not tensor.untyped_storage().resizable():  # it was made from a pointer
            for storage in (memory.owner.untyped_storage() for memory in self._memory.values()):
                if 0 <= tensor.data_ptr() - storage.data_ptr() < storage.nbytes():
                    self.failure = Unrecordable("A value came back into torch through a pointer.")
        return False

    def write(self, tensor: torch.Tensor, value: Value) -> None:
        if storage_of(tensor) not in self._memory:
            size = tensor.untyped_storage().nbytes() // tensor.element_size()
            before = (
                tensor.detach().as_strided((size,), (1,), 0).clone().numpy() if size > tensor.numel() else 0
            )
            slots = np.broadcast_to(self.code.constant(before).slots, size)
            self._memory[storage_of(tensor)] = _Memory(tensor, slots.copy())
        self._memory[storage_of(tensor)].of(tensor)[...] = value.slots

    def value(self, tensor: torch.Tensor) -> Value:
        if not self.depends(tensor):
            return self.code.constant(tensor.detach().clone().numpy())
        memory = self._memory[storage_of(tensor)]
        if tensor.dtype != memory.owner.dtype or tensor.is_complex() or tensor.is_neg():
            raise Unrecordable("Memory is read as another type.")
        return Value(self.code, memory.of(tensor).copy())

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            if self.failure is None:
                try:
                    operands = self._before(func, args, kwargs or {})
                except Exception as error:
                    self.failure = error
            if self.failure is not None:
                return func(*args, **kwargs or {})
            self.failure = Unrecordable(f"{func} raised an error.")
            result = func(*args, **kwargs or {})
            try:
                self.failure = None
                self._after(func, args, kwargs or {}, operands, result)
            except Exception as error:
                self.failure = error
            return result

    def _before(self, func: Any, args: Any, kwargs: Any) -> Any:
        """The tensors' Values, before any is overwritten, and which are constant; None if all are."""
        tensors = list(tensors_in((args, kwargs)))
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise Unrecordable(f"{func} is random.")
        if any(storage_of(tensor) not in self._made for tensor in written_by(func, args, kwargs)):
            raise Unrecordable(f"{func} changes a tensor that outlives the call.")
        if not sum(map(self.depends, tensors)):
            return None
        self.read.update(map(storage_of, tensors))
        if func.overloadpacket.__name__ in _SHAPE_ONLY or torch.Tag.inplace_view in func.tags:
            return None
        if func is torch.ops.aten.index.Tensor:
            is_ragged = any(self.depends(i) and i.element_size() == 1 for i in tensors_in(args[1]))  # a mask
        else:
            is_ragged = torch.Tag.dynamic_output_shape in func.tags or func.namespace != "aten"
        if is_ragged:
            raise Unrecordable(f"The shape that {func} gives may depend on values.")
        return [self.value(tensor) for tensor in tensors], [not self.depends(tensor) for tensor in tensors]

    def _after(self, func: Any, args: Any, kwargs: Any, operands: Any, result: Any) -> None:
        targets, results = written_by(func, args, kwargs), list(tensors_in(result))
        # `torch.tensor` makes its memory out of sight, and then passes it through `lift_fresh`.
        old = () if func is torch.ops.aten.lift_fresh.default else map(storage_of, tensors_in((args, kwargs)))
        new = set(map(storage_of, results)).difference(old)
        self._made.update({storage_of(t): t for t in results if storage_of(t) in new})
        is_view = bool(results) and not targets and not new
        if operands is None or is_view:  # a view is found from its layout, if it is ever read
            return
        if len(results) != (len(result) if isinstance(result, list | tuple) else result is not None):
            raise Unrecordable(f"{func} gives a value to Python.")
        if any(not target.untyped_storage().resizable() for target in targets):
            raise Unrecordable(f"{func} writes to memory that NumPy can read.")
        outputs = targets + [t for t in results if not any(t is target for target in targets)]
        (values, is_fixed), given = operands, (args, kwargs)
        found = by_rule(func, given, values, outputs)
        if found is None and len(outputs) == 1:
            found = by_moving(func, given, values, outputs[0], is_fixed)
        for tensor, value in zip(outputs, found or by_torch(self.code, func, given, values, outputs)):
            if tensor.numel():
                self.write(tensor, value)
