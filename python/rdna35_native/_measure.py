"""Inputs and timing, for the demo and the benchmarks."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

QKV = tuple[Tensor, Tensor, Tensor]


class Timing(NamedTuple):
    first_ms: float
    median_ms: float


def picture_like(
    batch: int, heads: int, grid: Sequence[int], dim: int, device: torch.device
) -> QKV:
    """bf16 views of [B, T, H, D] memory in which nearby tokens are alike, as in a picture.

    Gaussian noise would leave sparse attention nothing to find.
    """
    generator = torch.Generator(device).manual_seed(0)
    frames, height, width = (1, *grid)[-3:]

    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, device=device)

    def field() -> Tensor:
        coarse = noise(batch * frames, heads * dim, math.ceil(height / 12), math.ceil(width / 12))
        fine = F.interpolate(coarse, (height, width), mode="bilinear")
        return fine.permute(0, 2, 3, 1).reshape(batch, -1, heads, dim)

    content = field()
    q, k, v = (
        (x + 0.5 * noise(*x.shape)).bfloat16().contiguous().transpose(1, 2)
        for x in (content, content, field())
    )
    return q, k, v


def time_calls(
    calls: Sequence[Callable[[], object]], device: torch.device, seconds: float = 0.25
) -> list[Timing]:
    """Each first call alone, then the median of five rounds that fill about `seconds`.

    The calls take turns, so that a drifting clock slows them alike. Slow ones get one round.
    """

    def mean_ms(call: Callable[[], object], repeats: int) -> float:
        synchronize(device)
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        synchronize(device)
        return (time.perf_counter() - start) * 1e3 / repeats

    def round_ms(call: Callable[[], object], repeats: int) -> float:
        if device.type == "cuda":
            time.sleep(0.25)  # or one call's power draw throttles the next
            mean_ms(call, math.ceil(repeats / 2))  # wakes the GPU and the host
        return mean_ms(call, repeats)

    firsts = [mean_ms(call, 1) for call in calls]
    warm = [mean_ms(call, 1) for call in calls]
    rounds: list[list[float]] = [[] for _ in calls]
    for _ in range(5):
        for call, once, results in zip(calls, warm, rounds, strict=True):
            repeats = math.ceil(seconds / 5 * 1e3 / once)
            results.append(once if once > 2000 else round_ms(call, repeats))
    return [Timing(a, statistics.median(b)) for a, b in zip(firsts, rounds, strict=True)]


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{torch.get_num_threads()} CPU threads"
