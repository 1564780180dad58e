"""One way to call every engine, so that they all get the same cases."""

import contextlib
import functools
import os
from pathlib import Path
from unittest import mock

import pytest
import torch

import rdna35_native
from rdna35_native.ops import flat_ranges

BUILD = Path(os.environ.get("RDNA35_TEST_BUILD", Path(__file__).parents[1] / "build/test"))
EMULATED_LIBRARY = BUILD / "tests/libemulated_ops.so"
CPU = ("avx512", "avx2", "portable")
_TARGETS = BUILD / "code_objects/targets.txt"
BUILT = _TARGETS.read_text().split() if _TARGETS.exists() else ["gfx1151", "gfx1201"]
EMULATED = tuple(target for target in ("gfx1151", "gfx1100", "gfx1201") if target in BUILT)
GPU = ("gpu",) if rdna35_native.engine_for("cuda") else ()


class Engine:
    def __init__(self, ops, launches=None):
        self.ops, self.launches = ops, launches

    def _call(self, name, *tensors, **options):
        flat = {key: flat_ranges(x) if "ranges" in key else x for key, x in options.items()}
        return getattr(self.ops, name)(*tensors, **flat)

    attention = functools.partialmethod(_call, "attention")
    report = functools.partialmethod(_call, "attention_report")
    pisa = functools.partialmethod(_call, "pisa")
    routes = functools.partialmethod(_call, "pisa_routes")
    blocks = functools.partialmethod(_call, "pisa_blocks")
    groups = functools.partialmethod(_call, "pisa_groups")
    block_sparse = functools.partialmethod(_call, "block_sparse")
    block_diagonal = functools.partialmethod(_call, "block_diagonal")


@functools.cache
def emulated_ops():
    torch.ops.load_library(EMULATED_LIBRARY)
    return torch.ops.rdna35_emulated


@contextlib.contextmanager
def selected(name):
    """Tensors made inside the block are where the engine needs them."""
    if name == "gpu":
        with torch.device("cuda"):
            yield Engine(torch.ops.rdna35)
    elif name in CPU:
        with mock.patch.dict(os.environ, RDNA35_CPU_ISA=name):
            if rdna35_native.engine_for("cpu") != f"cpu {name}":
                pytest.skip(f"this processor has no {name}")
            yield Engine(torch.ops.rdna35)
    else:
        import emulator  # GPU machines can run their own tests without its dependencies

        with emulator.device(name) as launches:
            yield Engine(emulated_ops(), launches)
