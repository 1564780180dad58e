"""Emulates and models every call in docs/internals/rdna-model.md, and rewrites its tables."""

import contextlib
import functools
import importlib.metadata
import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import torch

import calibration
import emulator
import engines
import held
import rdna35_native
import rdna_model
import rival
from rdna35_native.measure.inputs import QKV
from rdna35_native.ops import DEFAULT_TOLERANCE, METHODS
from rdna35_native.policy.rules import LONG
from rdna_model import GPUS, Work
from tables import Row, print_table

PAGE = Path(__file__).parents[2] / "docs/internals/rdna-model.md"
CPU = torch.device("cpu")
EXACT_SHARE = 0.13
MAIN_TARGETS = "gfx1151", "gfx1201"


@dataclass(frozen=True)
class Shape(held.Shape):
    @property
    def head(self) -> held.Shape:
        return replace(self, batch=1, heads=1)

    @functools.cached_property
    def qkv(self) -> QKV:
        """Of one head."""
        return self.head.picture(CPU)

    def share(self, tolerance: float) -> float:
        report = rdna35_native.attention_report(*self.qkv, **self.layout, tolerance=tolerance)
        return report.exact_share.item()

    def tolerance_for(self, share: float) -> float:
        low, high = DEFAULT_TOLERANCE / 2, 1.0
        for _ in range(10):
            middle = (low + high) / 2
            low, high = (middle, high) if self.share(middle) > share else (low, middle)
        return low

    def ms(self, target: str, call: list[Work]) -> float:
        rates = calibration.fitted_rates()
        return rdna_model.call_ms(GPUS[target], rates, call, self.batch * self.heads)

    def tflops(self, target: str, call: list[Work]) -> str:
        flop = 4 * self.batch * self.heads * self.tokens**2 * self.dim
        return f"{flop / self.ms(target, call) / 1e9:.0f}"


ANIMA, H3 = (Shape(**vars(shape)) for shape in (held.ANIMA, held.H3))
CLIP = Shape("Clip", 1, 18, (12, 32, 48))


def for_each_generation(emulate: Callable[..., list[Work]]) -> Callable[..., list[Work]]:
    """The targets of one generation run nearly the same code, so one of them is emulated."""
    once = functools.cache(emulate)
    return lambda target, *more: once("gfx1201" if "gfx12" in target else "gfx1151", *more)


def ours(target: str, qkv: QKV, operator: str, **options: object) -> list[Work]:
    call = functools.partial(getattr(engines.emulated_ops(), operator), *qkv, **options)
    return rdna_model.counted(target, call)


@for_each_generation
def sparse(target: str, shape: Shape, tolerance: float = DEFAULT_TOLERANCE) -> list[Work]:
    layout = shape.layout | {"exact_ranges": [0, shape.prompt]}
    return ours(target, shape.qkv, "attention", tolerance=tolerance, **layout)


@for_each_generation
def needing_every_block(target: str, shape: Shape) -> list[Work]:
    attend = engines.emulated_ops().attention
    return rdna_model.dense_call(target, attend, shape.head.noise(CPU), LONG)


@for_each_generation
def dense(target: str, shape: Shape) -> list[Work]:
    attend = functools.partial(engines.emulated_ops().attention, tolerance=0)
    return rdna_model.dense_call(target, attend, shape.qkv)


@for_each_generation
def pisa(target: str, shape: Shape, method: str) -> list[Work]:
    return ours(target, shape.qkv, "pisa", grid=shape.grid, method=method)


@for_each_generation
def int8_dense(target: str, shape: Shape) -> list[Work]:
    return rdna_model.dense_call(target, rival.int8_attention, shape.qkv)


@for_each_generation
def sol_at_threshold(target: str, shape: Shape, tau: float) -> list[Work]:
    return rdna_model.counted(target, lambda: rival.sol_attention(*shape.qkv, tau=tau))


def sol(target: str, shape: Shape, share: float) -> list[Work]:
    """Its counts are linear in its exact share, which its last launch's WMMAs give away."""
    few, more = (sol_at_threshold(target, shape, tau) for tau in (2.0, 1.0))
    all_wmmas = 4 * shape.tokens**2 * shape.dim / (2 * 16**3)
    low, high = (call[-1].counts["wmma"] / all_wmmas for call in (few, more))
    return rdna_model.extended(few, more, (share - low) / (high - low))


