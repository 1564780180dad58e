"""Native sparse attention for diffusion models. Importing this registers torch.ops.rdna35."""

import torch  # noqa: F401  (first: the extension uses the libraries that torch loads)

from . import _registration  # noqa: F401
from ._C import BLOCK, MAX_TOKENS
from .devices import BuildInfo, build_info, engine_for
from .ops import Routes, block_diagonal, pisa, pisa_routes

__all__ = [
    "BLOCK",
    "MAX_TOKENS",
    "BuildInfo",
    "Routes",
    "block_diagonal",
    "build_info",
    "engine_for",
    "pisa",
    "pisa_routes",
]
