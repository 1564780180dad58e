"""Times each operator through each interface, beside its peers and the hardware's floor."""

import argparse
import gc
import itertools
import math
import pkgutil
from collections.abc import Iterable, Iterator
from functools import partial

import torch
import torch.nn.functional as F

import calls
import held
import peers
import rdna35_native as rdna35
import shim
from calls import Case
from rdna35_native.measure.inputs import picture_like
from rdna35_native.measure.timing import Call, time_calls
from rdna35_native.ops import DEFAULT_BUDGET, METHODS, flat_ranges
from rdna35_native.policy.rules import DEFAULT_QUALITY, Adaptive
from tables import Row, print_heading, print_table

CPP_CALLS = 16  # in one call of cpp_api.cpp's operators
DIAGONAL, DENSE = "block_diagonal", "SDPA"
INTERFACES = "C++", "torch", "ComfyUI"
SHORT_TOKENS = 3072, 4096, 6144, 8192, 16384


class Benchmark:
    def __init__(self, device: torch.device, others: dict[str, peers.Peer], cpp: bool) -> None:
        self.device, self.peers, self.cpp = device, others, cpp
        side = 8192 if device.type == "cuda" else 2048
        matrix = torch.randn(side, side, device=device, dtype=torch.bfloat16)
        source = matrix.repeat(4, 1)
        copy, product = self.medians(
            partial(torch.empty_like(source).copy_, source), partial(torch.mm, matrix, matrix)
        )
        self.bytes_per_ms, self.flop_per_ms = 2 * source.nbytes / copy, 2 * side**3 / product

    def medians(self, *timed: Call) -> list[float]:
        return [timing.median_ms for timing in time_calls(timed, self.device, 0.05)]

    def floor_ms(self, case: Case, exact_pairs: float) -> float:
        """For moving q, k, v and the result once, or for multiplying the exact blocks."""
        q, k, _ = case.qkv
        flop = exact_pairs * 4 * rdna35.BLOCK**2 * q.shape[-1]
        return max(2 * (q.nbytes + k.nbytes) / self.bytes_per_ms, flop / self.flop_per_ms)

    def ours(self, case: Case, operator: str) -> dict[str, Call]:
        """Through each interface that can express the call."""
        arguments, options, name = case.qkv, {}, operator
        if operator != DIAGONAL:
            options, name = {**case.options, "method": operator}, "pisa"
            options["exact_ranges"] = flat_ranges(options.get("exact_ranges"))
            options["key_mask"] = case.mask
        timed: dict[str, Call] = {}
        for interface, library in (("C++", "rdna35_cpp"), ("torch", "rdna35")):
            if self.cpp or interface == "torch":
                function = getattr(getattr(torch.ops, library), name)
                timed[interface] = partial(function, *arguments, **options)
        grid = case.options.get("grid")
        if grid and operator != DIAGONAL and is_plain(case):
            timed["ComfyUI"] = shim.through_override(*case.qkv, grid, method=operator)
        return timed

    def theirs(self, case: Case, sparse: bool) -> dict[str, Call]:
        q, k, v = (
            x if x.stride(-1) == 1 and x.stride(-2) % 8 == 0 else x.contiguous() for x in case.qkv
        )
        k, v = (x.expand(len(q), -1, -1, -1) for x in (k, v))
        mask = None if case.mask is None else case.mask[None]
        attend = F.scaled_dot_product_attention
        timed: dict[str, Call] = {DENSE: partial(attend, q, k, v, mask, enable_gqa=True)}
        for name, prepare in self.peers.items() if sparse else ():
            if call := prepare(case.qkv, DEFAULT_BUDGET, None):
                timed[name] = call
        return timed

    def rows(self, cases: Iterable[Case], sparse_peers: bool, diagonal: bool) -> Iterator[Row]:
        """A case's calls all take turns."""
        for case in cases:
            operators = [*METHODS, *[DIAGONAL] * diagonal]
            timed = {
                (operator, interface): call
                for operator in operators
                for interface, call in self.ours(case, operator).items()
            }
            theirs = self.theirs(case, sparse_peers)
            medians = self.medians(*timed.values(), *theirs.values())
            ours = dict(zip(timed, medians, strict=False))
            others = dict(zip(theirs, medians[len(timed) :], strict=True))
            for operator in operators:
                times = {each: ms for (name, each), ms in ours.items() if name == operator}
                yield self.row(case, operator, times, {} if operator == DIAGONAL else others)

    def row(
        self, case: Case, operator: str, times: dict[str, float], others: dict[str, float]
    ) -> Row:
        ms = times["torch"]
        pairs = case.qkv[0].shape[:3].numel() / rdna35.BLOCK
        if operator != DIAGONAL:
            options = {**case.options, "method": operator}
            pairs = rdna35.pisa_routes(*case.qkv, case.mask, **options).exact.sum().item()
        row = {"Call": case.name, "Method": operator}
        for name in INTERFACES:
            repeats = CPP_CALLS if name == "C++" else 1
            row[f"{name}, ms"] = f"{times[name] / repeats:.3f}" if name in times else ""
        row["Of the floor"] = f"{ms / self.floor_ms(case, pairs):.2f}x"
        row["Best peer"] = f"{min(others.values()) / ms:.2f}x" if others else ""
        for name in (DENSE, *self.peers):
            row[name] = f"{others[name]:.3f} ({others[name] / ms:.2f}x)" if name in others else ""
        return row

    def attention_rows(self) -> Iterator[Row]:
        """On picture-like inputs; and on noise, where it finds that it needs every block."""
        for noisy in calls.models(self.device):
            (batch, heads, _, dim), grid = noisy.qkv[0].shape, noisy.options["grid"]
            qkv = picture_like(batch, heads, grid, dim, self.device)
            timed: dict[str, Call] = {
                "torch": partial(torch.ops.rdna35.attention, *qkv, grid=grid),
                "ComfyUI": shim.Host(Adaptive(DEFAULT_QUALITY), qkv, grid).forward,
                "With a report": partial(rdna35.attention_report, *qkv, grid=grid),
                DENSE: partial(peers.dense, qkv),
                "Tolerance 0": partial(rdna35.attention, *noisy.qkv, grid=grid, tolerance=0),
                "On noise": partial(rdna35.attention, *noisy.qkv, grid=grid),
            }
            if self.cpp:
                timed["C++"] = partial(torch.ops.rdna35_cpp.attention, *qkv, grid=grid)
            ms = dict(zip(timed, self.medians(*timed.values()), strict=True))
            share = rdna35.attention_report(*qkv, grid=grid).exact_share.mean()
            yield {
                "Call": noisy.name,
                "Exact": f"{share:.0%}",
                "C++": f"{ms['C++'] / CPP_CALLS:.3f}" if self.cpp else "",
                **{name: f"{ms[name]:.3f}" for name in ("torch", "ComfyUI", "With a report")},
                DENSE: f"{ms[DENSE]:.3f} ({ms[DENSE] / ms['torch']:.2f}x)",
                "Tolerance 0": f"{ms['Tolerance 0']:.3f}",
                "On noise": f"{ms['On noise'] / ms['Tolerance 0']:.2f}x of that",
            }

    def held_rows(self) -> Iterator[Row]:
        """attention() at the peers' budget; and on noise, as a dense kernel in 8 bits."""
        for shape in held.SHAPES if self.device.type == "cuda" else ():
            noise, qkv = shape.noise(self.device), shape.needing(DEFAULT_BUDGET, self.device)
            others: dict[str, Call | None] = {DENSE: partial(peers.dense, noise)}
            for name in sorted(self.peers.keys() & {peers.SOL, peers.AUTHORS}):
                others[name] = self.peers[name](noise, DEFAULT_BUDGET, None)
            timed = {name: call for name, call in others.items() if call}
            ours = (partial(rdna35.attention, *x, **shape.layout) for x in (qkv, noise))
            sparse, dense, *theirs = self.medians(*ours, *timed.values())
            cells = {
                name: f"{ms:.3f} ({ms / sparse:.2f}x)"
                for name, ms in zip(timed, theirs, strict=True)
            }
            yield {
                "Call": shape.name,
                "Exact": f"{rdna35.attention_report(*qkv, **shape.layout).exact_share.mean():.1%}",
                "attention": f"{sparse:.3f}",
                **{name: cells.get(name, "") for name in others},
                "On noise": f"{dense:.3f} ({theirs[0] / dense:.2f}x as fast as {DENSE})",
            }

    def short_rows(self) -> Iterator[Row]:
        """What probing adds to a call that then needs every block."""
        shapes = itertools.product((32, 8), (40, 64, 96, 128, 256))
        for heads, dim in shapes if self.device.type == "cuda" else ():
            costs = {f"{tokens:,}": self.over_dense(heads, tokens, dim) for tokens in SHORT_TOKENS}
            yield {"Heads": f"{heads}", "D": f"{dim}", **costs}

    def over_dense(self, heads: int, tokens: int, dim: int) -> str:
        attend = partial(rdna35.attention, *calls.noise(self.device, 1, heads, tokens, dim))
        probed, dense = self.medians(attend, partial(attend, tolerance=0))
        return f"{probed / dense:.2f}x"

    def long_rows(self) -> Iterator[Row]:
        """GPU only: torch keeps no statistics of CPU memory."""
        shapes = (32, calls.TOKENS), (24, 92_160), (24, 314_437), (1, rdna35.MAX_TOKENS)
        for heads, tokens in shapes if self.device.type == "cuda" else ():
            qkv = calls.noise(self.device, 1, heads, tokens, 128)
            row = {"H, T": f"{heads}, {tokens:,}"}
            for method in METHODS:
                gc.collect()
                torch.cuda.reset_peak_memory_stats()
                before = torch.cuda.memory_allocated()
                out = rdna35.pisa(*qkv, method=method)
                workspace = torch.cuda.max_memory_allocated() - before - out.nbytes
                assert out.isfinite().all()
                del out  # freeing it during the next call would hide part of that workspace
                (ms,) = self.medians(partial(rdna35.pisa, *qkv, method=method))
                row[method] = f"{ms:.1f} ms, {workspace / (3 * qkv[0].nbytes):.2f}"
            yield row


