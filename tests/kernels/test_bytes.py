"""attention() takes blocks in 8 bits where that fits the tolerance, and in 16 where it does not."""

import math

import pytest
import torch

import engines
from cases import BF16, FP16, ROUNDING_SHARE, assert_close, dense, error, head_errors
from rdna35_native.ops import DEFAULT_TOLERANCE

TOKENS = 48 * 64
ALLOWANCE = ROUNDING_SHARE * DEFAULT_TOLERANCE
LEAST_DAMAGE = 0.008  # that 8 bits do to noise; 16 do a third of it at most


@pytest.fixture(params=("gfx1151", "gfx1201", *engines.GPU))
def engine(request):
    """One of each kind that multiplies bytes."""
    with engines.selected(request.param) as selected:
        yield selected


def noise(dim=64, tokens=TOKENS):
    """It needs every block, so that rounding is the only error."""
    return list(torch.randn(3, 1, 1, tokens, dim))


def attended(engine, qkv, dtype=BF16, **options):
    qkv = [x.to(dtype) for x in qkv]
    return engine.attention(*qkv, **options), dense(*qkv)


@pytest.mark.parametrize(("dim", "dtype"), [(56, FP16), (128, BF16)], ids=str)
def test_dense_heads_are_rounded_and_the_report_sees_it(engine, dim, dtype):
    qkv = [x.to(dtype) for x in noise(dim, TOKENS + 10)]
    out, share, told = engine.report(*qkv, check_rows=128)
    true = error(out, dense(*qkv))
    assert share == 1
    assert LEAST_DAMAGE < true < ALLOWANCE
    assert told.item() == pytest.approx(true, rel=0.3)


def test_a_tight_tolerance_keeps_16_bits(engine):
    assert_close(*attended(engine, noise(), tolerance=0.05))


def shifted_keys(q, k, v):
    k += 30 * torch.randn(64)


def positive_queries(q, k, v):
    q.mul_(0.7).add_(0.7)


def massive_key(q, k, v):
    k[..., 700, :] *= 40
    q -= (q @ k[..., 700, :, None] / k[..., 700, :].square().sum()) * k[..., 700, :]


def massive_value(q, k, v):
    v[..., 700, :] *= 40


@pytest.mark.parametrize("change", [shifted_keys, positive_queries, massive_key, massive_value])
def test_habits_that_cost_no_bits(engine, change):
    change(*(qkv := noise()))
    assert LEAST_DAMAGE / 2 < error(*attended(engine, qkv)) < ALLOWANCE


def outlying_key_channel(q, k, v):
    k[..., 5] *= 100
    q[..., 5] /= 100


def outlying_value_channel(q, k, v):
    v[..., 5] *= 30


def sharp_logits(q, k, v):
    q *= 8


def huge_logits(q, k, v):
    q *= 1e4


def massive_query(q, k, v):
    q[..., 701, :] *= 100


def huge_values(q, k, v):
    v *= 1e12


def tiny_values(q, k, v):
    v *= 1e-15


@pytest.mark.parametrize(
    "change",
    [outlying_key_channel, outlying_value_channel, sharp_logits, huge_logits, massive_query,
     huge_values, tiny_values],
)  # fmt: skip
def test_habits_that_8_bits_cannot_serve(engine, change):
    change(*(qkv := noise()))
    assert_close(*attended(engine, qkv))


def test_exact_queries_keep_16_bits(engine):
    out, want = attended(engine, noise(tokens=TOKENS + 70), exact_ranges=[(0, 70)])
    assert_close(out[:, :, :70], want[:, :, :70])
    assert LEAST_DAMAGE < error(out[:, :, 70:], want[:, :, 70:]) < ALLOWANCE


def test_heads_that_share_keys_each_get_their_own_precision(engine):
    q, k, v = noise()
    out, want = attended(engine, (torch.cat([q, 8 * q], 1), k, v))
    assert LEAST_DAMAGE < head_errors(out, want)[0, 0] < ALLOWANCE
    assert_close(out[:, 1:], want[:, 1:])
    assert torch.equal(out[:, :1], attended(engine, (q, k, v))[0])


@pytest.mark.parametrize("tensor", range(3), ids=list("qkv"))
def test_rounding_hides_no_bad_value(engine, tensor):
    qkv = noise()
    qkv[tensor][0, 0, 70, 3] = math.nan
    assert attended(engine, qkv)[0][0, 0, 70].isnan().any()
