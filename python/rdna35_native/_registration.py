"""What torch needs beside the kernels: shapes for tracing, autocast, and the lack of gradients."""

from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor

from . import _C  # noqa: F401  (defines the operators)

_library = torch.library.Library("rdna35", "FRAGMENT")  # type: ignore[no-untyped-call]


def _check_devices(q: Tensor, *others: Tensor | None) -> None:
    """One meta tensor sends a call here, where real ones would get uninitialised memory."""
    for other in others:
        if other is not None and other.device != q.device:
            raise ValueError(f"rdna35: q is on device {q.device}, but another is on {other.device}")


def _fake_attention(q: Tensor, *others: Tensor | None, **options: object) -> Tensor:
    _check_devices(q, *others)
    if q.dim() != 4:
        return q.new_empty(q.shape)
    batch, heads, tokens, dim = q.shape
    return q.new_empty(batch, tokens, heads, dim).transpose(1, 2)


def _fake_routes(q: Tensor, *others: Tensor | None, **options: object) -> Tensor:
    _check_devices(q, *others)
    context = torch.library.get_ctx()
    blocks = context.new_dynamic_size(), context.new_dynamic_size()
    return q.new_empty((*q.shape[:-2], *blocks), dtype=torch.bool)


def _refuse_gradient(name: str, *args: object) -> NoReturn:
    raise RuntimeError(
        f"rdna35: {name} is for inference and has no gradient; "
        "call it under torch.no_grad() or torch.inference_mode()"
    )


def _autocast(name: str, device: str, *args: Any, **options: Any) -> Any:
    """Like SDPA, compute in the autocast dtype."""
    dtype = torch.get_autocast_dtype(device)
    qkv = (x.to(dtype) if x.is_floating_point() else x for x in args[:3])
    with torch.autocast(device, enabled=False):
        return getattr(torch.ops.rdna35, name)(*qkv, *args[3:], **options)


for _name in ("pisa", "pisa_routes", "block_diagonal"):
    _qualified = f"rdna35::{_name}"
    _fake = _fake_routes if _name == "pisa_routes" else _fake_attention
    torch.library.register_fake(_qualified, _fake, lib=_library)
    torch.library.register_autograd(_qualified, partial(_refuse_gradient, _name), lib=_library)
    for _device in ("cpu", "cuda"):
        torch.library.impl(
            _qualified,
            f"Autocast{_device.upper()}",
            partial(_autocast, _name, _device),
            lib=_library,
        )
