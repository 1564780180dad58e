"""The command line: `rdna35 info` and `rdna35 demo`."""

import argparse
from functools import partial
from importlib.metadata import version

import torch
import torch.nn.functional as F

from . import build_info, engine_for, pisa
from ._measure import hardware, picture_like, time_calls


def devices() -> list[torch.device]:
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return [*gpus, torch.device("cpu")]


def info() -> None:
    """Show what this build holds and what each device would run."""
    build = build_info()
    print(f"rdna35-native {version('rdna35-native')}, torch {torch.__version__}")
    print("GPU engine:", build.gpu_engine or "none", *build.gpu_targets)
    for device in devices():
        print(f"{device} ({hardware(device)}): {engine_for(device) or 'not in this build'}")


def demo() -> None:
    """Run Anima's attention call beside dense SDPA, on the best device."""
    device = next(filter(engine_for, devices()))
    print(f"Measured on {hardware(device)}, engine {engine_for(device)}")
    print("bf16, B=2, H=16, T=9216, D=128, grid 96x96, 23 of 144 blocks exact; synthetic inputs")
    qkv = picture_like(2, 16, (96, 96), 128, device)
    sparse = partial(pisa, *qkv, grid=(96, 96))
    dense = partial(F.scaled_dot_product_attention, *qkv)
    ours, theirs = time_calls([sparse, dense], device)
    want = dense().float()
    error = (sparse().float() - want).norm() / want.norm()
    print(f"{'':12}{'first call':>14}{'median':>14}{'error':>9}")
    print(f"{'dense SDPA':12}{theirs.first_ms:11.2f} ms{theirs.median_ms:11.2f} ms{'-':>9}")
    print(f"{'pisa':12}{ours.first_ms:11.2f} ms{ours.median_ms:11.2f} ms{error:9.3f}")
    print(f"pisa is {theirs.median_ms / ours.median_ms:.1f}x as fast; error is relative L2 to SDPA")


def main() -> None:
    parser = argparse.ArgumentParser(prog="rdna35", description="Native sparse attention.")
    commands = parser.add_subparsers(required=True, dest="command")
    for command in (info, demo):
        commands.add_parser(command.__name__, help=command.__doc__).set_defaults(run=command)
    parser.parse_args().run()


if __name__ == "__main__":
    main()
