"""Inputs with something to find, and what it means to match the reference."""

import math

import torch
import torch.nn.functional as F

from rdna35_native import reference
from rdna35_native.measure.likeness import relative_l2
from rdna35_native.ops import DEFAULT_TOLERANCE
from rdna35_native.runtime import extension

BF16, FP16 = torch.bfloat16, torch.float16
# What torch makes of a bad argument to torch.ops.rdna35. The wrappers always raise ValueError.
OPERATORS_REFUSAL = RuntimeError if torch.__version__ >= "2.15" else ValueError
# Relative L2 error: two roundings to the input type, at most. Any one row may have four times this.
TOLERANCE = {BF16: 2**-7, FP16: 2**-10}
# How close two blocks' ranks must be for rounding to swap them.
RANK_TOLERANCE = {BF16: 2**-7, FP16: 2**-10}
# A shared budget tells ranks apart only by their bin, whose squares are up to an eighth apart.
BIN = math.log(9 / 8) / 2
# Of attention()'s error: how far from the reference those swaps may take it.
ROUTE_SWAPS = 0.15
# Of attention()'s tolerance: what rounding to 8 bits may take.
ROUNDING_SHARE = 0.2
# Each tile width in both number types: once filled, and once with the most padding.
WIDTHS = extension.module.TILE_WIDTHS
HEADS = [
    *((width, (BF16, FP16)[i % 2]) for i, width in enumerate(WIDTHS)),
    *((below + 8, (FP16, BF16)[i % 2]) for i, below in enumerate((0, *WIDTHS[:-1]))),
]


def structured(tokens, dim, dtype=BF16, *, batch=1, heads=2, key_heads=None, keys=None):
    """Views of [B, T, H, D] memory whose blocks differ in mean, spread and K-V covariance."""

    def blocks(length, count):
        coarse = torch.randn(batch, math.ceil(length / 64), count, dim + 1)
        fine = coarse.repeat_interleave(64, 1)[:, :length]
        return 0.6 * fine[..., 1:], torch.randn(batch, length, count, dim) * fine[..., :1].sigmoid()

    shape = tokens if keys is None else keys, key_heads or heads
    (k_mean, k_noise), v = blocks(*shape), sum(blocks(*shape))
    v = v + k_noise @ torch.randn(dim, dim) / dim**0.5
    qkv = sum(blocks(tokens, heads)), k_mean + 1.5 * k_noise, v
    return tuple(x.to(dtype).transpose(1, 2) for x in qkv)


def dense(q, k, v, key_mask=None, scale=None):
    mask = None if key_mask is None else key_mask.view(-1, 1, 1, k.shape[2])
    qkv = (x.double().expand(len(q), -1, -1, -1) for x in (q, k, v))
    return F.scaled_dot_product_attention(*qkv, mask, scale=scale, enable_gqa=True)


def error(got, want):
    return relative_l2(got, want).item()


def head_errors(got, want):
    return torch.vmap(torch.vmap(relative_l2))(got, want)


def assert_close(got, want):
    assert got.shape == want.shape
    error, size = (got.double() - want).norm(dim=-1), want.norm(dim=-1)
    assert error.norm() <= TOLERANCE[got.dtype] * size.norm()
    assert (error <= 4 * TOLERANCE[got.dtype] * size.clamp_min(size.mean())).all()


def assert_pisa_matches(engine, *tensors, **options):
    """The routes are a top-k of the reference's ranks, and the result follows from them."""
    routes = engine.routes(*tensors, **options)
    blocks = None
    if options.get("method") == "grouped":
        blocks = engine.blocks(*tensors, **options).split(routes.shape[-2:], -2)
        assert_regrouped(blocks, *tensors, **options)
    want = reference.pisa(*tensors, **options, blocks=blocks, routes=routes)
    rows, columns = want.rank.shape[-2:]
    assert torch.equal(routes[..., rows:, :], want.exact[..., rows:, :])
    assert torch.equal(routes[..., columns:], want.exact[..., columns:])
    if want.rank.numel():
        shared = options.get("method") in ("anchored", "grouped")
        check = assert_shared_top_k if shared else assert_top_k
        kept, wanted = (exact[..., :rows, :columns] for exact in (routes, want.exact))
        check(kept, wanted, want.rank, RANK_TOLERANCE[tensors[0].dtype])
    assert_close(engine.pisa(*tensors, **options), want.out)


def assert_attention_matches(engine, *tensors, tolerance=DEFAULT_TOLERANCE, **options):
    """Rounding swaps a few pairs of blocks at the cut, so the match is to a share of the error."""
    out, share, told = engine.report(*tensors, tolerance=tolerance, **options)
    assert (share < 1).all()
    want = reference.attention(*tensors, exact_share=share, **options)
    exact = dense(*tensors, scale=options.get("scale"))
    true = head_errors(out, exact)
    assert (head_errors(out, want) <= ROUTE_SWAPS * true + TOLERANCE[out.dtype] / 2).all()
    assert (true <= 1.5 * tolerance).all()
    assert ((told / true - 1).abs() <= 0.3).all()


def assert_regrouped(blocks, q, k, v, key_mask=None, **options):
    """Tokens move only within their window, and exact ones stay where they are."""
    for got, x, mask, side in zip(blocks, (q, k), (None, key_mask), ("", "key_"), strict=True):
        places = (options.get(side + n, options.get(n)) for n in ("grid_start", "exact_ranges"))
        sparse, exact = reference.block_tokens(x.shape[2], options.get("grid"), *places, "grouped")
        want = torch.cat([sparse, exact]).expand_as(got)
        if mask is not None:
            want = want.where(mask.view(-1, 1, k.shape[2])[..., want[0, 0]], -1)
        assert torch.equal(got[:, :, len(sparse) :], want[:, :, len(sparse) :])
        windows = (t[:, :, : len(sparse)].flatten(2).split(1024, 2) for t in (got, want))
        assert all(torch.equal(a.sort()[0], b.sort()[0]) for a, b in zip(*windows, strict=True))


def assert_top_k(kept, wanted, rank, tolerance):
    assert torch.equal(kept.sum(-1), wanted.sum(-1))
    worst_kept = rank.where(kept, math.inf).amin(-1)
    assert (worst_kept >= rank.where(~kept, -math.inf).amax(-1) - tolerance).all()


def assert_shared_top_k(kept, wanted, rank, tolerance):
    """Only pairs that tie with the reference's last may differ, and then in both directions."""
    for mine, theirs, ranks in zip(kept, wanted, rank.clamp_min(-40), strict=True):
        last = ranks.where(theirs, math.inf).amin()
        ties = (ranks - last).abs() <= BIN + 4 * tolerance
        assert torch.equal(mine[~ties], theirs[~ties])
        if last > -40:
            assert abs(mine.sum() - theirs.sum()) <= 2 * ties.sum() ** 0.5


def assert_block_diagonal_matches(engine, *qkv, **options):
    assert_close(engine.block_diagonal(*qkv, **options), reference.block_diagonal(*qkv, **options))
