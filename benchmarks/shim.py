"""What the ComfyUI override adds to an attention call, and whether it ever waits for the GPU.

usage: shim.py [--device DEVICE]

It needs no ComfyUI: a stand-in host drives the same patch that the nodes install.
"""

import argparse
import logging
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor

from rdna35_native import devices, ops
from rdna35_native.comfy.call import SLOT
from rdna35_native.comfy.patch import Patch
from rdna35_native.measure.inputs import QKV
from rdna35_native.measure.timing import hardware, synchronize
from rdna35_native.ops import DEFAULT_BUDGET
from rdna35_native.policy import rules
from rdna35_native.policy.layer_sets import parse_layers
from rdna35_native.policy.rules import DEFAULT_QUALITY, Adaptive, Budgeted, Rule

LAYERS = 28
STEPS = 30
ROUNDS = 21


class Block(torch.nn.Module):
    def forward(self, attend: Callable[[], Tensor]) -> Tensor:
        return attend()


class QwenImageTransformer2DModel(torch.nn.Module):
    """Known to the patch by its name, as text and then a picture."""

    patch_size = 1

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.transformer_blocks = torch.nn.ModuleList(Block() for _ in range(layers))

    def forward(self, attend: Callable[[], Tensor]) -> Tensor:
        for block in self.transformer_blocks:
            out: Tensor = block(attend)
        return out


class Executor(SimpleNamespace):
    """What a wrapper gets from ComfyUI: the object, and the call that it wraps."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.wrapped(*arguments, **keywords)


def dense(q: Tensor, k: Tensor, v: Tensor, heads: int, **keywords: Any) -> Tensor:
    """Stands in for the host's backend."""
    if not keywords["skip_reshape"]:
        q, k, v = (x.view(*x.shape[:2], heads, -1).transpose(1, 2) for x in (q, k, v))
    out = F.scaled_dot_product_attention(q, k, v, keywords.get("mask"))
    return out.transpose(1, 2).flatten(2)


class Host:
    """A model whose every layer is the same attention call. Tokens before the grid are text."""

    def __init__(
        self,
        rule: Rule,
        qkv: QKV,
        grid: Sequence[int],
        layers: int = 1,
        heads_split: bool = True,
        masked: bool = False,
    ) -> None:
        q = qkv[0]
        text = q.shape[2] - math.prod(grid)
        self.patch, self.heads = Patch((rule,)), q.shape[1]
        self.qkv = qkv if heads_split else [x.transpose(1, 2).flatten(2) for x in qkv]
        mask = q.new_zeros(1, 1, 1, q.shape[2]) if masked else None
        self.keywords = {"mask": mask, "skip_reshape": heads_split}
        self.conds = {"attention_mask": q.new_ones(1, text, dtype=torch.long)} if masked else {}
        self.inputs = q.new_empty(1, 0, *grid), q.new_ones(1), None, q.new_empty(1, text, 0), None
        self.model = SimpleNamespace(
            diffusion_model=QwenImageTransformer2DModel(layers),
            get_dtype=lambda: q.dtype,
            current_patcher=SimpleNamespace(model_options={}),
            model_sampling=SimpleNamespace(percent_to_sigma=lambda percent: 1 - percent),
        )
        self.executor = Executor(class_obj=self.model, wrapped=self._network)

    def forward(self) -> Tensor:
        out: Tensor = self.patch.apply_model(self.executor, *self.inputs, {}, **self.conds)
        return out

    def sample(self, steps: int, around_steps: AbstractContextManager[object]) -> None:
        def sampler(guider: Any, sigmas: Tensor, extra: None, callback: Any, *rest: object) -> None:
            with around_steps:
                for step in range(steps):
                    self.forward()
                    callback(step)

        stock = SimpleNamespace(__module__="comfy.k_diffusion.sampling")
        executor = Executor(class_obj=SimpleNamespace(sampler_function=stock), wrapped=sampler)
        noise, guider = self.inputs[0], SimpleNamespace(inner_model=self.model)
        sigmas = torch.linspace(1, 0, steps + 1, device=noise.device)
        self.patch.sampler_sample(executor, guider, sigmas, None, None, noise)

    def _network(self, *arguments: Any, **conds: Any) -> Tensor:
        options = arguments[-1]
        given = dense, *self.qkv, self.heads
        attend = partial(options[SLOT], *given, **self.keywords, transformer_options=options)
        out: Tensor = self.model.diffusion_model(attend)
        return out


