"""Real launches on a small input, held against references that share no code with the kernels.

To check another operator, write a function that yields its checks, and add it to OPERATORS.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .. import ops, reference
from ..measure.inputs import gaussian, picture_like
from ..measure.likeness import relative_l2

# A picture whose edges cut its blocks, after some tokens that stand for a prompt.
GRID, PROMPT = (19, 21), 42
LAYOUT: dict[str, Any] = {"grid": GRID, "grid_start": PROMPT, "exact_ranges": [(0, PROMPT)]}
LONG_GRID = 147, GRID[1]  # just long enough for attention() to go sparse
SWAPS_LIMIT = 0.5  # of its error: what rounding, and the blocks that it swaps, may change
MISROUTED_LIMIT = 0.1  # rounding may swap blocks whose ranks nearly tie
# The kernels only estimate each principal axis. Blocks that are not grouped at all are 0.4 looser.
LOOSER_GROUPS_LIMIT = 0.25


@dataclass(frozen=True)
class Check:
    name: str
    dtype: str
    head_size: int
    error: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.error <= self.limit  # false for NaN


class Case:
    """q, k, v and a key mask. References get the CPU's copy, which no broken GPU can touch."""

    def __init__(
        self,
        device: torch.device,
        dtype: torch.dtype,
        head_size: int,
        grid: tuple[int, int] = GRID,
        heads: int = 2,
    ) -> None:
        whole = grid[0] + PROMPT // grid[1], grid[1]
        q, k, v = (
            x.to(dtype) for x in picture_like(1, heads, whole, head_size, torch.device("cpu"))
        )
        token = torch.arange(q.shape[2])
        padding = (token >= PROMPT - 10) & (token < PROMPT)
        self.on_cpu = q, k, v, ~padding & (token % 7 != 3)
        self.on_device = tuple(x.to(device) for x in self.on_cpu)
        self._device, self._dtype, self._head_size = device, dtype, head_size

    def with_grid(self, grid: tuple[int, int]) -> "Case":
        """One head, so that the references take little time."""
        return Case(self._device, self._dtype, self._head_size, grid, heads=1)

    def check(self, name: str, error: float, limit: float) -> Check:
        return Check(name, str(self._dtype).removeprefix("torch."), self._head_size, error, limit)

    def compare(self, name: str, got: Tensor, want: Tensor) -> Check:
        error = relative_l2(got.cpu(), want)
        return self.check(name, error.item(), 2 * torch.finfo(self._dtype).eps)

    def dense(self) -> Tensor:
        q, k, v, mask = self.on_cpu
        return F.scaled_dot_product_attention(q.float(), k.float(), v.float(), mask[None])


def _block_diagonal(case: Case) -> Iterator[Check]:
    got = ops.block_diagonal(*case.on_device[:3])
    yield case.compare("block_diagonal", got, reference.block_diagonal(*case.on_cpu[:3]))


def _groups(case: Case, queries: Tensor, keys: Tensor) -> Iterator[Check]:
    """Rounding moves tokens between groups, so these are judged by what they hold and how tightly.

    Only then may the reference follow them.
    """
    q, k, _, mask = case.on_cpu
    sparse, exact = reference.block_tokens(q.shape[2], **LAYOUT, method="grouped")
    in_order = torch.cat([sparse, exact]).expand_as(queries)
    sides = (q, queries, in_order), (k, keys, in_order.where(mask[in_order], -1))

    def members(tokens: Tensor) -> Tensor:
        window, fixed = tokens.flatten(2).tensor_split([sparse.numel()], 2)
        return torch.cat([window.sort().values, fixed], 2)

    misplaced = sum((members(got) != members(given)).sum().item() for _, got, given in sides)
    yield case.check("pisa grouped tokens", misplaced, 0)
    if not misplaced:
        excess = (
            _spread(x, got) / _spread(x, reference.group(x.double(), given, len(sparse))) - 1
            for x, got, given in sides
        )
        yield case.check("pisa grouped spread", max(excess), LOOSER_GROUPS_LIMIT)


def _spread(x: Tensor, tokens: Tensor) -> float:
    """The squared distance of all tokens from the means of their blocks."""
    present = tokens[..., None] >= 0
    blocks = x.double()[:, :, None].take_along_dim(tokens[..., None].clamp_min(0), 3) * present
    means = blocks.sum(3, keepdim=True) / present.sum(3, keepdim=True).clamp_min(1)
    return ((blocks - means) * present).square().sum().item()


def _pisa(case: Case) -> Iterator[Check]:
    for method in (*ops.METHODS, ops.TOP_K):
        options = {**LAYOUT, "exact_blocks": 2, "method": method}
        routes, queries, keys = (x.cpu() for x in ops.pisa_routes(*case.on_device, **options))
        blocks = (queries, keys) if method == "grouped" else None
        if blocks:
            groups = list(_groups(case, *blocks))
            yield from groups
            if not all(check.passed for check in groups):
                continue  # the reference cannot follow a table of other tokens
        want = reference.pisa(*case.on_cpu, blocks=blocks, routes=routes, **options)
        yield case.compare(f"pisa {method}", ops.pisa(*case.on_device, **options), want.out)
        misrouted = (routes != want.exact).double().mean().item()
        yield case.check(f"pisa {method} routes", misrouted, MISROUTED_LIMIT)
    whole = ops.pisa(*case.on_device, **LAYOUT, exact_budget=1.0)
    yield case.compare("pisa at full budget", whole, case.dense())


def _attention(short: Case) -> Iterator[Check]:
    case, layout = short.with_grid(LONG_GRID), {**LAYOUT, "grid": LONG_GRID}
    out, share, told = (x.cpu() for x in ops.attention_report(*case.on_device, **layout))
    dense = case.dense()
    error = relative_l2(out, dense).item()
    yield case.check("attention", error, 1.5 * ops.DEFAULT_TOLERANCE)
    yield case.check("attention report", abs(told.item() / error - 1), 0.3)
    want = reference.attention(*case.on_cpu, exact_share=share, **layout)
    yield case.check("attention reference", relative_l2(out, want).item() / error, SWAPS_LIMIT)


def _attention_to_noise(case: Case) -> Iterator[Check]:
    """It needs every block, and a GPU takes those in 8 bits."""
    like = case.on_device[0]
    qkv = gaussian((1, 1, math.prod(LONG_GRID), like.shape[-1]), like.dtype, torch.device("cpu"))
    out = ops.attention(*(x.to(like.device) for x in qkv)).cpu()
    q, k, v = (x.float() for x in qkv)
    error = relative_l2(out, F.scaled_dot_product_attention(q, k, v))
    yield case.check("attention to noise", error.item(), ops.DEFAULT_TOLERANCE / 5)


OPERATORS = (_block_diagonal, _pisa, _attention, _attention_to_noise)


def run(device: torch.device, dtype: torch.dtype, head_size: int) -> list[Check]:
    with torch.device("cpu"), torch.no_grad(), torch.autocast(device.type, enabled=False):
        case = Case(device, dtype, head_size)
        return [check for operator in OPERATORS for check in operator(case)]
