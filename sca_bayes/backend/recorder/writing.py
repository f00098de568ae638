"""Writing a tape, leaving out what is repeated, unused or changes nothing."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sca_bayes.backend.recorder.tape import ADD, CALL, DIV, IF_LESS, MUL, SUB, SUM, Tape
from sca_bayes.lanes import LANES

ZERO = 0  # the slot that holds 0, so that what torch fills with zeros it fills with this
_MOST_SLOTS = 2**24

Call = Callable[[np.ndarray], np.ndarray]


class TooLarge(Exception):
    """On arrays this large, torch's own overhead is nothing, and its memory is less."""


@dataclass(frozen=True, eq=False)
class Value:
    """An array that the function will have, as its entries' slots. Arithmetic writes instructions."""

    code: "Code"
    slots: np.ndarray

    def at(self, slots: np.ndarray) -> "Value":
        return Value(self.code, np.asarray(slots))

    def each(self, op: int, *others: Any) -> "Value":
        return self.code.each(op, self, *others)

    def if_negative(self, then: Any, otherwise: Any) -> "Value":
        return self.each(IF_LESS, then, otherwise)

    def sum(self, axes: Sequence[int] | None = None) -> "Value":
        """The summed axes stay, with length 1."""
        shape = self.slots.shape
        axes = [axis % len(shape) for axis in axes] if axes and shape else range(len(shape))
        kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
        terms = np.moveaxis(self.slots, list(axes), range(-len(axes), 0))
        terms = terms.reshape(math.prod(kept), math.prod(shape[axis] for axis in axes))
        return self.at((terms if terms.shape[1] == 1 else self.code.sums(terms)).reshape(kept))

    def __add__(self, other: Any) -> "Value":
        return self.code.each(ADD, self, other)

    def __sub__(self, other: Any) -> "Value":
        return self.code.each(SUB, self, other)

    def __rsub__(self, other: Any) -> "Value":
        return self.code.each(SUB, other, self)

    def __mul__(self, other: Any) -> "Value":
        return self.code.each(MUL, self, other)

    def __truediv__(self, other: Any) -> "Value":
        return self.code.each(DIV, self, other)

    def __rtruediv__(self, other: Any) -> "Value":
        return self.code.each(DIV, other, self)

    def __neg__(self) -> "Value":
        return self * -1


@dataclass(frozen=True, eq=False)
class _Range:
    """Consecutive slots, and what fills them: an instruction, constants, or with neither, an argument."""

    start: int
    length: int
    op: int | None = None
    reads: Any = ()  # the operands' (start, stride); or for SUM and CALL, slots
    given: Any = None  # the constants; or for CALL, the function


