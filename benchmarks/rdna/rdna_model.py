"""A cost model of RDNA GPUs, fed with what the emulator counts.

docs/internals/rdna-model.md explains it.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

import emulator
import engines
from emulator import Launch
from rdna35_native.measure.inputs import QKV, gaussian, picture_like
from rdna35_native.policy.rules import LONG
from rdna35_native.reference import BLOCK

SIMDS = 4  # in a workgroup processor
WAVES = 4  # in one of our workgroups
LANES, LINE_BYTES, LDS_BYTES, MAX_WAVES = 32, 64, 128 << 10, 16
LDS_PASS_BYTES = 128  # what the emulator's lds_cycles count
LAUNCH_MS = 0.005


@dataclass(frozen=True)
class Gpu:
    card: str
    simds: int
    gigahertz: float
    vgprs: int
    """Of a SIMD, for each lane."""
    l2_megabytes: int
    cache_gb_per_s: int
    """Of the last-level cache, which serves what L2 misses."""
    memory_gb_per_s: int

    def waves(self, vgprs: int, lds_bytes: int, group_waves: int = WAVES) -> float:
        """Resident on each SIMD."""
        granule = self.vgprs // 64
        by_registers = min(MAX_WAVES, self.vgprs // (math.ceil(vgprs / granule) * granule))
        groups = min(by_registers * SIMDS // group_waves, LDS_BYTES // max(lds_bytes, 1))
        return groups * group_waves / SIMDS

    @staticmethod
    def issue_cycles(counts: Counter[str]) -> float:
        """With every vector instruction at one cycle."""
        return counts["wmma_cycles"] + counts["vector"]


GPUS = {
    "gfx1151": Gpu("Radeon 8060S", 80, 2.55, 1536, 2, 1000, 212),
    "gfx1150": Gpu("Radeon 890M", 32, 2.55, 1024, 2, 120, 120),
    "gfx1100": Gpu("RX 7900 XTX", 192, 2.5, 1536, 6, 1920, 960),
    "gfx1201": Gpu("RX 9070 XT", 128, 2.97, 1536, 8, 1280, 640),
}


@dataclass(frozen=True)
class Rates:
    """What no data sheet gives."""

    lds_bytes: float
    """A cycle, for a workgroup processor."""
    line_requests: float
    """A cycle, for a workgroup processor."""
    overlap: float
    """Limits combine as a norm of this order: at 1 they add up, at infinity the longest counts."""
    transcendental_cycles: float = 4.25


@dataclass(frozen=True)
class Work:
    """One head's part of a launch."""

    name: str
    groups: float
    group_waves: int
    vgprs: int
    lds_bytes: int
    counts: Counter[str]

    @classmethod
    def of(cls, launch: Launch) -> "Work":
        if launch.fault:
            raise RuntimeError(launch.fault)
        shape = math.prod(launch.grid), math.ceil(math.prod(launch.block) / LANES)
        return cls(launch.kernel, *shape, launch.vgprs, launch.lds_bytes, launch.counts)

    def waves(self, gpu: Gpu) -> float:
        return gpu.waves(self.vgprs, self.lds_bytes, self.group_waves)

    def resident_groups(self, gpu: Gpu) -> float:
        return gpu.simds * self.waves(gpu) / self.group_waves


def limits_ms(gpu: Gpu, rates: Rates, work: Work, heads: int) -> dict[str, float]:
    """The time that each limit alone would allow, for that many heads like the emulated one."""
    counts, processors = work.counts, gpu.simds / SIMDS
    slow = (rates.transcendental_cycles - 1) * counts["transcendentals"]
    requests = counts["line_requests"] + counts["spilled_bytes"] / LINE_BYTES
    cycles = {
        "issue": (gpu.issue_cycles(counts) + slow) / gpu.simds,
        "LDS": counts["lds_cycles"] * LDS_PASS_BYTES / rates.lds_bytes / processors,
        "requests": requests / rates.line_requests / processors,
        "latency": max(
            counts["solo_cycles"] / work.resident_groups(gpu), counts["longest_solo_cycles"] / heads
        ),
    }
    l2_misses = max(0, 1 - gpu.l2_megabytes * 2**20 / max(counts["memory_bytes"], 1))
    fetched_again = (counts["cache_bytes"] - counts["memory_bytes"]) * l2_misses
    nanoseconds = {name: each / gpu.gigahertz for name, each in cycles.items()}
    nanoseconds["memory"] = (
        counts["memory_bytes"] / gpu.memory_gb_per_s + fetched_again / gpu.cache_gb_per_s
    )
    return {name: heads * each / 1e6 for name, each in nanoseconds.items()}


