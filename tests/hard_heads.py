"""Heads with the habits of real models, each of which defeats some simple approximation.

Each function returns bf16 q, k and v, and their grid.
"""

import math

import torch
import torch.nn.functional as F

PICTURE = 56, 56


def _smooth(grid, dim=64):
    """A few factors that vary slowly over the picture, and noise."""
    coarse = torch.randn(1, 6, 10, 10)
    factors = F.interpolate(coarse, grid, mode="bicubic").flatten(2).mT[None]
    factors = factors + 0.5 * torch.randn_like(factors)
    return [
        0.45 * factors @ torch.randn(6, dim) + 0.3 * torch.randn(1, 1, math.prod(grid), dim)
        for _ in "qkv"
    ]


def _by_position(grid, strength):
    """Rotary q and k that agree where rows and columns do, whatever the frame."""
    places = torch.cartesian_prod(*map(torch.arange, grid)).float()[:, -2:]
    angles = (places[..., None] * 0.65 ** torch.arange(8)).flatten(1)
    rotary = strength * torch.cat([angles.cos(), angles.sin()], 1)
    q, k = (torch.cat([rotary, 0.7 * torch.randn(len(places), 32)], 1) for _ in "qk")
    return [x[None, None] for x in (q, k, torch.randn(len(places), 64) + torch.randn(64) / 2)]


def _done(qkv, grid):
    return *(x.bfloat16() for x in qkv), grid


def smooth():
    return _done(_smooth(PICTURE), PICTURE)


def local():
    return _done(_by_position(PICTURE, 2.5), PICTURE)


def temporal(grid=(5, 22, 30)):
    return _done(_by_position(grid, 3), grid)


def _enlarged(tokens, factor):
    q, k, v = _smooth(PICTURE)
    q[:, :, tokens] *= 100
    for x in k, v:
        x[:, :, tokens] *= factor
    return _done((q, k, v), PICTURE)


def large_token():
    """Its blocks are outliers, but its key captures few rows."""
    return _enlarged([777], 25)


def massive_token():
    return _enlarged([777], 100)


def massive_tokens():
    return _enlarged([5, 777, 2000, 3000], 100)


def _sink():
    q, k, v = _smooth(PICTURE)
    direction = F.normalize(torch.randn(64), dim=0)
    k[:, :, 777], v[:, :, 777] = 30 * direction, v[:, :, 777] / 20
    return q + 4 * direction, k, v


def sink():
    """Three heads, because one row that escapes the sink can hold half of a head's error."""
    heads = zip(_sink(), _sink(), _sink(), strict=True)
    return _done((torch.cat(x, 1) for x in heads), PICTURE)


def noise():
    return _done(torch.randn(3, 1, 1, math.prod(PICTURE), 64), PICTURE)


DENSE = massive_token, massive_tokens, noise
ALL = smooth, local, temporal, large_token, sink, *DENSE
