"""The operators in plain float64 PyTorch: slow, and what the kernels are tested against."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

METHODS = ("hyd", "anchored", "grouped")
"""Those of pisa() that approximate dense attention."""
TOP_K = "topk"
DEFAULT_BUDGET = 0.15625
BLOCK = 64
WINDOW_SIDE = 32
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
    """[..., sparse query block, sparse key block]: the logarithm that it chose them by."""


def block_tokens(
    tokens: int,
    grid: Sequence[int] | None = None,
    grid_start: int | None = None,
    exact_ranges: Ranges | None = None,
    method: str = "hyd",
) -> Blocks:
    """The grid tile by tile, with gaps for exact tokens; the other tokens; the exact tokens."""
    exact = torch.zeros(tokens, dtype=torch.bool)
    for begin, end in exact_ranges or ():
        exact[begin:end] = True
    tiled = torch.arange(0)
    if grid:
        frames = torch.arange(math.prod(grid)).view(-1, *grid[-2:]) + (grid_start or 0)
        side = {"anchored": 8, "grouped": WINDOW_SIDE}.get(method)
        tiled = torch.cat([*(_boxes(frames, side) if side else _squares(frames))])
    loose = ~exact.index_fill(0, tiled, True)

    def cut(run: Tensor) -> Tensor:
        return F.pad(run.flatten(), (0, -len(run) % BLOCK), value=-1).view(-1, BLOCK)

    sparse = torch.cat([cut(tiled.masked_fill(exact[tiled], -1)), cut(loose.nonzero())])
    return Blocks(sparse, cut(exact.nonzero()))


def _squares(frames: Tensor) -> Iterator[Tensor]:
    for frame in frames:
        for band in torch.split(frame, 8):
            yield from (tile.flatten() for tile in torch.split(band, 8, 1))


def _boxes(frames: Tensor, side: int) -> Iterator[Tensor]:
    for slab in torch.split(frames, 4):
        for index, band in enumerate(torch.split(slab, side if len(slab) == 1 else side // 2, 1)):
            yield (band.flip(2) if index % 2 else band).permute(2, 1, 0).flatten()


def blocks_in(budget: float, blocks: int) -> int:
    """Rounded up. A budget is a decimal such as 0.07, whose product with 100 lies just above 7."""
    return math.ceil(budget * blocks * (1 - 1e-12))


class _Call:
    """q, k and v as [B, H, block, 64, D], zero in empty rows, and their statistics."""

    def __init__(
        self,
        qkv: tuple[Tensor, Tensor, Tensor],
        key_mask: Tensor | None,
        method: str,
        blocks: tuple[Tensor, Tensor] | None = None,
        *,
        scale: float | None = None,
        grid: Sequence[int] | None = None,
        grid_start: int | None = None,
        exact_ranges: Ranges | None = None,
        key_grid_start: int | None = None,
        key_exact_ranges: Ranges | None = None,
    ) -> None:
        q, k, v = _prepare(*qkv, scale)
        self.length, self.scale = q.shape[2], scale or q.shape[-1] ** -0.5
        key_start = grid_start if key_grid_start is None else key_grid_start
        key_ranges = exact_ranges if key_exact_ranges is None else key_exact_ranges
        layouts = (
            block_tokens(q.shape[2], grid, grid_start, exact_ranges, method),
            block_tokens(k.shape[2], grid, key_start, key_ranges, method),
        )
        self.rows, self.columns = rows, columns = [len(layout.sparse) for layout in layouts]
        in_grid = math.ceil(math.prod(grid) / BLOCK) if grid else 0
        query_loose, key_loose = ((layout.sparse[in_grid:] >= 0).sum() for layout in layouts)
        self.aligned = 0 if method == "grouped" else rows if query_loose == key_loose else in_grid

        queries, keys = (torch.cat(x).to(q.device).expand(*q.shape[:2], -1, -1) for x in layouts)
        if key_mask is not None:
            keys = keys.where(key_mask.view(-1, 1, k.shape[2])[..., keys[0, 0]], -1)
        if blocks is not None:
            queries, keys = (tokens.long().expand(*q.shape[:2], -1, -1) for tokens in blocks)
        elif method == "grouped":
            queries, keys = group(q, queries, rows), group(k, keys, columns)
        self.tokens, self.is_query, self.is_key = queries, queries >= 0, keys >= 0
        self.keys = self.is_key.sum(-1)[:, :, None]
        self.usable = (self.keys > 0) & self.is_query.any(-1, keepdim=True)

        self.q, self.q_mean, self.q_offset = _centre(q, queries)
        self.query_spread = self.q_offset.square().sum((3, 4)) / self.is_query.sum(-1).clamp_min(1)
        self.k, self.k_mean, k_offset = _centre(k, keys)
        self.v, self.v_mean, self.v_offset = _centre(v, keys)
        sparse_keys = self.keys[..., :columns].sum(-1, True).clamp_min(1)
        covariance = (k_offset.mT @ self.v)[:, :, :columns]
        self.covariance_norm = covariance.flatten(3).norm(dim=-1)[:, :, None]
        self.key_spread = self.covariance_norm / self.keys[..., :columns].clamp_min(1)
        self.first_order = (covariance.sum(2) / sparse_keys)[:, :, None]
        value_squares = self.v_offset[:, :, :columns].square().sum((2, 3))
        self.value_spread = value_squares[:, :, None] / sparse_keys

    def logits(self, queries: Tensor) -> Tensor:
        """From [B, H, n, D] to [B, H, n, key block, 64]."""
        logits = torch.einsum("bhid,bhjkd->bhijk", queries, self.k)
        return logits.masked_fill(~self.is_key[:, :, None], -math.inf)

    def risk(self, tail: Tensor, turn: int = 0) -> Tensor:
        """Of leaving each pair of sparse blocks to the tail, whose logits are given."""
        rows = [4 * sample + (sample + sample // 4 + turn) % 4 for sample in range(16)]
        shares = tail.softmax(-1).nan_to_num() * self.is_query[..., None]
        sampled = shares[:, :, : self.rows, rows, : self.columns].square().sum(-2)
        risk: Tensor = (
            sampled * self.query_spread[..., : self.rows, None]
        ).sqrt() * self.key_spread
        risk.diagonal(dim1=2, dim2=3)[..., : self.aligned] *= 4
        return risk

    def attend(self, exact: Tensor, tail: Tensor, correction: Tensor) -> Tensor:
        """One softmax over the keys, as far as their pair is exact, and a term for each block."""
        values = torch.cat([self.v.flatten(2, 3), self.v_mean], 2)
        results = []
        for block in range(self.q.shape[2]):
            share = exact[:, :, block, None].double()
            logits = _weighted(self.logits(self.q[:, :, block]), share[..., None])
            unkept = _weighted(tail[:, :, block], 1 - share)
            weights = torch.cat([logits.flatten(3), unkept], -1).softmax(-1).nan_to_num()
            tail_share = weights[..., weights.shape[-1] - unkept.shape[-1] :].sum(-1, True)
            results.append(weights @ values + tail_share * correction[:, :, block])
        return torch.stack(results, 2)

    def in_order(self, blocks: Tensor) -> Tensor:
        out = blocks.new_empty(*blocks.shape[:2], self.length + 1, blocks.shape[-1])
        rows = self.tokens.flatten(2)[..., None] % out.shape[2]  # empty rows go to the extra token
        return out.scatter_(2, rows.expand(-1, -1, -1, out.shape[3]), blocks.flatten(2, 3))[
            :, :, :-1
        ]


def pisa(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    key_mask: Tensor | None = None,
    *,
    exact_budget: float = DEFAULT_BUDGET,
    exact_blocks: int | None = None,
    method: str = "hyd",
    blocks: tuple[Tensor, Tensor] | None = None,
    routes: Tensor | None = None,
    **options: Any,
) -> Result:
    """Sparse attention for [B, H, T, D]. `options` are the operator's scale and layout.

    If given, it follows `blocks` (the tokens of q's and of k's) and `routes` instead of its own.
    """
    if method not in (*METHODS, TOP_K):
        raise ValueError(f"rdna35: method must be one of {(*METHODS, TOP_K)}, got {method!r}")
    call = _Call((q, k, v), key_mask, method, blocks, **options)
    rows, columns, anchored = call.rows, call.columns, method in ("anchored", "grouped")

    # The tail is an expansion in q: around zero in the paper, around the block's mean if anchored.
    anchor, offset = (call.q_mean, call.q_offset) if anchored else (0 * call.q_mean, call.q)
    anchor_logits = call.logits(anchor)
    tail = anchor_logits.logsumexp(-1)[..., None, :] + offset @ call.k_mean[:, :, None].mT

    # Routing. The lowest index wins a tie, and the exact ranges are free.
    rank = (
        call.risk(tail).log() if anchored else (call.q_mean @ call.k_mean.mT)[..., :rows, :columns]
    )
    if method == "hyd":
        rank = rank + (call.covariance_norm + 1e-5).log()
    rank = rank.masked_fill(call.keys[..., :columns] == 0, -math.inf)
    budget = blocks_in(exact_budget, columns)
    if method == TOP_K:  # SLA rounds down
        budget = min(max(math.floor(exact_budget * columns * (1 + 1e-12)), 1), budget)
    budget = budget if exact_blocks is None else min(exact_blocks, columns)
    rivals = rank.flatten(1 if anchored else 3)
    exact = call.usable.clone()
    exact[..., :rows, :columns] &= (
        _places(rivals).view_as(rank) * columns < budget * rivals.shape[-1]
    )

    # The correction to the tail's values.
    kept = exact if routes is None else routes
    correction = offset @ call.first_order
    if anchored:
        tilt = (
            anchor_logits.masked_fill(kept[..., None], -math.inf)
            .flatten(3)
            .softmax(-1)
            .nan_to_num()
        )
        has_tail, tilt = tilt.any(-1), tilt @ call.v_offset.flatten(2, 3)
        parts = _slices(correction, anchor @ call.first_order[:, :, 0], tilt, call.value_spread)
        fitted = (_fitted(has_tail[:, :, :rows], *part) for part in parts)
        correction = tilt[..., None, :] + torch.cat([*fitted], -1)
    if method == TOP_K:
        tail = torch.full_like(tail, -math.inf)
    return Result(call.in_order(call.attend(kept, tail, correction)), exact, rank)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    key_mask: Tensor | None = None,
    *,
    exact_share: Tensor,
    **options: Any,
) -> Tensor:
    """The operator's result for a long [B, H, T, D] call, once each head's share is chosen.

    It leaves out the rounding to 8 bits.
    """
    call = _Call((q, k, v), key_mask, "anchored", **options)
    rows, columns = call.rows, call.columns
    is_long = min(rows, columns) >= 192
    probes = 256 if is_long else 128
    probe = torch.arange(probes, device=q.device)
    stratum = probe % BLOCK * (probes // BLOCK) + probe // BLOCK
    block = (stratum * rows + stratum * 40503 % rows) // probes
    at = (..., block, (27 * stratum + (_scrambled(block) >> 26)) % BLOCK, slice(None))
    is_probe = call.is_query[..., None][at]

    # The probes show by how much each block outweighs its mean key.
    logits, log_keys = call.logits(call.q[at]), call.keys.double().log()
    exact = logits.flatten(3).softmax(-1).nan_to_num() @ call.v.flatten(2, 3)
    gap = (logits.logsumexp(-1) - call.q[at] @ call.k_mean.mT - log_keys).nan_to_num()
    gap = _mean(gap.clamp(0, 12 * math.log(2)), is_probe)
    tail = call.q @ call.k_mean[:, :, None].mT + (log_keys + gap)[:, :, None]

    # Behind a sink, the risks take its block's true mass, and every row.
    share, sink = _mean(logits.logsumexp(-1).softmax(-1).nan_to_num(), is_probe).max(-1, True)
    keys, is_key = (x.take_along_dim(sink[..., None], 2) for x in (call.k, call.is_key[..., None]))
    mass = (call.q @ keys.mT).masked_fill(~is_key.mT, -math.inf).logsumexp(-1, True)
    masses = tail.scatter(-1, sink[..., None].expand_as(mass), mass)
    worst = torch.stack([call.risk(masses, turn) for turn in range(4)]).amax(0)
    risk = worst.where(share > 0.2, call.risk(tail))

    # Each head keeps its riskiest pairs. Those just above the cut are only partly exact.
    outlying = _outliers(call.key_spread**2)
    forced = _outliers(call.query_spread[..., :rows])[..., None] | outlying
    risk = risk.masked_fill(forced, math.inf).flatten(2)
    rank = ((risk / call.scale).square().float().view(torch.int32) >> 15).double()
    rank = rank.masked_fill(~call.usable[..., :rows, :columns].flatten(2), math.inf)
    left_out = ((1 - exact_share) * call.usable.sum((2, 3))).round().long()[..., None]
    cut = F.pad(rank.sort().values, (1, 0), value=-math.inf).gather(2, left_out)
    blend = call.usable.double()
    ramp = 32 * (4 + 20 * share**4 * (share > 0.2))[..., 0]
    exact_part = ((rank - cut) / ramp).clamp(0, 1)
    blend[..., :rows, :columns] *= torch.unflatten(exact_part, 2, (rows, columns))

    linear = _slices(call.q @ call.first_order, call.value_spread[:, :, None])
    usual = (call.key_spread * ~outlying).sum(-1, True) / call.key_spread.sum(-1, True)
    trust = (2 * usual.nan_to_num(1)).clamp_max(1).square()[..., None]
    out = call.attend(blend, tail, trust * torch.cat([_damped(*part) for part in linear], -1))
    approximate = ((blend == 0) & call.usable).any(-1)[..., None, None]
    inputs = [out, call.q] if is_long else [out]
    out = out + approximate * _ridge(inputs, at, is_probe, exact - out[at])
    out[at] = exact
    return call.in_order(out)


def _weighted(logits: Tensor, share: Tensor) -> Tensor:
    return (logits + share.log()).masked_fill(share == 0, -math.inf)


def _scrambled(index: Tensor) -> Tensor:
    return index * 0x9E3779B9 % 2**32


def _outliers(spreads: Tensor) -> Tensor:
    outlying = torch.zeros_like(spreads, dtype=torch.bool)
    for _ in range(3):
        usual = (spreads > 0) & ~outlying
        outlying = spreads > 8 * (spreads * usual).sum(-1, True) / usual.sum(-1, True).clamp_min(1)
    return outlying


def _ridge(inputs: list[Tensor], at: Any, is_probe: Tensor, residuals: Tensor) -> Tensor:
    """Every row's residual, as predicted from its products with the first 64 probes."""
    is_landmark, features = is_probe[:, :, :BLOCK], residuals.new_full((), 0.25)
    channels = len(inputs) * residuals.shape[-1]
    for x in (part for whole in inputs for part in torch.split(whole, BLOCK, -1)):
        x = x - _mean(x[at][:, :, :BLOCK], is_landmark)[:, :, None]
        landmarks = x[at][:, :, :BLOCK]
        variance = _mean(landmarks.square(), is_landmark).mean(-1, True).clamp_min(1e-30)
        features = features + x @ (landmarks / variance)[:, :, None].mT / channels
    features = _limited(features * is_landmark.mT[:, :, None], BLOCK)
    seen = features[at] * is_probe
    jitter = 0.02 * torch.eye(BLOCK, device=features.device)
    gram = seen.mT @ seen + 0.25 * seen[:, :, :BLOCK] + jitter
    solver = torch.linalg.solve((gram + gram.mT) / 2, seen.mT)
    predictions = []
    for residual in torch.split(residuals, BLOCK, -1):
        limit = 3 * _mean(residual.norm(dim=-1, keepdim=True), is_probe)
        coefficients = solver @ _limited(residual, limit)
        predictions.append(_limited(features @ coefficients[:, :, None], limit[:, :, None]))
    return torch.cat(predictions, -1)


