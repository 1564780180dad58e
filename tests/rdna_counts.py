"""Instructions that the RDNA engine executes, counted on the emulator.

Run as a script, it prints the emulated and modelled tables of docs/performance.md.
"""

import torch

import engines
from cases import structured

CLASSES = ("wmma", "vector", "lds", "memory")
WAVES = 4
# Published figures for gfx1151.
SIMD_CYCLES_PER_MS, WMMA_CYCLES, BYTES_PER_MS = 80 * 2.9e6, 32, 212e6


def launch_counts(target, qkv, **options):
    with engines.selected(target) as engine:
        engine.pisa(*qkv, **options)
        return [launch.counts for launch in engine.launches]


def exact_tile(target, dim):
    """What one more exact block adds for one wave."""
    qkv = structured(64, dim, heads=1, keys=24 * 64)
    few, many = (launch_counts(target, qkv, exact_blocks=n)[-1] for n in (3, 23))
    return {name: (many[name] - few[name]) / (20 * WAVES) for name in CLASSES}


def print_tiles():
    print("| Target | D | WMMA | Vector | LDS | Memory |\n|", " --- |" * 6)
    for target in ("gfx1151", "gfx1201"):
        for dim in (64, 128, 160, 256):
            counts = (f"{count:.0f}" for count in exact_tile(target, dim).values())
            print("|", " | ".join([target, str(dim), *counts]), "|")


def print_anima_model():
    """Counts one of the 32 heads. Memory moves tensors of q's size: see the docs."""
    qkv = structured(9216, 128, heads=1)
    launches = launch_counts("gfx1151", qkv, grid=(96, 96))
    print("\n| Launch | Arithmetic, ms | Memory, ms |\n|", " --- |" * 3)
    tensors_moved = {"Statistics": 5 + 1 / 3, "Routing": 1 / 3, "Attention": 4}
    for (name, tensors), counts in zip(tensors_moved.items(), launches, strict=True):
        arithmetic = 32 * (WMMA_CYCLES * counts["wmma"] + counts["vector"]) / SIMD_CYCLES_PER_MS
        print(f"| {name} | {arithmetic:.2f} | {32 * tensors * qkv[0].nbytes / BYTES_PER_MS:.2f} |")


if __name__ == "__main__":
    torch.manual_seed(0)
    print_tiles()
    print_anima_model()
