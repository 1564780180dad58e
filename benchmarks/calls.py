"""The calls that run.py times."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from rdna35_native.measure import comparison
from rdna35_native.measure.inputs import QKV, gaussian, picture_like

GRID = (96, 96)
TOKENS = math.prod(GRID)
MODELS = {  # batch, heads, grid, head size
    "MiniMax-H3": (1, 56, (1, 37754), 128),
    "Anima 1536²": comparison.MODELS["Anima 1536px"],
    "Anima 1024²": comparison.MODELS["Anima 1024px"],
    "SDXL 1536²": comparison.MODELS["SDXL 1536px"],
    "Flux 2048²": (1, 24, (132, 128), 128),
    "Wan 480p": comparison.MODELS["Wan 480p"],
    "Wan 720p": (1, 40, (21, 45, 80), 128),
    "Anima 512²": (2, 16, (32, 32), 128),
    "Anima 720²": (2, 16, (45, 45), 128),
    "Anima 976x1328": (2, 16, (61, 83), 128),
}


@dataclass(frozen=True)
class Case:
    name: str
    qkv: QKV
    options: dict[str, Any] = field(default_factory=dict)
    mask: Tensor | None = None


def noise(device: torch.device, batch: int, heads: int, tokens: int, dim: int) -> QKV:
    """A CPU gets two heads a batch item, to finish soon."""
    heads = min(heads, 2) if device.type == "cpu" else heads
    return gaussian((batch, heads, tokens, dim), torch.bfloat16, device)


def models(device: torch.device) -> Iterator[Case]:
    for name, (batch, heads, grid, dim) in MODELS.items():
        if device.type != "cpu" or math.prod(grid) <= 2 * TOKENS:
            yield Case(name, noise(device, batch, heads, math.prod(grid), dim), {"grid": grid})


def real(device: torch.device, model: str | None) -> Iterator[Case]:
    import vision  # only this table needs its packages

    network = vision.Network(device, model or vision.MODEL)
    step = 12 if device.type == "cpu" else 2
    q, k, v = (x[::step] for x in network.inputs(vision.Picture("coins", GRID)))
    yield Case("DINOv2", (q * vision.SCALE * q.shape[-1] ** 0.5, k, v), {"grid": GRID})


def head_sizes(device: torch.device) -> Iterator[Case]:
    for dim in (8, 32, 40, 64, 72, 80, 96, 112, 160, 192, 256):
        yield Case(f"D={dim}", noise(device, 2, 16, TOKENS, dim), {"grid": GRID})


def options(device: torch.device) -> Iterator[Case]:
    q, k, v = qkv = noise(device, 2, 16, TOKENS, 128)
    tiled = {"grid": GRID}
    yield Case("Picture-like inputs", picture_like(2, len(q[0]), GRID, 128, device), tiled)
    yield Case("No grid", qkv)
    yield Case("fp16", (q.half(), k.half(), v.half()), tiled)
    yield Case("Contiguous [B, H, T, D]", (q.contiguous(), k.contiguous(), v.contiguous()), tiled)
    fused = torch.stack([x.transpose(1, 2) for x in qkv], 2).permute(2, 0, 3, 1, 4)
    yield Case("Fused QKV", (fused[0], fused[1], fused[2]), tiled)
    yield Case("Broadcast batch", (q, k[:1], v[:1]), tiled)
    yield Case("Unaligned q", (F.pad(q, (1, 0))[..., 1:], k, v), tiled)
    yield Case("Transposed k", (q, k.mT.contiguous().mT, v), tiled)
    yield Case("Two query heads a key head", (q, k[:, ::2], v[:, ::2]), tiled)
    yield Case("Half as many queries", (q[:, :, : TOKENS // 2], k, v))
    yield Case(
        "A tenth of the keys masked", qkv, tiled, torch.arange(TOKENS, device=device) % 10 > 0
    )
    joint = noise(device, 2, 16, 500 + TOKENS, 128)
    yield Case("500 tokens before the grid", joint, {**tiled, "grid_start": 500})
    yield Case("The same, exact", joint, {**tiled, "grid_start": 500, "exact_ranges": [(0, 500)]})
    yield Case("No exact block", qkv, {**tiled, "exact_blocks": 0})
    yield Case("Full budget", qkv, {**tiled, "exact_budget": 1.0})
