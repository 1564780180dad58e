"""Typed wrappers of torch.ops.rdna35. docs/operators.md defines every argument.

q, k and v are bf16 or fp16, [B, H, T, D] or [BH, T, D], with any strides. A key_mask is boolean,
[T], [B, T] or [B, 1, 1, T], and False for padding.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .reference import DEFAULT_BUDGET as DEFAULT_BUDGET
from .reference import METHODS as METHODS
from .reference import TOP_K as TOP_K
from .reference import Ranges
from .runtime import extension

DEFAULT_TOLERANCE = 0.1


class Attended(NamedTuple):
    out: Tensor
    exact_share: Tensor
    """For each head: the share of its pairs of blocks that was computed exactly."""
    error: Tensor
    """For each head: the relative L2 error, measured on rows that the fit did not use."""


class Routes(NamedTuple):
    exact: Tensor
    """Boolean [..., query block, key block]."""
    query_tokens: Tensor
    """[query block, 64]: the token in each row, or -1. With "grouped", a table for each head."""
    key_tokens: Tensor
    """The same for the key blocks."""


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    key_mask: Tensor | None = None,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    scale: float | None = None,
    grid: Sequence[int] | None = None,
    grid_start: int | None = None,
    exact_ranges: Ranges | None = None,
    key_grid_start: int | None = None,
    key_exact_ranges: Ranges | None = None,
) -> Tensor:
    """Attention that skips what it can, while each head's relative L2 error stays in tolerance.

    grid, (H, W) or (F, H, W), says which tokens form a picture, from grid_start on. The tokens of
    exact_ranges, (begin, end) pairs, are never approximated. key_* say so for k, if it differs.
    """
    layout = _layout(grid, grid_start, exact_ranges, key_grid_start, key_exact_ranges)
    out: Tensor = _call("attention", q, k, v, key_mask, tolerance=tolerance, scale=scale, **layout)
    return out


def attention_report(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    key_mask: Tensor | None = None,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    scale: float | None = None,
    grid: Sequence[int] | None = None,
    grid_start: int | None = None,
    exact_ranges: Ranges | None = None,
    key_grid_start: int | None = None,
    key_exact_ranges: Ranges | None = None,
    check_rows: int = 2048,
) -> Attended:
    """The result of attention(), and what it did. Fewer check_rows are quicker and less sure."""
    layout = _layout(grid, grid_start, exact_ranges, key_grid_start, key_exact_ranges)
    options = {"tolerance": tolerance, "scale": scale, "check_rows": check_rows, **layout}
    return Attended(*_call("attention_report", q, k, v, key_mask, **options))


def pisa(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    key_mask: Tensor | None = None,
    groups: Tensor | None = None,
    *,
    exact_budget: float = DEFAULT_BUDGET,
    exact_blocks: int | None = None,
    scale: float | None = None,
    grid: Sequence[int] | None = None,
    method: str = "hyd",
    grid_start: int | None = None,
    exact_ranges: Ranges | None = None,
    key_grid_start: int | None = None,
    key_exact_ranges: Ranges | None = None,
) -> Tensor:
    """Sparse attention in which each query block sees a fixed share of the key blocks exactly.

    exact_blocks gives their number instead. method is one of METHODS, or TOP_K. groups come from
    pisa_groups(). The other arguments are those of attention().
    """
    options = _layout(grid, grid_start, exact_ranges, key_grid_start, key_exact_ranges)
    options.update(exact_budget=exact_budget, exact_blocks=exact_blocks, scale=scale, method=method)
    out: Tensor = _call("pisa", q, k, v, key_mask, groups, **options)
    return out


def pisa_routes(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    key_mask: Tensor | None = None,
    groups: Tensor | None = None,
    *,
    exact_budget: float = DEFAULT_BUDGET,
    exact_blocks: int | None = None,
    scale: float | None = None,
    grid: Sequence[int] | None = None,
    method: str = "hyd",
    grid_start: int | None = None,
    exact_ranges: Ranges | None = None,
    key_grid_start: int | None = None,
    key_exact_ranges: Ranges | None = None,
) -> Routes:
    """Which blocks pisa() treats exactly when given the same arguments."""
    options = _layout(grid, grid_start, exact_ranges, key_grid_start, key_exact_ranges)
    options.update(exact_budget=exact_budget, exact_blocks=exact_blocks, scale=scale, method=method)
    exact = _call("pisa_routes", q, k, v, key_mask, groups, **options)
    if method == "grouped" and q.numel():
        tokens = _call("pisa_blocks", q, k, v, key_mask, groups, **options).long()
    else:  # every head has the same blocks, so one blank head will do
        blank = q.new_zeros(1, 1, 8)
        q, k = blank.expand(1, max(q.shape[-2], 1), 8), blank.expand(1, k.shape[-2], 8)
        tokens = _call("pisa_blocks", q, k, k, **options)[0].long()
    queries, keys = exact.shape[-2:]
    return Routes(exact, tokens[..., :queries, :], tokens[..., tokens.shape[-2] - keys :, :])


def pisa_groups(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    key_mask: Tensor | None = None,
    *,
    grid: Sequence[int] | None = None,
    grid_start: int | None = None,
    exact_ranges: Ranges | None = None,
    key_grid_start: int | None = None,
    key_exact_ranges: Ranges | None = None,
) -> Tensor:
    """The blocks that "grouped" finds, a row for each batch item, to give to other calls."""
    layout = _layout(grid, grid_start, exact_ranges, key_grid_start, key_exact_ranges)
    groups: Tensor = _call("pisa_groups", q, k, v, key_mask, **layout)
    return groups


def block_sparse(
    q: Tensor, k: Tensor, v: Tensor, block_mask: Tensor, *, scale: float | None = None
) -> tuple[Tensor, Tensor]:
    """Attention over the 64x64 blocks where the mask is True, and each query's log-sum-exp."""
    out, log_sum_exp = _call("block_sparse", q, k, v, block_mask, scale=scale)
    return out, log_sum_exp


