"""One attention call, as ComfyUI hands it to an override."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from ..measure.inputs import QKV
from ..policy.call import Call

Attention = Callable[..., Tensor]
SLOT = "optimized_attention_override"
IS_SELF = "rdna35_is_self_attention"


def backends() -> Any:
    """The host's module, which is loaded by the time that it calls us."""
    return sys.modules["comfy.ldm.modules.attention"]


def _by_head(x: Tensor, heads: int) -> Tensor:
    """From [B, T, H * D] to [B, H, T, D], in one operation: each costs the host microseconds."""
    (batch, tokens, width), (by_item, by_token, by_channel) = x.shape, x.stride()
    dim = width // heads
    return x.as_strided(
        (batch, heads, tokens, dim), (by_item, dim * by_channel, by_token, by_channel)
    )


class HostCall(Call):
    """q, k and v are [B, H, T, D] with skip_reshape, or else [B, T, H * D].

    Newer hosts pass each in a container, so that a backend can free it early by taking it out.
    Nothing here holds the tensors themselves, which would prevent that.
    """

    previous: Attention | None = None
    """Another node's override."""
    module: object = None
    """The one that is calling."""

    def __init__(
        self,
        func: Attention,
        q: Any,
        k: Any,
        v: Any,
        heads: int,
        mask: Tensor | None = None,
        attn_precision: torch.dtype | None = None,
        skip_reshape: bool = False,
        skip_output_reshape: bool = False,
        **keywords: Any,
    ) -> None:
        self.func, self.given, self.heads, self.given_mask = func, (q, k, v), heads, mask
        self.precision, self.keywords = attn_precision, keywords
        self.heads_split, self.output_split = skip_reshape, skip_output_reshape
        self.options: Mapping[str, Any] = keywords.get("transformer_options") or {}
        self._boxed = not isinstance(q, Tensor)
        q, k, _ = self.tensors()
        self.device, self._dtype = q.device, q.dtype
        queries, keys = q.shape, k.shape
        self.tokens, self.keys = queries[-2], keys[-2]
        if not skip_reshape and keys[0] != queries[0]:
            self.keys = self.keys * keys[0] // queries[0]  # the host's reading, for HyperTile
        self.scale, self.is_self_attention = keywords.get("scale"), self.mark(IS_SELF)
        if "activations_shape" in self.options:
            self.grid = tuple(self.options["activations_shape"][2:]) or None
        self.mask = mask
        while self.mask is not None and self.mask.dim() < 4:  # the batch comes first, then heads
            self.mask = self.mask.unsqueeze(1 if self.mask.dim() == 3 else 0)

    def mark(self, name: str) -> Any:
        return self.keywords.get(name, self.options.get(name))

    def tensors(self) -> QKV:
        q, k, v = self.given
        return (q.peek(), k.peek(), v.peek()) if self._boxed else (q, k, v)

    def qkv(self) -> QKV:
        q, k, v = self.tensors()
        if self.heads_split:
            return q, k, v
        batch, _, width = q.shape
        if k.shape[0] != batch:
            k, v = k.reshape(batch, self.keys, -1), v.reshape(batch, self.keys, -1)
        dim = width // self.heads
        key_heads = k.shape[2] // dim
        return _by_head(q, self.heads), _by_head(k, key_heads), _by_head(v, key_heads)

    def result(self, out: Tensor) -> Tensor:
        if self._boxed:
            self.taken()
        out = out if out.dtype == self._dtype else out.to(self._dtype)
        if self.output_split:
            return out
        batch, heads, tokens, dim = out.shape  # the operators lay it out as [B, T, H, D]
        width = heads * dim
        return out.as_strided((batch, tokens, width), (tokens * width, width, 1))

    def delegate(self) -> Tensor:
        keywords = self._keywords(self.given_mask)
        if self.previous is None:
            return self._backend()(*self.given, self.heads, **keywords)
        takes_boxes: Attention | None = getattr(self.previous, "container_function", None)
        if self._boxed and takes_boxes:
            return takes_boxes(*self.given, self.heads, **keywords)
        return self.previous(self.func, *self.taken(), self.heads, **keywords)

    def rehearse(self, rows: int) -> None:
        q, k, v = self.tensors()
        mask = None if self.mask is None else self.mask[:, :, :rows]
        self._backend()(q[..., :rows, :], k, v, self.heads, **self._keywords(mask))

    def has_chosen_backend(self) -> bool:
        if self.previous or self._backend() is not self.func:
            return True
        if self.func.__name__ == "attention_sub_quad":  # the default where torch's is not
            return bool(sys.modules["comfy.cli_args"].args.use_quad_cross_attention)
        return self.func.__name__ != "attention_pytorch"

    def _backend(self) -> Attention:
        """A checkpoint can name one for each layer, which the host drops under any override."""
        choice = getattr(self.module, "comfy_attention", None)
        return getattr(choice, "function", None) or self.func

    def taken(self) -> list[Tensor]:
        return [x.take() if self._boxed else x for x in self.given]

    def _keywords(self, mask: Tensor | None) -> dict[str, Any]:
        return {
            "mask": mask,
            "attn_precision": self.precision,
            "skip_reshape": self.heads_split,
            "skip_output_reshape": self.output_split,
            **self.keywords,
        }