class Code:
    """The instructions so far. Each fills a range of its own, once."""

    def __init__(self) -> None:
        self._ranges: list[_Range] = []
        self._known: dict[Any, _Range] = {}
        self._arguments: list[_Range] = []
        self._required: list[_Range] = []
        self._numbers: dict[int, float] = {}  # by slot
        self._end = 0
        self.constant(0.0)

    def _range(self, key: Any, length: int, *rest: Any) -> _Range:
        if key not in self._known:
            self._ranges.append(self._known.setdefault(key, _Range(self._end, length, *rest)))
            self._end += length + 1  # the gap keeps any run of slots within one range
            if self._end > _MOST_SLOTS:
                raise TooLarge
        return self._known[key]

    def _value(self, filled: _Range, shape: Sequence[int]) -> Value:
        return Value(
            self, np.arange(filled.start, filled.start + filled.length, dtype=np.int32).reshape(shape)
        )

    def constant(self, array: Any) -> Value:
        array = np.asarray(array, np.float64)
        if array.size and not (array == array.flat[0]).all():
            return self._value(
                self._range(_key(None, array), array.size, None, (), array.flatten()), array.shape
            )
        number = float(array.flat[0]) if array.size else 0.0
        start = self._range(number, LANES, None, (), np.full(LANES, number)).start
        self._numbers[start] = number
        return Value(self, np.broadcast_to(np.int32(start), array.shape))

    def argument(self, shape: Sequence[int]) -> Value:
        self._arguments.append(self._range(object(), math.prod(shape)))
        return self._value(self._arguments[-1], shape)

    def sums(self, terms: np.ndarray) -> np.ndarray:
        """The slots of the sums of (n, terms) slots."""
        return self._value(self._range(_key(SUM, terms), len(terms), SUM, terms.copy()), [-1]).slots

    def call(self, function: Call, operands: list[Value], length: int) -> np.ndarray:
        """With no results it is a check, such as that a Cholesky factor exists, and is always kept."""
        reads = np.concatenate([operand.slots.ravel() for operand in operands])
        filled = self._range(object(), length, CALL, reads, function)
        self._required += [filled] * (length == 0)
        return self._value(filled, [length]).slots

    def each(self, op: int, *operands: Any) -> Value:
        """An entry-by-entry formula, worked out before its operands are broadcast."""
        given = np.broadcast_arrays(
            *((x if isinstance(x, Value) else self.constant(x)).slots for x in operands)
        )
        shape = given[0].shape
        if not given[0].size:
            return self.constant(np.zeros(shape))
        numbers = [self._numbers.get(x.flat[0]) if x.min() == x.max() else None for x in given]
        neutral = {ADD: 0, SUB: 0, MUL: 1, DIV: 1}.get(op)
        if neutral is not None and numbers[1] == neutral:
            return Value(self, given[0])
        if op in (ADD, MUL) and numbers[0] == neutral:
            return Value(self, given[1])
        part = tuple(
            slice(None if any(np.diff(x, axis=n).any() for x in given) else 1) for n in range(len(shape))
        )
        small = [np.asarray(x[part]) for x in given]
        reads = tuple(self._operand(x.ravel()) for x in small)
        filled = self._range((op, small[0].size, reads), small[0].size, op, reads)
        return Value(self, np.broadcast_to(self._value(filled, small[0].shape).slots, shape))

    def _operand(self, slots: np.ndarray) -> tuple[int, int]:
        """The start and stride at which lanes can read these slots."""
        if len(slots) > 1 and slots.min() == slots.max():
            return int(slots[0]) if slots[0] in self._numbers else self._run(slots[:1].repeat(LANES)), 0
        return self._run(slots), 1

    def _run(self, slots: np.ndarray) -> int:
        """The start of consecutive slots with these values."""
        if not len(slots):
            return ZERO
        return int((slots if (np.diff(slots) == 1).all() else self.sums(slots[:, None]))[0])

    def tape(self, results: Sequence[Value]) -> tuple[Tape, dict[int, Call]]:
        """It works out one result after another, each as soon as it can. The CALLs are by instruction."""
        places = [self._run(result.slots.ravel()) for result in results]
        ranges, starts = self._ranges, np.array([each.start for each in self._ranges])
        is_needed, steps, ready = np.zeros(len(ranges), bool), list[_Range](), []

        def owners(slots: Any) -> Any:
            return np.searchsorted(starts, slots, "right") - 1

        for place in places:
            found, waiting = (
                [],
                owners([place, *(each.start for each in self._arguments + self._required)]).tolist(),
            )
            while waiting:
                if not is_needed[number := waiting.pop()]:
                    is_needed[number], each = True, ranges[number]
                    reads = each.reads if each.op in (SUM, CALL) else [start for start, _ in each.reads]
                    waiting += np.flatnonzero(np.bincount(owners(reads).ravel())).tolist()
                    found += [number] * (each.op is not None)
            steps += [ranges[number] for number in sorted(found)]
            ready.append(len(steps))

        # Constants go first. A read may run on by a lane's width, so there is room for that at the end.
        is_constant = np.array([each.op is None and each.given is not None for each in ranges]) & is_needed
        order, lengths = np.argsort(~is_constant, kind="stable"), np.array([each.length for each in ranges])
        room, moves = -(-lengths // LANES) * LANES * is_needed, -starts
        moves[order] += np.cumsum(room[order]) - room[order]

        def moved(slots: Any) -> Any:
            return slots + moves[owners(slots)]

        constants = np.zeros(room[is_constant].sum())
        for number in np.flatnonzero(is_constant):
            constants[moved(starts[number]) :][: lengths[number]] = ranges[number].given
        instructions, listed, n_listed = np.full((len(steps), 9), -1), [np.zeros(0, int)], 0
        for line, each in zip(instructions, steps):
            if each.op in (SUM, CALL):
                listed.append(moved(each.reads.ravel()))
                reads, n_listed = [n_listed, each.reads.shape[-1]], n_listed + each.reads.size
            else:
                reads = [x for start, stride in each.reads for x in (moved(start), stride)]
            line[: 3 + len(reads)] = [each.op, moved(each.start), each.length, *reads]
        tape = Tape(
            instructions,
            np.concatenate(listed).astype(np.uint32),
            constants,
            int(room.sum()) + LANES,
            np.array([(moved(each.start), each.length) for each in self._arguments]),
            np.array([(moved(at), x.slots.size, n) for at, x, n in zip(places, results, ready)]),
        )
        return tape, {number: each.given for number, each in enumerate(steps) if each.op == CALL}


def _key(op: int | None, array: np.ndarray) -> Any:
    return op, array.shape, hashlib.blake2b(array.tobytes()).digest()