def card_rows() -> Iterator[Row]:
    for target, gpu in GPUS.items():
        yield {
            "Target": target,
            "Card": gpu.card,
            "SIMDs": f"{gpu.simds}",
            "GHz": f"{gpu.gigahertz}",
            "Registers": f"{gpu.vgprs}",
            "L2, MB": f"{gpu.l2_megabytes}",
            "Last cache, GB/s": f"{gpu.cache_gb_per_s}",
            "Memory, GB/s": f"{gpu.memory_gb_per_s}",
        }


def rate_rows() -> Iterator[Row]:
    rates = calibration.fitted_rates()
    yield {
        "LDS bytes a cycle": f"{rates.lds_bytes}",
        "Requests a cycle": f"{rates.line_requests}",
        "p": f"{rates.overlap}",
    }


def miss_rows() -> Iterator[Row]:
    rates = calibration.fitted_rates()
    for kernel, group in itertools.groupby(calibration.timings(), lambda timing: timing.kernel):
        timings = list(group)
        kinds: dict[str, list[float]] = {"Fitted": [], "Predicted": [], "Predicted, under 1 ms": []}
        for timing in timings:
            short = ", under 1 ms" * (timing.published_ms < 1)
            kinds["Fitted" if timing.fitted else f"Predicted{short}"].append(timing.miss(rates))
        yield {
            "Kernel": kernel,
            "Target": timings[0].target,
            "Timings": f"{len(timings)}",
            "Spills": "yes" if any(t.call[-1].counts["spilled_bytes"] for t in timings) else "",
            **{kind: span(misses) for kind, misses in kinds.items()},
        }


def span(misses: list[float]) -> str:
    ends = (min(misses), max(misses)) if misses else ()
    return " to ".join(dict.fromkeys(f"{round(100 * miss):+}%" for miss in ends))


def dispute_rows() -> Iterator[Row]:
    rates = calibration.fitted_rates()
    boosted = GPUS | {"gfx1151": replace(GPUS["gfx1151"], gigahertz=2.9)}
    for name, (changed, gpus) in {
        "The model": (rates, GPUS),
        "LDS at 82 bytes a cycle": (replace(rates, lds_bytes=82), GPUS),
        "LDS at 256 bytes a cycle": (replace(rates, lds_bytes=256), GPUS),
        "gfx1151 at 2.9 GHz": (rates, boosted),
        "An exponential in 1 cycle": (replace(rates, transcendental_cycles=1), GPUS),
    }.items():
        long = [timing for timing in calibration.timings() if timing.published_ms >= 1]
        yield {"With": name} | {
            kernel: span([t.miss(changed, gpus) for t in long if t.kernel == kernel])
            for kernel in ("FeatherOps", "comfy-kitchen 0.2.33", "gcnasm v7")
        }


def call_rows() -> Iterator[Row]:
    for shape, target in itertools.product((H3, ANIMA), GPUS):
        calls = dense, sparse, needing_every_block
        baseline, fast, slow = (shape.ms(target, call(target, shape)) for call in calls)
        yield {
            "Call": shape.name,
            "Target": target,
            "Exact": f"{shape.share(DEFAULT_TOLERANCE):.0%}",
            "Dense": f"{baseline:.1f}",
            "`attention`": f"{fast:.1f}",
            "Speed-up": f"{baseline / fast:.1f}x",
            "Needing every block": f"{slow:.1f}",
            "Cost over dense": f"{slow / baseline:.2f}x",
        }


def pisa_rows() -> Iterator[Row]:
    for target in GPUS:
        times = {f"`{m}`": f"{ANIMA.ms(target, pisa(target, ANIMA, m)):.1f}" for m in METHODS}
        yield {"Target": target, **times}


def limits(target: str, work: Work, shape: Shape) -> dict[str, float]:
    return rdna_model.limits_ms(
        GPUS[target], calibration.fitted_rates(), work, shape.batch * shape.heads
    )


