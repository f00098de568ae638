"""The log odds in plain torch, on any device, with `s` summed out. Tests hold the kernels equal to this.

Tensors over pairs are shaped (K, S, ..., P): component, imputation, the parameters' leading axes, pair.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn.functional import embedding_bag, logsigmoid

from sca_bayes.backend.params import TOUCHING, LogOdds, Tensors
from sca_bayes.chance import Chance, both, either, log_add, safe_log
from sca_bayes.data.encode.missing import POOL_RATES, POOL_SHIFTED
from sca_bayes.data.layout import Block
from sca_bayes.data.rows import Rows

_LOG_TINY_PROBABILITY = -25.0


def log_odds(params: Tensors, rows: Rows, with_reasons: bool = False) -> LogOdds:
    blocks, offset, found = rows.layout.halves, offsets(params, rows), []
    for block, d in zip(blocks, distances(params, rows, blocks)):
        gate = causes(params, block, d)
        weights, pools_rates = imputation_weights(gate, offset, rows, block), rows.items.pooling == POOL_RATES
        found.append(through_gate(*gate, weights, pools_rates=pools_rates and len(block.left) > 1))
    plain, reasons = (in_order(rows, list(each)) for each in zip(*found))
    return LogOdds(plain, offset, reasons.movedim(0, -2) if with_reasons else None)


def distances(params: Tensors, rows: Rows, blocks: list[Block]) -> Iterator[torch.Tensor]:
    """For each block, d^γ for d = (Δ - t)ᵀM(Δ - t) + the squared gap in positions. It never forms M."""
    layout, bias, positions, shift = rows.layout, params.bias, params.positions(), params.shift

    def tensor(key: Any, make: Callable[[], Any]) -> Any:
        return kept(layout.derived, key, make, bias)

    def times(matrix: Any, weights: torch.Tensor) -> torch.Tensor:
        """(n, D) times (..., D), as (n, ...). The matrix may be sparse."""
        columns = weights.flatten(0, -2).T
        found = _SparseProduct.apply(columns, *matrix) if isinstance(matrix, tuple) else matrix @ columns
        return found.unflatten(1, weights.shape[:-1])

    if params.factor is not None:
        projected = times(tensor("coordinates", lambda: layout.coordinates), params.factor.mT)
        projected_shift = 0 if shift is None else (shift[..., None, :] @ params.factor)[..., 0, :]
    if params.diagonal is not None and shift is not None:
        pull = times(tensor("values", lambda: layout.values), 2 * params.diagonal * shift)
    for block in blocks:
        left, right = block.left.ravel(), block.right.ravel()
        a, b = tensor((block, "rows"), lambda: np.stack([left, right]))  # noqa: B023
        d = bias.new_zeros(len(left), *bias.shape)
        if params.factor is not None:
            d = d + (
                projected.index_select(0, b) - projected.index_select(0, a) - projected_shift
            ).square().sum(-1)
        if params.diagonal is not None:
            if sp.issparse(values := layout.values):
                squares = tensor((block, "squares"), lambda: (values[right] - values[left]) ** 2)  # noqa: B023
            else:
                squares = ((x := tensor("values", lambda: layout.values))[b] - x[a]).square()
            d = d + times(squares, params.diagonal)
            if shift is not None:
                d = (
                    d
                    + pull.index_select(0, a)
                    - pull.index_select(0, b)
                    + (params.diagonal * shift**2).sum(-1)
                ).clamp(min=0)
        d = d.unflatten(0, block.left.shape)
        if positions is not None:
            ends = tensor((block, "ends"), lambda: block.ends)  # noqa: B023
            source, target = (positions.movedim(-3, 0).index_select(0, end) for end in ends)
            d = d + (source - target).square().sum(-2)
        if rows.novel_gaps is not None:
            gaps = tensor((block, "novel"), lambda: rows.novel_gaps[block.index])  # type: ignore[index]  # noqa: B023
            d = d + times(gaps, _level_weights(params, rows))
        yield decayed(d.movedim(1, -1).movedim(-2, 0), params.decay)


def decayed(d: torch.Tensor, decay: torch.Tensor | None) -> torch.Tensor:
    """(..., P) distances to the power of the (...) decay."""
    if decay is None:
        return d
    return torch.where(d < TOUCHING, 0, d.clamp(min=TOUCHING) ** decay[..., None])


def _level_weights(params: Tensors, rows: Rows) -> torch.Tensor:
    """(..., K, categorical columns). A label that training never saw has its column's mean weight."""
    encoder, basis, bias = rows.items.encoder, rows.items.basis, params.bias
    weights = bias.new_zeros(*bias.shape, len(encoder.names)) if params.diagonal is None else params.diagonal
    if (factor := params.factor) is not None:
        weights = weights + (
            factor if basis is None else torch.as_tensor(basis.matrix).to(bias) @ factor
        ).square().sum(-1)
    return torch.stack([weights[..., encoder.groups[name]].mean(-1) for name in encoder.levels], -1)


def alike(d: torch.Tensor, bias: torch.Tensor) -> Chance:
    """P(s_k = 1) = (1 + e^-b)(1 - σ(d - b)), in its stable forms."""
    bias = bias.movedim(-1, 0)[:, None, ..., None]
    return Chance(logsigmoid(bias - d) - logsigmoid(bias), safe_log(-torch.expm1(-d)) + logsigmoid(d - bias))


def causes(params: Tensors, block: Block, d: torch.Tensor) -> tuple[Chance, Chance, Chance]:
    """P(s_k = 1); the strengths of each pair's group, (K, 1, ..., P); and its leak, (1, ..., P)."""
    group = kept(vars(block), "group", lambda: block.group, d)
    gate = params.strength.movedim(-1, 0)[:, None], params.leak[None]
    strength, leak = (Chance(at(safe_log(x), group), at(safe_log(1 - x), group)) for x in gate)
    return alike(d, params.bias), strength, leak


