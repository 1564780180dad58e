"""attention() on every engine: the reference's result, within the tolerance, honestly reported."""

import functools
import math

import pytest
import torch

import hard_heads
import rdna35_native
from cases import (
    BF16,
    FP16,
    HEADS,
    ROUNDING_SHARE,
    assert_attention_matches,
    assert_close,
    dense,
    error,
    head_errors,
    structured,
)
from rdna35_native.ops import DEFAULT_TOLERANCE
from rdna35_native.policy.rules import LONG as SHORTEST

TWO_ROUNDINGS = 0.0017 * math.sqrt(2)  # of a result to bf16
GUIDANCE = math.hypot(7, 6)  # on noise: it weighs two results by 7 and -6


@functools.cache
def guided_pair(case, seed=0, dtype=BF16):
    """Two inputs 1% apart, each with its dense result, on the CPU."""
    with torch.device("cpu"):
        torch.manual_seed(seed)
        *qkv, grid = case()
        near = [(x + 0.01 * torch.randn(x.shape)).to(dtype) for x in qkv]
        qkv = [x.to(dtype) for x in qkv]
        return grid, [(x, dense(*x)) for x in (qkv, near)]


@functools.cache
def in_16_bits(case):
    """The CPU engine's result, which nothing rounds to 8 bits."""
    grid, ((qkv, _), _) = guided_pair(case)
    return rdna35_native.attention(*qkv, grid=grid)


def here(tensors):
    return [x.to(torch.get_default_device()) for x in tensors]


@pytest.mark.parametrize("case", hard_heads.ALL)
def test_hard_heads(engine, case):
    grid, ((qkv, want), (near, near_want)) = guided_pair(case)
    out, share, told = (x.cpu() for x in engine.report(*here(qkv), grid=grid))
    true = head_errors(out, want)
    assert (true <= 1.5 * DEFAULT_TOLERANCE).all()
    assert ((told / true - 1).abs() <= 0.3).all()
    assert (share == 1).all() == (case in hard_heads.DENSE)

    guided = out.double().lerp(engine.attention(*here(near), grid=grid).cpu().double(), 7)
    amplified = head_errors(guided, want.lerp(near_want, 7)).mean()
    rounding = head_errors(out, in_16_bits(case)).mean()
    assert rounding <= ROUNDING_SHARE * DEFAULT_TOLERANCE
    unrounded = head_errors(in_16_bits(case), want).mean()
    assert amplified <= math.hypot(1.5 * unrounded, GUIDANCE * max(rounding, TWO_ROUNDINGS))


@pytest.mark.parametrize("seed", [11, 29, 66, 94])
def test_the_probes_may_miss_the_rows_that_escape_a_sink(seed):
    torch.manual_seed(seed)
    *qkv, grid = hard_heads.sink()
    errors = head_errors(rdna35_native.attention(*qkv, grid=grid), dense(*qkv))
    assert (errors <= 1.5 * DEFAULT_TOLERANCE).all()


@pytest.mark.parametrize("seed", [17, 64])
def test_a_share_behind_a_sink_is_steady_enough_for_guidance(seed):
    grid, ((qkv, want), (near, near_want)) = guided_pair(hard_heads.sink, seed, FP16)
    out, near_out = (rdna35_native.attention(*x, grid=grid).double() for x in (qkv, near))
    amplified = head_errors(out.lerp(near_out, 7), want.lerp(near_want, 7))
    assert (amplified <= 1.5 * head_errors(out, want)).all()


@pytest.mark.parametrize("case", [hard_heads.sink, hard_heads.large_token])
def test_sinks_and_outliers_are_routed_as_in_the_reference(engine, case):
    grid, ((qkv, _), _) = guided_pair(case)
    assert_attention_matches(engine, *here(qkv), grid=grid)


