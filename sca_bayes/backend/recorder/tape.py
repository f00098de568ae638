"""A function as a list of instructions on one flat memory, and the playing of it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from sca_bayes.lanes import LANES, clipped, exp, helper, if_less, inner, kernel, load, log, store

ADD, SUB, MUL, DIV, IF_LESS, EXP, EXPM1, LOG, LOG1P, SQRT, POW, LGAMMA, DIGAMMA, SUM, CALL = range(15)
_LARGEST, _LEAST = 709.0, -708.0  # exponents


class Tape(NamedTuple):
    """Memory is in double precision, and begins with the constants. Each range is padded to whole lanes.

    An instruction is its operation, the start and length of its result, and then for each of three operands a
    start and a stride, which is 1 or 0. SUM and CALL instead have a start in `slots`, and how many slots they
    read from there: SUM for each of its results, and CALL in all. The caller of `play` performs a CALL.
    """

    instructions: np.ndarray  # (n, 9)
    slots: np.ndarray
    constants: np.ndarray
    size: int
    arguments: np.ndarray  # (arguments, 2): start and length
    results: np.ndarray  # (results, 3): start, length, and how many instructions it takes to have it


NO_TAPE = Tape(
    np.zeros((0, 9), np.int64),
    np.zeros(0, np.uint32),
    np.zeros(0),
    0,
    *(np.zeros((0, n), np.int64) for n in (2, 3)),
)


@helper
def memory_of(tape: Tape) -> np.ndarray:
    memory = np.zeros(tape.size)
    for slot in range(len(tape.constants)):
        memory[slot] = tape.constants[slot]
    return memory


@inner
def _exp(x: Any) -> Any:
    return if_less(_LARGEST, x, math.inf, if_less(x, _LEAST, 0, exp(clipped(x, _LEAST, _LARGEST))))


@inner
def _log(x: Any) -> Any:
    return if_less(0, x, if_less(x, math.inf, log(x), x), if_less(x, 0, math.nan, x - math.inf))


@inner
def _digamma(x: float) -> float:
    found = 0.0
    if x <= 0:
        found, x = -math.pi / math.tan(math.pi * x), 1 - x
    while x < 10:
        found, x = found - 1 / x, x + 1
    r = 1 / (x * x)
    return (
        found + math.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r / 132))))
    )


@kernel
def play(tape: Tape, m: np.ndarray, first: int, last: int) -> int:
    """Runs these instructions on the memory. Returns the number of the first CALL, if it meets one."""
    return played(tape, m, first, last)


@inner
def played(tape: Tape, m: Any, first: int, last: int) -> int:
    code, slots = tape.instructions, tape.slots
    for at in range(first, last):
        op, out, n = code[at, 0], code[at, 1], code[at, 2]
        a, sa, b, sb = code[at, 3], code[at, 4], code[at, 5], code[at, 6]
        if op == MUL:
            for i in range(0, n, LANES):
                store(m, out + i, load(m, a + sa * i) * load(m, b + sb * i))
        elif op == ADD:
            for i in range(0, n, LANES):
                store(m, out + i, load(m, a + sa * i) + load(m, b + sb * i))
        elif op == SUB:
            for i in range(0, n, LANES):
                store(m, out + i, load(m, a + sa * i) - load(m, b + sb * i))
        elif op == DIV:
            for i in range(0, n, LANES):
                store(m, out + i, load(m, a + sa * i) / load(m, b + sb * i))
        elif op == IF_LESS:
            for i in range(0, n, LANES):
                otherwise = load(m, code[at, 7] + code[at, 8] * i)
                store(m, out + i, if_less(load(m, a + sa * i), 0, load(m, b + sb * i), otherwise))
        elif op == EXP:
            for i in range(0, n, LANES):
                store(m, out + i, _exp(load(m, a + sa * i)))
        elif op == EXPM1:
            for i in range(0, n, LANES):
                x = load(m, a + sa * i)
                series = x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
                store(m, out + i, if_less(x * x, 1e-5, series, _exp(x) - 1))
        elif op == LOG:
            for i in range(0, n, LANES):
                store(m, out + i, _log(load(m, a + sa * i)))
        elif op == LOG1P:
            for i in range(0, n, LANES):
                x = load(m, a + sa * i)
                rounded_off = if_less(x * x, 0.25, (x - ((1 + x) - 1)) * (1 - x), 0)
                store(m, out + i, _log(1 + x) + rounded_off)
        elif op == SUM:
            for i in range(n):
                found = 0.0
                for j in range(a + i * sa, a + (i + 1) * sa):
                    found += m[slots[np.uint64(j)]]
                m[np.uint64(out + i)] = found
        elif op == CALL:
            return at
        else:
            before = found = math.nan
            for i in range(n):
                y = m[a + sa * i]
                if op == SQRT:
                    found = np.sqrt(y)
                elif op == POW:
                    found = y ** m[b + sb * i]
                elif y != before:  # these two are dear, and counts repeat
                    before, found = y, math.lgamma(y) if op == LGAMMA else _digamma(y)
                m[out + i] = found
    return last


_IN_TORCH: dict[int, Callable[..., torch.Tensor]] = {
    ADD: torch.add,
    SUB: torch.sub,
    MUL: torch.mul,
    DIV: torch.div,
    IF_LESS: lambda test, then, otherwise: torch.where(test < 0, then, otherwise),
    EXP: torch.exp,
    EXPM1: torch.expm1,
    LOG: torch.log,
    LOG1P: torch.log1p,
    SQRT: torch.sqrt,
    POW: torch.pow,
    LGAMMA: torch.lgamma,
    DIGAMMA: torch.digamma,
}


class TapeOnDevice:
    """Plays a tape that has no CALL, in torch, on a (batch, size) memory of its own."""

    def __init__(self, tape: Tape, batch: int, device: str) -> None:
        memory = torch.tensor(memory_of(tape), device=device).repeat(batch, 1)
        self._tape, self._memory = tape, memory
        self._slots = torch.tensor(tape.slots.astype(np.int64), device=device)
        self.arguments = [memory[:, start : start + n] for start, n in tape.arguments.tolist()]
        self.results = [memory[:, start : start + n] for start, n, _ in tape.results.tolist()]

    def play(self, first: int, last: int) -> None:
        memory = self._memory
        for op, out, n, *rest in self._tape.instructions[first:last].tolist():
            if op == SUM:
                terms = memory.index_select(1, self._slots[rest[0] : rest[0] + n * rest[1]])
                memory[:, out : out + n] = terms.unflatten(1, (n, rest[1])).sum(-1)
            else:
                operands = [
                    memory[:, a : a + (n if stride else 1)]
                    for a, stride in zip(rest[::2], rest[1::2])
                    if a >= 0
                ]
                memory[:, out : out + n] = _IN_TORCH[op](*operands)
