"""Times the installed operators and prints the tables of docs/performance.md."""

import argparse
import gc
import math
import pkgutil
from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import rdna35_native as rdna35
from rdna35_native._measure import QKV, hardware, picture_like, time_calls
from rdna35_native.ops import PisaOptions

Row = dict[str, str]
Call = Callable[[], object]
Peer = Callable[[Tensor, Tensor, Tensor], object]

GRID = (96, 96)
TOKENS = math.prod(GRID)
MODELS: dict[str, tuple[int, int, tuple[int, ...], int]] = {  # batch, heads, grid, head size
    "Anima 1536²": (2, 16, GRID, 128),
    "Anima 1024²": (2, 16, (64, 64), 128),
    "Anima 512²": (2, 16, (32, 32), 128),
    "SDXL 1536²": (2, 10, GRID, 64),
    "Flux 2048²": (1, 24, (132, 128), 128),
    "Wan 480p": (1, 12, (21, 30, 52), 128),
    "Wan 720p": (1, 40, (21, 45, 80), 128),
}


class Benchmarks:
    """Each table is a method. On the CPU they use two heads a batch item, to finish soon."""

    def __init__(self, device: torch.device, peer: Peer | None) -> None:
        self.device, self.peer = device, peer

    def models(self) -> Iterator[Row]:
        for name, (batch, heads, grid, dim) in MODELS.items():
            if self.device.type == "cpu" and math.prod(grid) > 2 * TOKENS:
                continue
            qkv = self.gaussian(batch, heads, math.prod(grid), dim)
            calls: list[Call] = [
                partial(torch.ops.rdna35.pisa, *qkv, grid=grid),
                partial(F.scaled_dot_product_attention, *qkv),
            ]
            if self.peer:
                calls.append(partial(self.peer, *(x.contiguous() for x in qkv)))
            ours, dense, *peers = time_calls(calls, self.device)
            row = {
                "Call": name,
                "B, H, T, D": ", ".join(map(str, qkv[0].shape)),
                "First call, ms": f"{ours.first_ms:.2f}",
                "Median, ms": f"{ours.median_ms:.3f}",
                "SDPA, ms": f"{dense.median_ms:.3f} ({dense.median_ms / ours.median_ms:.2f}x)",
            }
            for peer in peers:
                row["Peer, ms"] = f"{peer.median_ms:.3f} ({peer.median_ms / ours.median_ms:.2f}x)"
                row["Peer's first call, ms"] = f"{peer.first_ms:.0f}"
            yield row

    def head_sizes(self) -> Iterator[Row]:
        for dim in (8, 16, 24, 32, 40, 48, 64, 72, 80, 96, 112, 128, 160, 192, 224, 256):
            qkv = self.gaussian(2, 16, TOKENS, dim)
            sparse, diagonal, floor = self.medians(
                partial(rdna35.pisa, *qkv, grid=GRID),
                partial(rdna35.block_diagonal, *qkv),
                copy_floor(qkv[0]),
            )
            yield {
                "D": str(dim),
                "pisa, ms": f"{sparse:.3f}",
                "The same x 128 / D": f"{sparse * 128 / dim:.3f}",
                "block_diagonal, ms": f"{diagonal:.3f}",
                "Copy floor, ms": f"{floor:.3f} ({diagonal / floor:.2f}x)",
            }

    def options(self) -> Iterator[Row]:
        plain = self.gaussian(2, 16, TOKENS, 128)
        plain_tiles = tile_count(rdna35.pisa_routes(*plain, grid=GRID))
        for name, qkv, mask, options in self.option_cases(plain):
            took, base = self.medians(
                partial(rdna35.pisa, *qkv, mask, **options), partial(rdna35.pisa, *plain, grid=GRID)
            )
            tiles = tile_count(rdna35.pisa_routes(*qkv, mask, **options))
            yield {
                "Option": name,
                "ms": f"{took:.3f}",
                "Time ratio": f"{took / base:.2f}",
                "Arithmetic ratio": f"{tiles / plain_tiles:.2f}",
            }

    def option_cases(self, qkv: QKV) -> Iterator[tuple[str, QKV, Tensor | None, PisaOptions]]:
        q, k, v = qkv
        tiled: PisaOptions = {"grid": GRID}
        yield "Picture-like inputs", picture_like(2, len(q[0]), GRID, 128, self.device), None, tiled
        yield "No grid", qkv, None, {}
        yield "fp16", (q.half(), k.half(), v.half()), None, tiled
        yield (
            "Contiguous [B, H, T, D]",
            (q.contiguous(), k.contiguous(), v.contiguous()),
            None,
            tiled,
        )
        fused = torch.stack([x.transpose(1, 2) for x in qkv], 2).permute(2, 0, 3, 1, 4)
        yield "Fused QKV", (fused[0], fused[1], fused[2]), None, tiled
        yield "Broadcast batch", (q, k[:1], v[:1]), None, tiled
        yield "Unaligned q", (F.pad(q, (1, 0))[..., 1:], k, v), None, tiled
        yield "Transposed k", (q, k.mT.contiguous().mT, v), None, tiled
        yield "Two query heads a key head", (q, k[:, ::2], v[:, ::2]), None, tiled
        yield "Half as many queries", (q[:, :, : TOKENS // 2], k, v), None, {}
        mask = torch.arange(TOKENS, device=self.device) % 10 > 0
        yield "A tenth of the keys masked", qkv, mask, tiled
        joint = self.gaussian(2, 16, 500 + TOKENS, 128)
        yield "500 tokens before the grid", joint, None, {**tiled, "grid_start": 500}
        text: PisaOptions = {**tiled, "grid_start": 500, "exact_ranges": [(0, 500)]}
        yield "The same, exact", joint, None, text
        yield "No exact block", qkv, None, {**tiled, "exact_blocks": 0}
        yield "Dense", qkv, None, {**tiled, "exact_budget": 1.0}

    def interfaces(self) -> Iterator[Row]:
        qkv = self.gaussian(1, 1, 256, 128)
        calls: dict[str, Callable[..., object]] = {
            "torch.ops.rdna35.pisa": torch.ops.rdna35.pisa,
            "rdna35_native.pisa": rdna35.pisa,
            "torch.ops.rdna35.pisa_routes": torch.ops.rdna35.pisa_routes,
            "rdna35_native.pisa_routes": rdna35.pisa_routes,
            "rdna35_native.block_diagonal": rdna35.block_diagonal,
            "SDPA": F.scaled_dot_product_attention,
        }
        medians = self.medians(*(partial(call, *qkv) for call in calls.values()))
        for name, took in zip(calls, medians, strict=True):
            yield {"One head of 256 tokens": name, "µs": f"{took * 1e3:.0f}"}

    def long(self) -> Iterator[Row]:
        """GPU only: torch keeps no statistics of CPU memory."""
        if self.device.type == "cpu":
            return
        for heads, tokens in ((32, TOKENS), (24, 92_160), (24, 314_437), (2, rdna35.MAX_TOKENS)):
            qkv = self.gaussian(1, heads, tokens, 128)
            gc.collect()
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            out = rdna35.pisa(*qkv)
            workspace = torch.cuda.max_memory_allocated() - before - out.nbytes
            finite = bool(out.isfinite().all())
            del out  # freeing it during the next call would hide part of that workspace
            yield {
                "H, T": f"{heads}, {tokens:,}",
                "ms": f"{self.medians(partial(rdna35.pisa, *qkv))[0]:.1f}",
                "Workspace, MiB": f"{workspace / 2**20:.0f}",
                "Share of q, k and v": f"{workspace / (3 * qkv[0].nbytes):.2f}",
                "Finite": str(finite),
            }

    def gaussian(self, batch: int, heads: int, tokens: int, dim: int) -> QKV:
        if self.device.type == "cpu":
            heads = min(heads, 2)
        shape = 3, batch, tokens, heads, dim
        q, k, v = torch.randn(shape, device=self.device, dtype=torch.bfloat16).transpose(2, 3)
        return q, k, v

    def medians(self, *calls: Call) -> list[float]:
        return [timing.median_ms for timing in time_calls(calls, self.device, 0.1)]


def copy_floor(q: Tensor) -> Call:
    """Reading three tensors and writing one moves as many bytes as copying two."""
    source = torch.randn(2 * q.numel(), device=q.device, dtype=q.dtype)
    return partial(torch.empty_like(source).copy_, source)


def tile_count(routes: rdna35.Routes) -> int:
    """64 x 64 tiles of attention at D=128: the exact ones, the tail's, and the correction's one."""
    has_tail = ~routes.exact.all(-1)
    tail_tiles = math.ceil(routes.exact.shape[-1] / rdna35.BLOCK)
    return int(routes.exact.sum() + has_tail.sum() * (tail_tiles + 1))


def print_table(rows: list[Row]) -> None:
    if not rows:
        return
    print()
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    tables = ["models", "head_sizes", "options", "interfaces", "long"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--device", default="cuda" if rdna35.engine_for("cuda") else "cpu")
    parser.add_argument(
        "--peer",
        type=pkgutil.resolve_name,
        metavar="MODULE:FUNCTION",
        help="another kernel to time in the same run; it gets contiguous q, k and v",
    )
    args = parser.parse_args()
    device = torch.device(args.device)
    torch.manual_seed(0)
    print(f"Measured on {hardware(device)}, {rdna35.engine_for(device)}, torch {torch.__version__}")
    with torch.inference_mode():
        for table in args.tables:
            print_table(list(getattr(Benchmarks(device, args.peer), table)()))


if __name__ == "__main__":
    main()