def launch_ms(gpu: Gpu, rates: Rates, work: Work, heads: int) -> float:
    limits = limits_ms(gpu, rates, work, heads).values()
    busy: float = sum(each**rates.overlap for each in limits) ** (1 / rates.overlap)
    # Once no workgroup waits for a place, the GPU drains for half a workgroup's time.
    queued = heads * work.groups > work.resident_groups(gpu)
    draining = queued * work.counts["solo_cycles"] / work.groups / 2 / gpu.gigahertz / 1e6
    return busy + draining + LAUNCH_MS


def call_ms(gpu: Gpu, rates: Rates, call: Iterable[Work], heads: int) -> float:
    return sum(launch_ms(gpu, rates, work, heads) for work in call)


def counted(target: str, call: Callable[[], object]) -> list[Work]:
    with emulator.counting_traffic(), emulator.device(target) as made:
        call()
    return [Work.of(launch) for launch in made]


def extended(few: Sequence[Work], more: Sequence[Work], steps: float) -> list[Work]:
    """A call whose counts lie on the line through two others: 0 steps is `few`, and 1 is `more`."""

    def along(a: float, b: float) -> int:
        return round(a + steps * (b - a))

    return [
        replace(
            a,
            groups=along(a.groups, b.groups),
            counts=Counter({name: along(a.counts[name], b.counts[name]) for name in b.counts}),
        )
        for a, b in zip(few, more, strict=True)
    ]


def dense_call(
    target: str, attend: Callable[..., object], qkv: QKV, least: int = 256
) -> list[Work]:
    """Dense attention treats all queries alike, so a few of them are enough to emulate."""
    q, k, v = qkv
    step = 256
    few, more = (counted(target, partial(attend, q[:, :, :n], k, v)) for n in (least, least + step))
    return extended(few, more, (q.shape[2] - least) / step)


def kernel_name(symbol: str) -> str:
    return symbol.split("_")[1]


def launches(target: str, qkv: QKV, operator: str = "pisa", **options: Any) -> dict[str, Launch]:
    with emulator.counting_traffic(), engines.selected(target) as engine:
        getattr(engine, operator)(*qkv, **options)
        return {kernel_name(launch.kernel): launch for launch in engine.launches}


def one_head(grid: Sequence[int], dim: int = 128) -> QKV:
    return picture_like(1, 1, grid, dim, torch.device("cpu"))


def _for_each_tile(few: Launch, many: Launch, tiles: int) -> Counter[str]:
    added = {name: many.counts[name] - few.counts[name] for name in many.counts}
    return Counter({name: count / (tiles * WAVES) for name, count in added.items()})


def exact_tile(target: str, dim: int) -> Counter[str]:
    """What one more exact block adds for one wave."""
    q, k, v = one_head((24, 64), dim)
    few, many = (launches(target, (q[:, :, :64], k, v), exact_blocks=n) for n in (3, 23))
    return _for_each_tile(few["Attention"], many["Attention"], 20)


def rounded_tile(target: str, dim: int) -> Counter[str]:
    """The same in 8 bits."""
    q, k, v = gaussian((1, 1, LONG + 4 * BLOCK, dim), torch.bfloat16, torch.device("cpu"))
    few, many = (
        launches(target, (q[:, :, :LONG], k[:, :, :n], v[:, :, :n]), "attention")
        for n in (LONG, LONG + 4 * BLOCK)
    )
    return _for_each_tile(few["Attention"], many["Attention"], 4 * LONG // BLOCK)