@pytest.mark.parametrize(("dim", "dtype"), [*HEADS[len(HEADS) // 2 :], (64, BF16)], ids=str)
def test_head_sizes(engine, dim, dtype):
    assert_attention_matches(engine, *structured(SHORTEST, dim, dtype, heads=1), tolerance=0.3)


def test_a_long_head_has_more_probes_and_fits_to_its_queries(engine):
    assert_attention_matches(engine, *structured(192 * 64, 8, heads=1), tolerance=1)


def test_long_keys_are_summarised_in_parts_of_which_the_last_may_be_empty(engine):
    qkv = structured(SHORTEST, 8, heads=1, keys=617 * 64 - 5)
    assert_attention_matches(engine, *qkv, tolerance=1)


def test_a_ragged_clip_with_a_prompt_padding_and_shared_keys(engine):
    tokens = 77 + 6 * 19 * 27 + 30
    q, k, v = structured(tokens, 32, batch=2, heads=1)
    mask = torch.rand(2, tokens) < 0.9
    mask[1, 500:800] = False
    layout = {"grid": (6, 19, 27), "grid_start": 77, "exact_ranges": [(0, 77), (300, 320)]}
    assert_attention_matches(engine, q, k[:1], v[:1], mask, tolerance=0.5, scale=0.1, **layout)


def test_a_picture_meets_a_cached_prefix(engine):
    q, k, v = structured(SHORTEST, 32, keys=200 + SHORTEST, heads=2, key_heads=1)
    layout = {"grid": (48, 64), "key_grid_start": 200, "key_exact_ranges": [(0, 200)]}
    assert_attention_matches(engine, q, k, v, tolerance=0.3, **layout)


def test_a_looser_tolerance_buys_fewer_blocks(engine):
    grid, ((qkv, want), _) = guided_pair(hard_heads.smooth)
    shares = []
    for tolerance in (0.05, 0.1, 0.25):
        out, share, told = engine.report(*here(qkv), grid=grid, tolerance=tolerance, check_rows=256)
        assert told.item() == pytest.approx(error(out.cpu(), want), rel=0.3)
        assert tolerance / 10 < error(out.cpu(), want) < 1.1 * tolerance
        shares.append(share.item())
    assert shares[0] > 1.3 * shares[1] > 1.3**2 * shares[2]


@pytest.mark.parametrize(("tokens", "tolerance"), [(SHORTEST, 0), (SHORTEST - 64, 1), (1, 1)])
def test_no_tolerance_or_a_short_call_is_dense(engine, tokens, tolerance):
    qkv = structured(tokens, 8, heads=1)
    out, share, told = engine.report(*qkv, tolerance=tolerance)
    assert_close(out, dense(*qkv))
    assert (share.item(), told.item()) == (1, 0)


@pytest.mark.parametrize("neighbour", [100, math.nan])
def test_a_head_depends_on_no_other_and_a_report_changes_nothing(engine, neighbour):
    q, k, v = structured(SHORTEST, 16, batch=2, heads=1)
    v[0] *= neighbour
    alone = engine.attention(q[1:], k[1:], v[1:], tolerance=0.5)
    assert torch.equal(engine.report(q, k, v, tolerance=0.5)[0][1:], alone)
    assert torch.equal(engine.attention(q[:, 0], k[:, 0], v[:, 0], tolerance=0.5)[1], alone[0, 0])


@pytest.mark.parametrize("tensor", range(3), ids=list("qkv"))
def test_a_bad_value_shows(engine, tensor):
    qkv = structured(SHORTEST, 8, heads=1)
    qkv[tensor][0, 0, 70] = math.nan
    assert engine.attention(*qkv, tolerance=0.5)[0, 0, 70].isnan().all()


@pytest.mark.parametrize(
    ("dtype", "qk", "v"),
    [(FP16, 1, 16000), (FP16, 1e4, 1e4), (FP16, 1e-7, 1e-7), (BF16, 1, 1e9), (BF16, 1e9, 1e9),
     (BF16, 1, 1e-30), (BF16, 1, 0), (BF16, 0, 1)],
    ids=str,
)  # fmt: skip
def test_finite_inputs_give_finite_outputs(engine, dtype, qk, v):
    qkv = [x.float().clamp(-4, 4) for x in structured(SHORTEST, 16, heads=1)]
    qkv = [(x * size).to(dtype) for x, size in zip(qkv, (qk, qk, v), strict=True)]
    assert all(x.isfinite().all() for x in engine.report(*qkv, tolerance=0.5))


def test_masked_keys_may_hold_anything_or_be_all_there_is(engine):
    q, k, v = structured(SHORTEST, 8, batch=2, heads=1)
    mask = torch.rand(2, SHORTEST) < torch.tensor([[0.7], [0]])
    poisoned = [x.where(mask[:, None, :, None], math.nan) for x in (k, v)]
    out, _, told = engine.report(q, *poisoned, mask, tolerance=0.5)
    assert torch.equal(out, engine.attention(q, k, v, mask, tolerance=0.5))
    assert not out[1].any()
    assert told[1] == 0


@pytest.mark.parametrize("shape", [(0, 2, 100, 64), (2, 0, 100, 64), (2, 2, 0, 64), (3, 0, 64)])
def test_empty_inputs(engine, shape):
    x = torch.ones(shape, dtype=FP16)
    out, share, told = engine.report(x, x, x)
    assert out.shape == shape
    assert torch.equal(share, torch.ones(shape[:-2]))
    assert torch.equal(told, torch.zeros(shape[:-2]))


@pytest.mark.parametrize(("batch", "key_heads", "key_batch"), [(2, 70, 2), (140, 1, 1)])
def test_a_large_call_goes_through_its_heads_in_groups(device, batch, key_heads, key_batch):
    """Its workspace would be over 256 MB. The heads repeat, so that the inputs stay small."""
    q, k, v = structured(SHORTEST, 8, batch=2, heads=6, key_heads=3)
    mask = torch.rand(2, SHORTEST) < 0.9
    item, head = torch.arange(batch) % 2, torch.arange(2 * key_heads) % 6
    few = rdna35_native.attention_report(q, k[:key_batch], v[:key_batch], mask, tolerance=1)
    keys = (x[:key_batch, head[::2] // 2] for x in (k, v))
    many = rdna35_native.attention_report(q[item][:, head], *keys, mask[item], tolerance=1)
    assert all(torch.equal(got, want[item][:, head]) for got, want in zip(many, few, strict=True))
