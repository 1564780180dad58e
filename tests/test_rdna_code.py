"""Properties of the RDNA machine code and of its launches."""

import re
from collections import Counter

import pytest

import emulator
import engines
from cases import structured
from rdna_counts import exact_tile

TARGETS = {f"gfx{n}" for n in (1100, 1101, 1102, 1103, 1150, 1151, 1152, 1153, 1200, 1201)}


@pytest.fixture(scope="module")
def kernels():
    return emulator.kernel_resources(engines.EMULATED_LIBRARY)


def test_every_target_has_every_kernel(kernels):
    counts = Counter(kernel.target for kernel in kernels)
    assert set(counts) == TARGETS
    assert len(set(counts.values())) == 1


def test_no_kernel_uses_scratch_memory_up_to_128_channels(kernels):
    narrow = [k for k in kernels if int(re.search(r"DTypeE\dELi(\d+)E", k.name)[1]) <= 128]
    assert len(narrow) > len(kernels) / 2
    assert [k for k in narrow if k.scratch_bytes] == []


@pytest.mark.parametrize("target", engines.EMULATED)
def test_the_emulator_knows_every_instruction(target):
    assert emulator.unsupported_instructions(engines.EMULATED_LIBRARY, target) == set()


@pytest.mark.parametrize("target", engines.EMULATED)
def test_an_exact_tile_takes_at_most_400_vector_instructions(target):
    counts = exact_tile(target, 128)
    assert counts["wmma"] == 64
    assert counts["vector"] <= 400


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


def test_an_unsupported_target_is_named_before_anything_is_launched():
    with engines.selected("gfx1030") as engine:
        with pytest.raises(RuntimeError, match=r"runs on \[gfx1100, .*but the GPU is gfx1030"):
            engine.pisa(*structured(100, 64))
        assert engine.launches == []