def launch_rows() -> Iterator[Row]:
    for index, launch in enumerate(sparse("gfx1151", ANIMA)):
        row = {
            "Launch": rdna_model.kernel_name(launch.name),
            "Workgroups a head": f"{launch.groups}",
        }
        for target in GPUS:
            work = sparse(target, ANIMA)[index]
            each = limits(target, work, ANIMA)
            row[target] = f"{ANIMA.ms(target, [work]):.2f} {max(each, key=each.__getitem__)}"
        yield row


def rival_rows() -> Iterator[Row]:
    version = importlib.metadata.version("comfy-kitchen")
    tolerance = CLIP.tolerance_for(EXACT_SHARE)
    calls: dict[str, Callable[[str, Shape], list[Work]]] = {
        f"`attention`, {CLIP.share(tolerance):.0%} exact": lambda *call: sparse(*call, tolerance),
        "`attention`, needing every block": needing_every_block,
        f"comfy-kitchen {version}, int8 dense": int8_dense,
    }
    for share in (EXACT_SHARE, 0.25, 0.5):
        calls[f"Its `sol_attn`, {share:.0%} exact"] = functools.partial(sol, share=share)
    for name, call in calls.items():
        row = {"Call": name}
        for target in MAIN_TARGETS:
            ms = CLIP.ms(target, call(target, CLIP))
            row[f"{target}, ms"] = f"{ms:.1f}"
            row[f"{target}, over `attention`"] = (
                f"{ms / CLIP.ms(target, sparse(target, CLIP, tolerance)):.2f}x"
            )
        yield row


def dense_rows() -> Iterator[Row]:
    for shape, target in itertools.product((H3, CLIP), MAIN_TARGETS):
        our, their = needing_every_block(target, shape), int8_dense(target, shape)
        yield {
            "Shape": shape.name,
            "Target": target,
            "Ours in 16 bits": shape.tflops(target, dense(target, shape)),
            "Ours in 8 bits": shape.tflops(target, our),
            "Theirs": shape.tflops(target, their),
            "Our speed over theirs": f"{shape.ms(target, their) / shape.ms(target, our):.2f}x",
        }


def binding_rows() -> Iterator[Row]:
    for (bits, call), target in itertools.product(
        {16: dense, 8: needing_every_block}.items(), GPUS
    ):
        work = max(call(target, H3), key=lambda launch: launch.counts["wmma"])
        ms = H3.ms(target, [work])
        row = {
            "Bits": f"{bits}",
            "Target": target,
            "Waves a SIMD": f"{work.waves(GPUS[target]):.0f}",
        }
        for name, limit in limits(target, work, H3).items():
            row[name[0].upper() + name[1:]] = f"{limit / ms:.0%}"
        yield row


def tile_rows() -> Iterator[Row]:
    columns = {
        "WMMA": "wmma",
        "Vector": "vector",
        "Exponentials": "transcendentals",
        "LDS passes": "lds_cycles",
        "Loads": "loads",
        "WMMA beside a load": "covered_wmma",
    }
    tiles = [(16, dim) for dim in (64, 128, 160, 256)] + [(8, 64), (8, 128)]
    built = {kernel.name for kernel in emulator.kernel_resources(engines.EMULATED_LIBRARY)}
    for target, (bits, dim) in itertools.product(MAIN_TARGETS, tiles):
        if f"rdna35_Attention_bf16_{dim}" in built:
            counts = (rdna_model.exact_tile if bits == 16 else rdna_model.rounded_tile)(target, dim)
            cells = {title: f"{counts[name]:.0f}" for title, name in columns.items()}
            yield {"Target": target, "Bits": f"{bits}", "D": f"{dim}", **cells}


TABLES = {
    "calls": call_rows,
    "pisa": pisa_rows,
    "launches": launch_rows,
    "rivals": rival_rows,
    "dense": dense_rows,
    "binding": binding_rows,
    "tile": tile_rows,
    "cards": card_rows,
    "rates": rate_rows,
    "misses": miss_rows,
    "disputes": dispute_rows,
}


def rewritten(marker_and_table: re.Match[str]) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as table:
        print_table(TABLES[marker_and_table["name"]]())
    print(table.getvalue(), end="", flush=True)
    return marker_and_table["marker"] + table.getvalue()


if __name__ == "__main__":
    pattern = r"(?P<marker><!-- table: (?P<name>\w+) -->\n)(\n(\|.*\n)+)?"
    PAGE.write_text(re.sub(pattern, rewritten, PAGE.read_text()))
