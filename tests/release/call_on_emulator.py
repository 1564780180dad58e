"""One head of Anima's call, from the installed binary through its GPU path to the emulator.

usage: call_on_emulator.py HIP_VERSION TARGET [TORCH_HIP]

Without TORCH_HIP, a stand-in for that library, the stream comes from Python.
"""

import ctypes
import sys

import torch

import emulator
import rocm_torch

hip_version, target, *torch_hip = sys.argv[1:]
emulator.runtime.hip_major = int(hip_version.partition(".")[0])
hip = emulator.runtime.library()
for library in torch_hip:
    ctypes.CDLL(library)


def map_as_nan(address, size):
    ctypes.memset(address, 0xFF, size)
    hip.emulator_map(address, size, True)


def main():
    rocm_torch.pose(hip_version, map_as_nan)
    from cases import assert_pisa_matches
    from engines import Engine
    from rdna35_native.measure.inputs import picture_like

    qkv = picture_like(1, 1, (96, 96), 128, torch.device("cpu"))
    with emulator.device(target) as launches, emulator.mapped(read=qkv):
        for method in "hyd", "anchored":
            assert_pisa_matches(Engine(torch.ops.rdna35), *qkv, grid=(96, 96), method=method)
    stream = rocm_torch.EXPORTED_STREAM if torch_hip else rocm_torch.PYTHON_STREAM
    assert {launch.stream for launch in launches} == {stream}


main()
