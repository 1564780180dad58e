"""The emulator's own tests: it computes what RDNA code means, and each of its checks fires."""

import ctypes
import functools
import itertools
import mmap
from collections import Counter
from ctypes import c_void_p

import numpy as np
import pytest
import torch

import emulator
import rival
from emulator import mapped, pointer, runtime

HIP_ERROR_NO_BINARY_FOR_GPU = 209
PROBES = runtime.build_folder() / "libemulator_probes.so"

every_target = pytest.mark.parametrize("target", emulator.TARGETS)


@functools.cache
def probes() -> ctypes.CDLL:
    runtime.library()
    return ctypes.CDLL(str(PROBES))


def error_text(status: int) -> str | None:
    return runtime.library().hipGetErrorString(status).decode() if status else None


# Calibration on somebody else's kernels, which are known to work on the hardware.


@every_target
@pytest.mark.parametrize(("kernel", "tokens"), [("sol", 200), ("sol", 1024), ("int8", 200)])
def test_published_attention_matches_dense_attention(target: str, kernel: str, tokens: int) -> None:
    generator = torch.Generator().manual_seed(0)
    q, k, v = torch.randn(3, 1, 1, tokens, 128, generator=generator).bfloat16()
    with emulator.device(target) as launches:
        if kernel == "sol":  # a sink is exact for every query
            out = rival.sol_attention(q, k, v, sink_blocks=[0, -(-tokens // 64)])
        else:
            out = rival.int8_attention(q, k, v)
    assert [launch.fault for launch in launches if launch.fault] == []
    assert sum(launch.counts["wmma"] for launch in launches) > 0

    dense = torch.softmax(q.double() @ k.double().mT * 128**-0.5, -1) @ v.double()
    # These kernels quantise q, k, v and the weights to 8 bits, which costs over 1%.
    assert (out - dense).norm() / dense.norm() < 0.02


# Instructions.


def arithmetic_inputs() -> torch.Tensor:
    """Triples of 64-bit words: edge cases, random bits, small integers and ordinary floats."""
    edges = [0, 1, 100, 0x7FFF, 0x8000, 0x3F800000, 0x7C000000, 0x7F800000, 0x7FC00000]
    edges += [0x7FFFFFFF, 0x80000000, 0xFF800000, 0xFFFFFFFF, 2**63 - 1, -(2**63), -200, -1]
    random = np.random.default_rng(0)
    shape = (200, 3)
    groups = [
        np.array([(a, b, random.choice(edges)) for a, b in itertools.product(edges, edges)]),
        random.integers(-(2**63), 2**63, shape),
        random.integers(-(2**63), 2**63, shape) >> random.integers(0, 64, shape),
        random.normal(0, 30, (200, 6)).astype(np.float32).view(np.int64),
        random.normal(0, 2, (200, 12)).astype(np.float16).view(np.int64),
    ]
    return torch.from_numpy(np.concatenate(groups))


@every_target
@pytest.mark.parametrize("unit", ["valu", "salu"])
def test_arithmetic_matches_the_host_bit_for_bit(target: str, unit: str) -> None:
    inputs = arithmetic_inputs()
    expected, actual = torch.zeros(2, len(inputs), 512, dtype=torch.int64)
    probes().arithmetic_on_host(pointer(inputs), pointer(expected), len(inputs))
    launch = getattr(probes(), f"arithmetic_on_{unit}")
    with emulator.device(target), mapped(read=[inputs], write=[actual]):
        assert error_text(launch(pointer(inputs), pointer(actual), len(inputs))) is None
    assert expected.any()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@every_target
def test_lane_exchanges(target: str) -> None:
    lane = torch.arange(32)
    row, position = lane & 16, lane & 15
    x = 100 + lane
    expected = {
        "permlanex16": x[lane ^ 16],
        "permlane16": x[lane ^ 15],
        "bpermute": x[lane * 7 % 32],
        "swizzle by masks": x[lane ^ 16],
        "swizzle in quads": x[lane ^ 3],
        "quad_perm": x[lane ^ 1],
        "row_shl": torch.where(position < 15, x + 1, 0),
        "row_shr": torch.where(position >= 2, x - 2, -1),
        "row_ror": x[row | (position - 3) % 16],
        "row_share": torch.where(lane < 8, x[5], -1),
        "row_xmask": x[lane ^ 4] + x,
        "dpp8": x[lane ^ 7],
        "readlane": x[21].expand(32),
        "ballot": torch.full((32,), 0x49249249),
        "mbcnt": (lane + 1) // 2,
        "readfirstlane": torch.where(lane >= 5, x[5], 0),
    }
    out = torch.zeros(len(expected), 32, dtype=torch.int32)
    with emulator.device(target), mapped(write=[out]):
        assert error_text(probes().launch_exchange(pointer(out))) is None
    actual = dict(zip(expected, out.tolist(), strict=True))
    assert actual == {name: lanes.tolist() for name, lanes in expected.items()}


@every_target
def test_wmma_multiplies_matrices(target: str) -> None:
    generator = torch.Generator().manual_seed(0)
    a, b, c = torch.randint(-99, 100, (3, 16, 16), generator=generator).float()
    inputs, d = (a.bfloat16(), b.bfloat16(), c), torch.zeros(16, 16)
    with (
        emulator.counting_traffic(),
        emulator.device(target) as launches,
        mapped(read=inputs, write=[d]),
    ):
        assert error_text(probes().launch_multiply(*map(pointer, inputs), pointer(d))) is None
    assert torch.equal(d, a @ b.T + c)
    assert launches[0].counts["wmma"] == 1
    assert launches[0].counts["wmma_cycles"] == (16 if target == "gfx1201" else 32)


@every_target
def test_bytes_are_packed_and_summed(target: str) -> None:
    floats = torch.tensor([0.5, 1.5, 254.4, 300.0, -7.0, torch.nan, 2.5, 99.6])
    words = [bytearray(0x11223344.to_bytes(4, "little")) for _ in floats]
    for lane, byte in enumerate([0, 2, 254, 255, 0, 0, 2, 100]):
        words[lane][lane % 4] = byte
    out = torch.zeros(3, len(floats), dtype=torch.uint32)
    with emulator.device(target), mapped(read=[floats], write=[out]):
        status = probes().launch_pack_bytes(pointer(floats), pointer(out), len(floats))
    assert error_text(status) is None
    assert out[0].tolist() == [int.from_bytes(word, "little") for word in words]
    assert out[1].tolist() == [1000 + sum(abs(byte - 0x20) for byte in word) for word in words]
    low, high = out[2].view(torch.int16).view(-1, 2).T.tolist()
    assert low == [0, 1, 254, 300, -7, 0, 2, 100]
    assert high == [-16384, -32767, -32767, -32767, 32767, 0, -32767, -32767]


# Checks.

FAULTS = {
    "unknown_instruction": "unknown instruction at `v_cubeid_f32",
    "unknown_operand": "unknown operand or modifier src_shared_limit",
    "unknown_modifier": "unknown operand or modifier clamp",
    "read_past_end": "global read out of bounds",
    "write_before_start": "global write out of bounds",
    "scalar_read_past_end": "global read out of bounds",
    "write_to_read_only": "write to read-only memory",
    "lds_past_end": "LDS access out of bounds",
    "scratch_past_end": "scratch access out of bounds",
    "unawaited_global_load": "register used before its load was waited for at `v_mov_b32",
    "unawaited_scalar_load": "register used before its load was waited for at `s_mov_b32",
    "unawaited_lds_load": "register used before its load was waited for",
    "lds_load_before_another": "register used before its load was waited for at `v_mov_b32",
    "unawaited_lds_store": "barrier before an LDS store was waited for",
    "race_with_reader<0>": "LDS race between waves",
    "race_with_reader<1>": "LDS race between waves",
    "race_between_writers": "LDS race between waves",
    "race_with_atomics": "LDS race between waves",
    "unequal_half_waves": "WMMA operand differs between half-waves",
    "wmma_with_inactive_lanes": "WMMA with inactive lanes",
    "runaway": "runaway wave",
    "long_branch": "trap",
}
POISONED = ["unwritten_vgpr", "unwritten_sgpr", "unwritten_lds", "unwritten_scratch"]
COPIED = list(range(64))


def launch_check(
    name: str, source: torch.Tensor, out: torch.Tensor, broken: bool = False, stream: int = 0
) -> int:
    arguments = (name.encode(), pointer(source), pointer(out), broken, c_void_p(stream))
    return int(probes().launch_check(*arguments))


def check_buffers() -> tuple[torch.Tensor, torch.Tensor]:
    """An input and an output, with unmapped memory on both sides of each."""
    memory = torch.zeros(5, 64, dtype=torch.int32)
    memory[1] = torch.tensor(COPIED)
    return memory[1], memory[3]


def run_check(target: str, name: str, broken: bool) -> tuple[str | None, list[int]]:
    source, out = check_buffers()
    with emulator.device(target), mapped(read=[source], write=[out]):
        return error_text(launch_check(name, source, out, broken)), out.tolist()


@every_target
@pytest.mark.parametrize("name", [*FAULTS, *POISONED])
def test_correct_kernel_passes(target: str, name: str) -> None:
    assert run_check(target, name, broken=False) == (None, COPIED)


@every_target
@pytest.mark.parametrize("name", FAULTS)
def test_broken_kernel_faults(target: str, name: str) -> None:
    fault, _ = run_check(target, name, broken=True)
    if (name, target) == ("unequal_half_waves", "gfx1201"):
        assert fault is None  # gfx12's half-waves hold different parts of an operand.
    else:
        assert fault is not None
        assert fault.startswith(FAULTS[name])
        assert name.partition("<")[0] in fault


@every_target
@pytest.mark.parametrize("name", POISONED)
def test_unwritten_storage_is_poisoned(target: str, name: str) -> None:
    assert run_check(target, name, broken=True) == (None, [-1] * 64)


def test_ranges_may_overlap_and_touch() -> None:
    source, out = check_buffers()
    with emulator.device("gfx1151"):
        with mapped(read=[source, source[8:16], out], write=[out[:40], out[40:], out[4:8]]):
            assert error_text(launch_check("read_past_end", source, out)) is None
        with mapped(read=[source, out], write=[out[:40], out[41:]]):
            fault = error_text(launch_check("read_past_end", source, out))
    assert out.tolist() == COPIED
    assert fault is not None
    assert fault.startswith("write to read-only memory")


def test_a_range_may_exceed_32_bits() -> None:
    no_reserve = 0x4000  # MAP_NORESERVE
    pages = mmap.mmap(-1, 2**33 + 4096, flags=mmap.MAP_PRIVATE | no_reserve)
    memory = torch.frombuffer(pages, dtype=torch.int32)
    source, out = memory[:64], memory[-64:]
    source.copy_(torch.tensor(COPIED))
    with emulator.device("gfx1151"), mapped(write=[memory]):
        assert error_text(launch_check("read_past_end", source, out)) is None
    assert out.tolist() == COPIED


# The interface.


def test_launches_are_recorded() -> None:
    source, out = check_buffers()
    with emulator.device("gfx1151") as launches, mapped(read=[source], write=[out]):
        launch_check("lds_past_end", source, out, stream=0x1234)
    (launch,) = launches
    assert "lds_past_end" in launch.kernel
    assert (launch.grid, launch.block, launch.stream) == ((1, 1, 1), (64, 1, 1), 0x1234)
    # Each of two waves loads and stores once in each kind of memory.
    assert (launch.counts["memory"], launch.counts["lds"], launch.counts["wmma"]) == (4, 4, 0)
    assert min(launch.counts[kind] for kind in ("vector", "scalar", "wait")) > 0


@pytest.mark.parametrize(("conflicts", "cycles"), [(False, 4), (True, 4 * 32)])
def test_traffic_is_counted(conflicts: bool, cycles: int) -> None:
    with emulator.counting_traffic(), emulator.device("gfx1151") as launches:
        assert run_check("gfx1151", "bank_conflicts", conflicts) == (None, COPIED)
    counts = launches[0].counts
    assert (counts["lds_cycles"], counts["loads"], counts["wide_loads"]) == (cycles, 2, 0)
    assert counts["cache_bytes"] == counts["memory_bytes"] == 2 * 64 * 4
    assert (counts["line_requests"], counts["spilled_bytes"]) == (2 * 4, 0)


@every_target
def test_only_dependent_loads_add_up_their_latencies(target: str) -> None:
    def counts(chained: bool, groups: int) -> Counter[str]:
        links, out = torch.arange(16, 16 + 1024, dtype=torch.int32), torch.zeros(32)
        with emulator.counting_traffic(), emulator.device(target) as launches:
            with mapped(read=[links], write=[out]):
                probes().launch_follow(pointer(links), pointer(out), chained, groups)
            assert launches[0].fault is None
        return launches[0].counts

    apart, chained, three = counts(False, 1), counts(True, 1), counts(True, 3)
    latency = 350
    assert latency < apart["solo_cycles"] < 2 * latency
    assert 8 * latency < chained["solo_cycles"] < 9 * latency + 200
    assert three["solo_cycles"] == 3 * three["longest_solo_cycles"] == 3 * chained["solo_cycles"]
    assert chained["transcendentals"] == 1


def test_a_device_without_code_refuses_the_launch() -> None:
    with emulator.device("gfx1030") as launches:
        assert launch_check("read_past_end", *check_buffers()) == HIP_ERROR_NO_BINARY_FOR_GPU
    assert launches == []


def test_kernel_resources() -> None:
    kernels = emulator.kernel_resources(PROBES)

    def by_target(name: str, resource: str) -> dict[str, int]:
        return {k.target: getattr(k, resource) for k in kernels if name in k.name}

    assert by_target("lds_past_end", "lds_bytes") == dict.fromkeys(emulator.TARGETS, 256)
    assert by_target("lds_past_end", "scratch_bytes") == dict.fromkeys(emulator.TARGETS, 0)
    assert by_target("unwritten_vgpr", "vgprs") == dict.fromkeys(emulator.TARGETS, 101)
    assert min(by_target("scratch_past_end", "scratch_bytes").values()) >= 256


@every_target
def test_unsupported_instructions_are_found_without_running(target: str) -> None:
    errors = emulator.unsupported_instructions(PROBES, target)
    mnemonics = {error.split(": ")[1].split()[0] for error in errors}
    assert mnemonics == {"v_cubeid_f32", "v_mov_b32_e32", "v_mad_u32_u24"}
