"""Properties of the RDNA machine code and of its launches."""

from collections import Counter

import pytest

import emulator
import engines
import rdna_model
from cases import assert_close, structured
from rdna35_native import reference

# What `make test` compiles at least.
TARGETS = {"gfx1151", "gfx1201"}
MODELLED = [target for target in rdna_model.GPUS if target in engines.BUILT]
# For one head of 48x48 tokens, about 4% above the worse of clang 19 and 22. In thousands: issue
# cycles on gfx11 and on gfx12, LDS cycles, and bytes from the cache. Lower them as kernels improve.
CEILINGS = {
    "Arrangements": (16, 16, 0, 19),
    "Projection": (225, 132, 44, 1320),
    "Grouping": (146, 146, 15, 116),
    "Statistics": (565, 372, 219, 3980),
    "AnchoredMasses": (154, 94, 34, 730),
    "RiskSurvey": (92, 58, 25, 342),
    "HydRouting": (50, 50, 7, 410),
    "AnchoredRouting": (30, 30, 1, 297),
    "AnchoredTilts": (288, 162, 69, 1400),
    "Joining": (8, 8, 0, 97),
    "Attention": (2760, 1500, 683, 11100),
}


# The same for attention(), on 56x56 tokens.
PROBED_CEILINGS = {
    "Arrangements": (12, 12, 0, 26),
    "Probing": (2000, 1260, 570, 9770),
    "TailSurvey": (62, 62, 10, 815),
    "RiskSurvey": (180, 108, 41, 575),
    "Forecast": (47, 45, 17, 187),
    "Choices": (3, 3, 1, 13),
    "ProbedRouting": (8, 8, 0, 20),
    "Attention": (3970, 1620, 580, 9980),
    "FitInputs": (41, 41, 2, 626),
    "Features": (13, 8, 3, 87),
    "Solving": (88, 76, 47, 227),
    "Refinement": (630, 345, 118, 2510),
}


def width(kernel):
    return int(kernel.name.rpartition("_")[2])


@pytest.fixture(scope="module")
def kernels():
    return emulator.kernel_resources(engines.EMULATED_LIBRARY)


def test_every_target_has_every_kernel(kernels):
    counts = Counter(kernel.target for kernel in kernels)
    assert set(counts) >= TARGETS
    assert len(set(counts.values())) == 1


def test_no_kernel_uses_scratch_memory_up_to_128_channels(kernels):
    narrow = [k for k in kernels if width(k) <= 128]
    assert len(narrow) > len(kernels) / 2
    assert [k for k in narrow if k.scratch_bytes] == []


@pytest.mark.parametrize("target", engines.EMULATED)
def test_the_emulator_knows_every_instruction(target):
    assert emulator.unsupported_instructions(engines.EMULATED_LIBRARY, target) == set()


@pytest.mark.parametrize("target", MODELLED)
def test_an_exact_tile(target):
    counts = rdna_model.exact_tile(target, 128)
    gfx12 = target == "gfx1201"
    assert counts["wmma"] == counts["covered_wmma"] == 64
    assert counts["loads"] == counts["wide_loads"] == 16
    assert counts["lds_cycles"] == 4 * counts["lds"] == (320 if gfx12 else 576)  # no conflicts
    assert counts["vector"] <= (176 if gfx12 else 226)


@pytest.mark.parametrize("target", ["gfx1151", "gfx1201"])
def test_a_tile_in_8_bits(target):
    counts = rdna_model.rounded_tile(target, 128)
    gfx12 = target == "gfx1201"
    assert counts["wmma"] == counts["covered_wmma"] == 64
    assert counts["wide_loads"] == 8
    assert counts["lds_cycles"] == (160 if gfx12 else 288)
    assert counts["vector"] <= (192 if gfx12 else 228)


@pytest.mark.parametrize("target", MODELLED)
@pytest.mark.parametrize(("method", "count"), [("hyd", 4), ("anchored", 8), ("grouped", 10)])
def test_no_launch_takes_more_cycles_or_bytes_than_it_did(target, method, count):
    qkv = rdna_model.one_head((48, 48))
    launches = rdna_model.launches(target, qkv, grid=(48, 48), method=method)
    assert len(launches) == count
    assert_within(CEILINGS, target, launches)


@pytest.mark.parametrize("target", ["gfx1151", "gfx1201"])
def test_nor_does_a_launch_of_attention(target):
    qkv = rdna_model.one_head((56, 56))
    launches = rdna_model.launches(target, qkv, operator="attention", grid=(56, 56))
    assert list(launches) == list(PROBED_CEILINGS)
    assert_within(PROBED_CEILINGS, target, launches)


def assert_within(ceilings, target, launches):
    gpu = rdna_model.GPUS[target]
    for name, launch in launches.items():
        gfx11, gfx12, lds_cycles, cache_bytes = (1000 * x for x in ceilings[name])
        assert gpu.issue_cycles(launch.counts) <= (gfx12 if target == "gfx1201" else gfx11), name
        assert launch.counts["lds_cycles"] <= lds_cycles, name
        assert launch.counts["cache_bytes"] <= cache_bytes, name


def test_four_waves_share_each_simd_up_to_128_channels(kernels):
    modelled = [k for k in kernels if k.target in rdna_model.GPUS and width(k) <= 128]
    assert {k.target for k in modelled} == set(MODELLED)
    assert [k for k in modelled if rdna_model.GPUS[k.target].waves(k.vgprs, k.lds_bytes) < 4] == []


def test_launches_in_a_call():
    q, k, v = structured(300, 64)
    with engines.selected("gfx1151") as engine:
        engine.block_diagonal(q, k, v)
        assert len(engine.launches) == 1
        engine.pisa(q, k, v)
        assert len(engine.launches) == 1 + 3
        engine.pisa(*(x.mT.contiguous().mT for x in (q, k, v)))
        assert len(engine.launches) == 1 + 3 + 4
        assert {launch.stream for launch in engine.launches} == {0x5712}


def test_a_long_launch_is_cut_into_parts():
    qkv = structured(2600 * 64, 64, heads=2, key_heads=1)
    with engines.selected("gfx1151") as engine:
        out = engine.block_diagonal(*qkv)
        parts = [launch.grid[0] for launch in engine.launches]
    assert len(parts) > 1
    assert sum(parts) == 2 * 2600
    assert_close(out, reference.block_diagonal(*qkv))


def test_an_unsupported_target_is_named_before_anything_is_launched():
    with engines.selected("gfx1030") as engine:
        with pytest.raises(RuntimeError, match=r"runs on \[.*gfx1151, .*but the GPU is gfx1030"):
            engine.pisa(*structured(100, 64))
        assert engine.launches == []
