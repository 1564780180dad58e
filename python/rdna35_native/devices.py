"""What this build holds, and which engine a device gets."""

from dataclasses import dataclass

import torch

from . import _C


@dataclass(frozen=True)
class BuildInfo:
    gpu_engine: str | None
    gpu_targets: tuple[str, ...]
    cpu_isa: str


def build_info() -> BuildInfo:
    return BuildInfo(_C.gpu_engine() or None, tuple(_C.gpu_targets()), _C.cpu_isa())


def engine_for(device: torch.device | str) -> str | None:
    """Such as "rdna gfx1151" or "cpu avx512"; None if this build cannot run on the device."""
    device = torch.device(device)
    if device.type == "cpu":
        return f"cpu {_C.cpu_isa()}"
    if device.type != "cuda" or not torch.cuda.is_available():
        return None
    index = torch.cuda.current_device() if device.index is None else device.index
    architecture = _C.gpu_architecture(index)
    return f"{_C.gpu_engine()} {architecture}" if architecture in _C.gpu_targets() else None