def is_plain(case: Case) -> bool:
    """Self-attention over one grid, at the default budget."""
    q, k, _ = case.qkv
    whole = math.prod(case.options.get("grid") or ()) == q.shape[2]
    return whole and q.shape == k.shape and case.mask is None and len(case.options) == 1


@torch.inference_mode()
def main() -> None:
    tables = ["held", "attention", "short", "models", "real", "options", "head_sizes", "long"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--device", default="cuda" if rdna35.engine_for("cuda") else "cpu")
    parser.add_argument("--cpp", help="the library built from cpp_api.cpp; `make bench` passes it")
    parser.add_argument("--model", help="a folder with DINOv2-small, in place of downloading it")
    parser.add_argument(
        "--peer",
        type=pkgutil.resolve_name,
        metavar="MODULE:FUNCTION",
        help="another kernel to time in the same run; it gets contiguous q, k and v",
    )
    args = parser.parse_args()
    device = torch.device(args.device)
    if args.cpp:
        torch.ops.load_library(args.cpp)  # type: ignore[no-untyped-call]
    others = peers.installed(device) | (
        {"peer": peers.on_contiguous(args.peer)} if args.peer else {}
    )
    benchmark = Benchmark(device, others, bool(args.cpp))
    print_heading(device)
    print(f"Copy: {benchmark.bytes_per_ms / 1e6:.0f} GB/s")
    print(f"Matrix product: {benchmark.flop_per_ms / 1e9:.1f} TFLOP/s")
    rows = {
        "held": benchmark.held_rows(),
        "attention": benchmark.attention_rows(),
        "short": benchmark.short_rows(),
        "models": benchmark.rows(calls.models(device), sparse_peers=True, diagonal=True),
        "real": benchmark.rows(calls.real(device, args.model), sparse_peers=True, diagonal=False),
        "options": benchmark.rows(calls.options(device), sparse_peers=False, diagonal=False),
        "head_sizes": benchmark.rows(calls.head_sizes(device), sparse_peers=False, diagonal=True),
        "long": benchmark.long_rows(),
    }
    for table in args.tables:
        print_table(rows[table])


if __name__ == "__main__":
    main()