def through_override(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    grid: Sequence[int],
    method: str = "anchored",
    budget: float = DEFAULT_BUDGET,
) -> Callable[[], Tensor]:
    """One call on [B, H, T, D] as the Sparse Attention node makes it; returns [B, T, H * D].

    It bears a whole forward's set-up, and every 13th call also measures its own error.
    """
    if refusal := devices.refusal(q.device):
        raise RuntimeError(refusal)
    return Host(Budgeted(method, budget, parse_layers("all")), (q, k, v), grid).forward


def added_microseconds(host: Host, direct: Callable[[], Tensor], device: torch.device) -> float:
    """The median over rounds of a run's steps through the override, less as many direct calls."""
    seconds = []

    @contextmanager
    def timed() -> Iterator[None]:
        synchronize(device)
        start = time.perf_counter()
        yield
        seconds.append(time.perf_counter() - start)  # the host's time: the GPU may still be busy

    for _ in range(ROUNDS):
        host.sample(STEPS, timed())
        with timed():
            for _ in range(STEPS):
                host.model.diffusion_model(direct)
    differences = map(float.__sub__, seconds[::2], seconds[1::2])
    return statistics.median(differences) * 1e6 / (STEPS * LAYERS)


@patch.object(rules, "LONG", 0)
def overheads(device: torch.device) -> dict[str, float]:
    """On tensors so small that the kernels' time hides nothing."""
    q, k, v = qkv = _inputs(8 + 16, 32, device)
    grid, mask = (4, 4), torch.ones(1, 24, dtype=torch.bool, device=device)
    place: dict[str, Any] = {"grid": grid, "grid_start": 8, "exact_ranges": [(0, 8)]}
    fast = partial(Host, Adaptive(DEFAULT_QUALITY), qkv, grid, LAYERS)
    by_hand = Budgeted("anchored", DEFAULT_BUDGET, parse_layers("all"), window=(0, 0.99))
    attention = partial(ops.attention, q, k, v, **place)
    cases: dict[str, tuple[Host, Callable[[], Tensor]]] = {
        "Fast, [B, H, T, D]": (fast(), attention),
        "Fast, [B, T, H*D]": (fast(heads_split=False), attention),
        "Fast, with a mask": (fast(masked=True), partial(attention, mask)),
        "Sparse, [B, H, T, D]": (
            Host(by_hand, qkv, grid, LAYERS),
            partial(ops.pisa, q, k, v, method=by_hand.method, **place),
        ),
        "left dense": (
            Host(Budgeted("anchored", DEFAULT_BUDGET, ()), qkv, grid, LAYERS),
            partial(dense, *qkv, 2, skip_reshape=True),
        ),
    }
    return {name: added_microseconds(*case, device) for name, case in cases.items()}


def run_without_waiting(rule: Rule, device: torch.device) -> str:
    """The report of a run in whose steps torch raises on any synchronisation."""

    @contextmanager
    def forbidding_waits() -> Iterator[None]:
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")

    qkv = _inputs(77 + 96 * 96, 128, device)
    devices.refusal(device, qkv[0].dtype, 128)  # a device's check does wait
    host = Host(rule, qkv, (96, 96), layers=4, masked=True)
    host.sample(20, forbidding_waits())
    return str(host.patch.latest)


def _inputs(tokens: int, dim: int, device: torch.device) -> QKV:
    q, k, v = torch.randn(3, 1, tokens, 2, dim, dtype=torch.bfloat16, device=device).transpose(2, 3)
    return q, k, v


@torch.inference_mode()
def main(device: torch.device) -> None:
    if refusal := devices.refusal(device):
        raise SystemExit(refusal)
    print(f"Host time added to a call, on {hardware(device)} ({devices.engine_for(device)})")
    for name, microseconds in overheads(device).items():
        print(f"  {name:<22}{microseconds:6.1f} us")
    if device.type == "cuda":
        by_hand = Budgeted("anchored", DEFAULT_BUDGET, parse_layers("2-"), window=(0.2, 0.8))
        for rule in Adaptive(DEFAULT_QUALITY), by_hand:
            print(f"\nThis run never waited for the GPU:\n{run_without_waiting(rule, device)}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # each run's line for the console
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", type=torch.device, default=devices.available()[0])
    main(parser.parse_args().device)
