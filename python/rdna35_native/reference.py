"""The operators in plain float64 PyTorch: slow, and what the kernels are tested against."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK = 64
TILE_SIDE = 8
Ranges = Sequence[tuple[int, int]]


class Blocks(NamedTuple):
    """Tokens as [block, 64], with -1 for an empty row."""

    sparse: Tensor
    exact: Tensor


class Result(NamedTuple):
    out: Tensor
    exact: Tensor
    """[..., query block, key block]: the blocks that routing keeps."""
    rank: Tensor
    """[..., sparse query block, sparse key block]: what it chose them by."""


def block_tokens(
    tokens: int,
    grid: Sequence[int] | None = None,
    grid_start: int | None = None,
    exact_ranges: Ranges | None = None,
) -> Blocks:
    """The grid tile by tile, with gaps for exact tokens; the other tokens; the exact tokens."""
    exact = torch.zeros(tokens, dtype=torch.bool)
    for begin, end in exact_ranges or ():
        exact[begin:end] = True
    tiled = torch.arange(0)
    if grid:
        frames = torch.arange(math.prod(grid)).view(-1, *grid[-2:]) + (grid_start or 0)
        bands = (band for frame in frames for band in frame.split(TILE_SIDE))
        tiled = torch.cat([tile.flatten() for band in bands for tile in band.split(TILE_SIDE, 1)])
    loose = ~exact.index_fill(0, tiled, True)

    def cut(run: Tensor) -> Tensor:
        return F.pad(run.flatten(), (0, -len(run) % BLOCK), value=-1).view(-1, BLOCK)

    sparse = torch.cat([cut(tiled.masked_fill(exact[tiled], -1)), cut(loose.nonzero())])
    return Blocks(sparse, cut(exact.nonzero()))


def pisa(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    key_mask: Tensor | None = None,
    *,
    exact_budget: float = 0.15625,
    exact_blocks: int | None = None,
    scale: float | None = None,
    grid: Sequence[int] | None = None,
    grid_start: int | None = None,
    exact_ranges: Ranges | None = None,
    routes: Tensor | None = None,
) -> Result:
    """PISA's hybrid method for [B, H, T, D]. Follows `routes` instead of its own, if given."""
    q, k, v = _prepare(q, k, v, scale)
    layouts = [block_tokens(x.shape[2], grid, grid_start, exact_ranges) for x in (q, k)]
    query_tokens, key_tokens = (torch.cat(layout).to(q.device) for layout in layouts)
    sparse_queries, sparse = (len(layout.sparse) for layout in layouts)
    is_query, is_key = query_tokens >= 0, (key_tokens >= 0).expand(*q.shape[:2], -1, -1)
    if key_mask is not None:
        is_key = is_key & key_mask.view(-1, 1, k.shape[2])[..., key_tokens]

    # Statistics. From here on q, k and v are [B, H, block, 64, D], and zero in empty rows.
    out = torch.empty_like(q)
    q = q[:, :, query_tokens].where(is_query[..., None], 0)
    k, v = (x[:, :, key_tokens].where(is_key[..., None], 0) for x in (k, v))
    length = is_key.sum(-1)
    q_mean = q.sum(-2) / is_query.sum(-1, keepdim=True).clamp_min(1)
    k_mean, v_mean = (x.sum(-2) / length[..., None].clamp_min(1) for x in (k, v))
    covariance = ((k - k_mean[..., None, :]).mT @ v)[:, :, :sparse]
    first_order = covariance.sum(2) / length[..., :sparse].sum(-1).clamp_min(1)[..., None, None]

    # Routing. The lowest index wins a tie, and the exact ranges are free.
    rank = (q_mean @ k_mean.mT)[..., :sparse_queries, :sparse]
    rank = rank + (covariance.flatten(3).norm(dim=-1) + 1e-5).log()[:, :, None]
    rank = rank.masked_fill(length[:, :, None, :sparse] == 0, -math.inf)
    budget = math.ceil(exact_budget * sparse) if exact_blocks is None else exact_blocks
    place = rank.argsort(dim=-1, descending=True, stable=True).argsort(dim=-1)
    exact = (length[:, :, None] > 0) & is_query.any(-1, keepdim=True)
    exact[..., :sparse_queries, :sparse] &= place < budget

    # One softmax over the kept keys and one term for each other block, then the correction.
    keys, values = k.flatten(2, 3), v.flatten(2, 3)
    for block, rows in enumerate(is_query):
        kept = (exact if routes is None else routes)[:, :, block, None]
        seen = (kept[..., None] & is_key[:, :, None]).flatten(3)
        queries = q[:, :, block, rows]
        scores = (queries @ keys.mT).masked_fill(~seen, -math.inf)
        tail = (queries @ k_mean.mT + length.double().log()[:, :, None]).masked_fill(
            kept, -math.inf
        )
        weights = torch.cat([scores, tail], -1).softmax(-1).nan_to_num()
        tail_share = weights[..., keys.shape[2] :].sum(-1, keepdim=True)
        result = weights @ torch.cat([values, v_mean], 2) + tail_share * (queries @ first_order)
        out[:, :, query_tokens[block, rows]] = result
    return Result(out, exact, rank)


def block_diagonal(
    q: Tensor, k: Tensor, v: Tensor, *, causal: bool = False, scale: float | None = None
) -> Tensor:
    """Attention within each block, for [B, H, T, D]."""
    blocks = zip(*(torch.split(x, BLOCK, 2) for x in _prepare(q, k, v, scale)), strict=True)
    attend = F.scaled_dot_product_attention
    parts = [attend(q, k, v, is_causal=causal, scale=1) for q, k, v in blocks]
    return torch.cat(parts, 2)


def _prepare(q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> tuple[Tensor, Tensor, Tensor]:
    """Scaled queries, and a key head and batch item for each of theirs."""
    group = q.shape[1] // k.shape[1]
    k, v = (x.double().repeat_interleave(group, 1).expand(len(q), -1, -1, -1) for x in (k, v))
    return q.double() * (scale or q.shape[-1] ** -0.5), k, v
