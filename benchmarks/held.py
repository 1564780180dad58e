"""Inputs for which attention(), at its default tolerance, chooses a given share of the blocks."""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F

import rdna35_native
from rdna35_native.measure.inputs import QKV, gaussian, picture_like


@dataclass(frozen=True)
class Shape:
    name: str
    batch: int
    heads: int
    grid: tuple[int, ...]
    dim: int = 128
    prompt: int = 0
    """Exact tokens before the grid."""

    @property
    def tokens(self) -> int:
        return self.prompt + math.prod(self.grid)

    @property
    def layout(self) -> dict[str, Any]:
        return {"grid": self.grid, "grid_start": self.prompt, "exact_ranges": [(0, self.prompt)]}

    def noise(self, device: torch.device) -> QKV:
        return gaussian((self.batch, self.heads, self.tokens, self.dim), torch.bfloat16, device)

    def picture(self, device: torch.device) -> QKV:
        clear = picture_like(self.batch, self.heads, self.grid, self.dim, device)
        q, k, v = (F.pad(x, (0, 0, self.prompt, 0)) for x in clear)
        return q, k, v

    def needing(self, share: float, device: torch.device) -> QKV:
        """Between a picture, which needs few blocks, and noise, which needs all.

        It takes many heads: one head's share jumps about where its error nears the tolerance.
        """
        ends = self.noise(device), self.picture(device)
        low, high = 0.0, 1.0
        for _ in range(16):
            clarity = (low + high) / 2
            q, k, v = (noise.lerp(clear, clarity) for noise, clear in zip(*ends, strict=True))
            report = rdna35_native.attention_report(q, k, v, **self.layout, check_rows=128)
            low, high = (clarity, high) if report.exact_share.mean() > share else (low, clarity)
        return q, k, v


H3 = Shape("MiniMax-H3", 1, 56, (37, 24, 42), prompt=458)
ANIMA = Shape("Anima 1536²", 2, 16, (96, 96))
SHAPES = (
    H3,
    ANIMA,
    Shape("Wan 480p", 1, 12, (21, 30, 52)),
    Shape("Anima 1024²", 2, 16, (64, 64)),
    Shape("SDXL 1024²", 2, 10, (64, 64), 64),
)