def block_diagonal(
    q: Tensor, k: Tensor, v: Tensor, *, causal: bool = False, scale: float | None = None
) -> Tensor:
    """Attention within each run of 64 tokens."""
    out: Tensor = _call("block_diagonal", q, k, v, causal=causal, scale=scale)
    return out


def needs_gradient(q: Tensor, k: Tensor, v: Tensor) -> bool:
    return torch.is_grad_enabled() and (q.requires_grad or k.requires_grad or v.requires_grad)


def unsupported(q: Tensor, k: Tensor, v: Tensor) -> str | None:
    """Why the operators cannot take these [B, H, T, D] tensors, whatever their device."""
    if q.dtype not in (torch.bfloat16, torch.float16) or not q.dtype == k.dtype == v.dtype:
        found = " and ".join(sorted({str(x.dtype) for x in (q, k, v)}))
        return f"attention is in {found}; the kernels need bf16 or fp16"
    if needs_gradient(q, k, v):
        return "training: the kernels have no gradient"
    if not extension.module:
        return extension.failure
    return extension.module.shape_problem(q.shape, k.shape, v.shape) or None


def flat_ranges(ranges: Ranges | None, name: str = "exact_ranges") -> list[int] | None:
    """An operator's schema has no pairs, so it takes ranges as one flat list."""
    if ranges is None:
        return None
    bounds: list[int] = []
    for pair in ranges if isinstance(ranges, Iterable) else [ranges]:
        if not isinstance(pair, Sequence) or len(pair) != 2:
            raise ValueError(f"rdna35: {name} must hold (begin, end) pairs, got {pair!r}")
        bounds += list(pair)
    return bounds


def _layout(
    grid: Sequence[int] | None,
    grid_start: int | None,
    exact_ranges: Ranges | None,
    key_grid_start: int | None,
    key_exact_ranges: Ranges | None,
) -> dict[str, Any]:
    return {
        "grid": grid,
        "grid_start": grid_start,
        "exact_ranges": flat_ranges(exact_ranges),
        "key_grid_start": key_grid_start,
        "key_exact_ranges": flat_ranges(key_exact_ranges, "key_exact_ranges"),
    }


def _call(operator: str, *args: Tensor | None, **options: object) -> Any:
    try:
        return getattr(torch.ops.rdna35, operator)(*args, **options)
    except (RuntimeError, ValueError) as error:
        cause, is_invalid, _ = str(error).partition(" (invalid argument)")  # see bindings/boxing.h
        if is_invalid:
            raise ValueError(cause) from None
        # Hosts free memory and retry on this type, which the stable ABI cannot raise.
        if "rdna35: out of memory" in str(error):
            raise torch.OutOfMemoryError(str(error)) from None
        if wrong := re.search(r"type '(.*)' for argument '(\w+)'", str(error)):
            got = f", got {options[wrong[2]]!r}" if wrong[2] in options else ""
            raise ValueError(f"rdna35: {wrong[2]} must be {wrong[1]}{got}") from None
        raise