def _link(s: Chance, strength: Chance, leak: Chance) -> Chance:
    """P₀ under each imputation: the leak fires, or some component is alike and fires."""
    link = Chance(*(side.expand(s.yes.shape[1:]) for side in leak))
    for fires in zip(*both(s, strength)):
        link = either(link, Chance(*fires))
    return link


def imputation_weights(
    gate: tuple[Chance, ...], offset: torch.Tensor, rows: Rows, block: Block
) -> torch.Tensor:
    """(S, ..., P) logs of 1 / (1 - P₀ + P₀ e^η), under which the shifted mean is the mean of the shifted."""
    if len(block.left) == 1 or rows.items.pooling != POOL_SHIFTED:
        return torch.zeros_like(gate[0].yes.sum(0)).log_softmax(0)
    link = _link(*gate)
    index = kept(vars(block), "index", lambda: block.index, offset)
    return (-log_add(link.yes + at(offset, index), link.no)).log_softmax(0)


def through_gate(
    s: Chance, strength: Chance, leak: Chance, weights: Any = 0.0, *, pools_rates: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """logit P₀, of the mean over imputations with these log weights; and the (K + 1, ..., P) reasons.

    With `pools_rates`, the mean is that of -log(1 - P₀).
    """
    link = _link(s, strength, leak)
    yes, no = ((side + weights).logsumexp(0) for side in link)
    if pools_rates:
        no = link.no.mean(0)
        # Where P₀ is tiny it equals the rate, and only its logarithm keeps the precision.
        yes = torch.where(yes < _LOG_TINY_PROBABILITY, yes, safe_log(-torch.expm1(no)))
    fires = torch.cat([s.yes + strength.yes, leak.yes.expand(1, *s.yes.shape[1:])])
    return yes - no, ((fires + weights).logsumexp(1) - yes).exp()


def offsets(params: Tensors, rows: Rows) -> torch.Tensor:
    """(..., P) η."""
    return of_terms(params, rows) + of_items(params, rows)[..., 0]


def of_terms(params: Tensors, rows: Rows) -> torch.Tensor:
    """(..., P) sums of the terms' columns times their coefficients."""
    bias = params.bias
    if params.coefficients is None or rows.columns is None:
        return bias.new_zeros(*bias.shape[:-1], len(rows))
    columns = kept(vars(rows), "columns", lambda: rows.columns, bias)
    by_group = params.coefficients[..., : columns.shape[1]] @ columns.T
    return at(
        by_group.flatten(-2), _group(rows, bias) * len(rows) + torch.arange(len(rows), device=bias.device)
    )


def of_items(params: Tensors, rows: Rows) -> torch.Tensor:
    """(..., P, 1) sums of each pair's two item effects; or as many sums as the loading has pairs of ends."""
    if (loading := params.offset_loading) is None or params.latents is None:
        return params.bias.new_zeros(1)
    by_item, group = params.latents[..., None, :, -loading.shape[-2] :] @ loading, _group(rows, loading)
    ends = kept(rows.layout.derived, "ends", lambda: rows.layout.ends.T, loading)
    (source, target), by_item = ends + group * by_item.shape[-2], by_item.flatten(-3, -2)
    return at(by_item[..., 0::2], source, -2) + at(by_item[..., 1::2], target, -2)


def in_order(rows: Rows, by_half: list[torch.Tensor]) -> torch.Tensor:
    """From the layout's halves, along the last axis, to the order of the rows."""
    layout = rows.layout
    order = kept(
        layout.derived,
        "order",
        lambda: np.concatenate([b.index for b in layout.halves]).argsort(),
        by_half[0],
    )
    return at(torch.cat(by_half, -1), order)


def at(values: torch.Tensor, places: torch.Tensor, axis: int = -1) -> torch.Tensor:
    """As indexing, whose gradient a GPU adds up one repeated place after another."""
    if values.shape[axis] > 1:
        return values.index_select(axis, places)
    return values.expand(*values.shape[:axis], len(places), *values.shape[axis:][1:])


def _group(rows: Rows, like: torch.Tensor) -> torch.Tensor:
    return kept(rows.layout.derived, "group", lambda: rows.group, like)


def kept(store: dict[Any, Any], key: Any, make: Callable[[], Any], like: torch.Tensor) -> Any:
    """An array of the data as a tensor, which goes to the device once; or as `_SparseProduct` takes it."""

    def moved(array: Any) -> torch.Tensor:
        found = torch.tensor(array)
        return found.to(like.device, like.dtype if found.is_floating_point() else torch.long)

    store = store.setdefault("tensors", {})
    if (key := (key, like.device, like.dtype)) not in store:
        if sp.issparse(array := make()):
            both = sp.csr_array(array), sp.csr_array(array.T)
            store[key] = tuple(tuple(map(moved, (x.indices, x.indptr[:-1], x.data))) for x in both)
        else:
            store[key] = moved(array)
    return store[key]


class _SparseProduct(torch.autograd.Function):
    """A matrix and its transpose come as compressed rows. Torch's own sparse product waits for the host."""

    @staticmethod
    def forward(ctx: Any, columns: torch.Tensor, matrix: Any, transposed: Any) -> torch.Tensor:
        ctx.back, (places, starts, cells) = (transposed, matrix), matrix
        return embedding_bag(
            places, columns.detach().contiguous(), starts, mode="sum", per_sample_weights=cells
        )

    @staticmethod
    def backward(ctx: Any, *gradient: torch.Tensor) -> Any:
        return _SparseProduct.apply(*gradient, *ctx.back), None, None
