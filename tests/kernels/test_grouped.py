"""The grouped method's blocks, on every engine. What it does with them is the anchored method."""

import pytest
import torch

import hard_heads
import rdna35_native
from cases import BF16, FP16, OPERATORS_REFUSAL, assert_pisa_matches, dense, error, structured
from rdna35_native import reference

GROUPED = {"method": "grouped"}


def scattered(tokens, dim, dtype=BF16):
    """Tokens that vary along a few directions, in no order, far from the origin."""
    content = torch.randn(1, 2, tokens, 3) * torch.tensor([3, 2, 1])
    q, k, v = (
        content @ torch.randn(2, 3, dim) / 3 + torch.randn(1, 2, tokens, dim) / 9 for _ in "qkv"
    )
    return q.to(dtype), (k + 5).to(dtype), v.to(dtype)


def spread(x, tokens):
    blocks = (
        x.double().take_along_dim(tokens.long().flatten(2)[..., None], 2).unflatten(2, (-1, 64))
    )
    return blocks.var(3).sum().item()


@pytest.mark.parametrize(
    ("dim", "dtype"), [(8, BF16), (72, FP16), (128, BF16), (256, FP16)], ids=str
)
def test_blocks_are_nearly_as_tight_as_those_of_exact_principal_axes(engine, dim, dtype):
    q, k, v = scattered(27 * 64, dim, dtype)
    in_order = torch.arange(27 * 64).view(27, 64).expand(1, 2, -1, -1)
    for x, tokens in zip((q, k), engine.blocks(q, k, v, **GROUPED).chunk(2, 2), strict=True):
        best = spread(x, reference.group(x.double(), in_order, 27))
        assert spread(x, tokens) < 1.15 * best < spread(x, in_order) / 2


def test_it_needs_no_grid_to_beat_the_anchored_method(engine):
    qkv = scattered(1024, 64)
    anchored, grouped = (
        error(engine.pisa(*qkv, exact_blocks=3, method=method), dense(*qkv))
        for method in ("anchored", "grouped")
    )
    assert grouped < anchored / 2


def test_a_window_is_a_square_of_the_grid(engine):
    qkv = structured(33 * 64, 8, heads=1)
    assert_pisa_matches(engine, *qkv, grid=(33, 64), **GROUPED)
    first = engine.blocks(*qkv, grid=(33, 64), **GROUPED)[0, 0, :16]
    assert (first // 64).max() == (first % 64).max() == 31


def test_masked_keys_leave_whole_blocks_empty(engine):
    mask = torch.arange(640) % 2 == 0
    keys = engine.blocks(*structured(640, 32), mask, **GROUPED)[:, :, 10:]
    assert (keys[:, :, :5] % 2 == 0).all()
    assert (keys[:, :, 5:] == -1).all()


def test_the_other_methods_list_their_layout(engine):
    options = {"grid": (12, 20), "grid_start": 9, "exact_ranges": [(3, 20)]}
    tokens = engine.blocks(*structured(300, 32, keys=400), **options)
    want = torch.cat(
        [x for length in (300, 400) for x in reference.block_tokens(length, **options)]
    )
    assert torch.equal(tokens, want.expand_as(tokens))


def test_the_wrapper_has_a_table_for_each_head(device):
    q, k, v = structured(300, 32, heads=4, key_heads=2, keys=200)
    routes = rdna35_native.pisa_routes(q, k, v, **GROUPED)
    assert routes.query_tokens.shape == (1, 4, 5, 64)
    assert torch.equal(routes.key_tokens[0, 0], routes.key_tokens[0, 1])
    assert not torch.equal(routes.key_tokens[0, 1], routes.key_tokens[0, 2])
    with pytest.raises(OPERATORS_REFUSAL, match="q is empty"):
        torch.ops.rdna35.pisa_blocks(q[:, :, :0], k, v)


def test_the_reference_groups_by_itself():
    qkv = scattered(1100, 32)
    anchored, grouped = (
        error(reference.pisa(*qkv, exact_blocks=3, method=method).out, dense(*qkv))
        for method in ("anchored", "grouped")
    )
    assert grouped < anchored / 2


def test_given_groups_replace_those_that_it_would_find(engine):
    qkv, other = (structured(1300, 32, batch=2, heads=4, key_heads=2, keys=1100) for _ in range(2))
    mask, layout = torch.rand(2, 1100) < 0.9, {"exact_ranges": [(0, 30)]}
    groups, options = engine.groups(*qkv, mask, **layout), layout | GROUPED
    assert torch.equal(
        engine.pisa(*qkv, mask, groups, **options), engine.pisa(*qkv, mask, **options)
    )
    blocks = engine.blocks(*qkv, mask, **options)
    assert torch.equal(engine.blocks(*other, mask, groups, **options), blocks)
    shared = engine.blocks(*other, mask[1], groups[1:], **options)
    assert torch.equal(shared, blocks[1:].expand_as(blocks))


def test_one_grouping_keeps_guidance_from_amplifying_the_error(engine):
    *qkv, grid = hard_heads.smooth()
    options = {"grid": grid, **GROUPED}
    near = [(x + 0.01 * torch.randn(x.shape)).bfloat16() for x in qkv]
    want = dense(*qkv).lerp(dense(*near), 7)

    def guided_error(groups):
        a, b = (engine.pisa(*x, None, groups, **options) for x in (qkv, near))
        return error(a.double().lerp(b.double(), 7), want)

    plain = error(engine.pisa(*qkv, **options), dense(*qkv))
    assert guided_error(engine.groups(*qkv, grid=grid)) < 1.5 * plain < guided_error(None)


@pytest.mark.parametrize("entry", [-1, 0, 999])
def test_a_window_whose_groups_would_lose_a_token_stays_in_order(engine, entry):
    qkv = structured(300, 32, heads=1)
    groups = engine.groups(*qkv)
    groups[0, :2] = entry
    queries, keys = engine.blocks(*qkv, None, groups, **GROUPED).chunk(2, 2)
    assert torch.equal(keys.flatten()[:300], torch.arange(300))
    assert torch.equal(queries, engine.blocks(*qkv, **GROUPED)[:, :, :5])