def group(x: Tensor, tokens: Tensor, sparse_blocks: int) -> Tensor:
    """Halves each window along its principal axis, and so on. The kernels estimate that axis."""

    def cut(part: Tensor) -> list[Tensor]:
        if part.shape[2] <= BLOCK:
            return [part]
        _, _, offset = _centre(x, part)
        axis = torch.linalg.eigh(offset.mT @ offset).eigenvectors[..., -1:]
        place = (offset @ axis)[..., 0].masked_fill(part < 0, math.inf).argsort(dim=-1)
        halves = part.gather(2, place).tensor_split([part.shape[2] // BLOCK // 2 * BLOCK], 2)
        return [block for half in halves for block in cut(half)]

    windows = torch.split(tokens[:, :, :sparse_blocks].flatten(2), WINDOW_SIDE**2, 2)
    parts = [block for window in windows for block in cut(window)]
    return torch.cat([*parts, tokens[:, :, sparse_blocks:].flatten(2)], 2).view_as(tokens)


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


def _centre(x: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Blocks of x, their means and their offsets from those, without the empty rows."""
    present = tokens >= 0
    blocks = F.pad(x, (0, 0, 1, 0)).take_along_dim(tokens.flatten(2)[..., None] + 1, 2)
    blocks = torch.unflatten(blocks, 2, tokens.shape[2:])
    mean = blocks.sum(-2) / present.sum(-1, keepdim=True).clamp_min(1)
    return blocks, mean, (blocks - mean[..., None, :]) * present[..., None]


def _places(ranks: Tensor) -> Tensor:
    return ranks.argsort(dim=-1, descending=True, stable=True).argsort(dim=-1)


def _slices(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Runs of 64 channels."""
    return zip(*(torch.split(x, BLOCK, -1) for x in tensors), strict=True)


def _mean(rows: Tensor, present: Tensor) -> Tensor:
    return (rows * present).sum(2, True) / present.sum(2, True).clamp_min(1)


def _limited(rows: Tensor, length: Tensor | float) -> Tensor:
    return rows * (length * rows.square().sum(-1, True).clamp_min(1e-300).rsqrt()).clamp_max(1)


def _unit(spread: Tensor) -> Tensor:
    return (spread.sum(-1, True).clamp_min(1e-30) / 6).sqrt()


def _damped(term: Tensor, spread: Tensor) -> Tensor:
    """64 channels of the linear term, saturating at 0.4 of the values' spread."""
    return term * (1 + (term / _unit(spread)).square().sum(-1, True)).rsqrt()


def _fitted(
    has_tail: Tensor, term: Tensor, at_anchors: Tensor, tilt: Tensor, spread: Tensor
) -> Tensor:
    """The damped term, scaled to fit how neighbours' tilts differ."""
    pairs = has_tail.shape[2] // 2 * 2
    usable = (has_tail[:, :, 0:pairs:2] & has_tail[:, :, 1:pairs:2])[..., None]
    predicted, found = (
        (x[:, :, 0:pairs:2] - x[:, :, 1:pairs:2]) * usable / 2**0.5 for x in (at_anchors, tilt)
    )
    predicted, found = _damped(predicted, spread) / _unit(spread), found / _unit(spread)
    products = (predicted * found).sum(-1).clamp(-8, 8).sum(-1)
    gain = ((products + 0.25) / (predicted.square().sum((2, 3)) + 0.25)).clamp(0, 3)
    return _damped(term, spread[:, :, None]) * gain[..., None, None, None]
