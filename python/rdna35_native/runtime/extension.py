"""Loads the compiled extension, or says why it cannot be loaded and what to do."""

import importlib
import os
import re
import shlex
import subprocess
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from types import ModuleType

import torch  # first: the extension uses the libraries that torch loads

from . import native_sources

PACKAGE = Path(__file__).parents[1]
OLDEST_TORCH = (2, 9)


def version() -> str | None:
    """Such as "0.3.0" or "0.3.0+rocm7.2"; None in a clone that is not installed."""
    places = [str(PACKAGE.parent), *sys.path]  # the ComfyUI archive is not on the path
    found = metadata.distributions(name="rdna35-native", path=places)
    return next((distribution.version for distribution in found), None)


def build_advice(targets: Sequence[str] = ()) -> str:
    """How to get a build for this interpreter's torch and, if given, for these gfx targets."""
    command = [sys.executable, "-m", "pip", "install", "--no-deps", "--force-reinstall", "."]
    if targets:
        command += ["-C", f"cmake.define.RDNA35_HIP_TARGETS={','.join(targets)}"]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    first = "" if torch.version.hip else "For an AMD GPU, first install a ROCm build of torch. "
    return (
        f"{first}A release needs no compiler, and serves Python 3.12 and later: install its wheel "
        "or, for ComfyUI, unzip rdna35-native-comfyui.zip into custom_nodes in place of this pack. "
        f"To compile instead, run this in a clone of rdna35-native: {join(command)}"
    )


def staleness(clone: Path) -> str | None:
    """A warning if the kernels that run were built from other sources than that clone's."""
    if module and native_sources.fingerprint(clone) not in (None, module.SOURCES):
        return (
            f"The kernels of rdna35-native were built from other sources than those in {clone}. "
            f"{build_advice()}"
        )
    return None


def watch_for_cancelling(raise_if_cancelled: Callable[[], None]) -> None:
    """Long calls on the CPU ask it ten times a second, and end with the type that it raises."""
    if module:
        vars(module)["raise_if_cancelled"] = raise_if_cancelled


def _problem(installed: str) -> str | None:
    """What can be told before loading. A HIP build links no runtime, so it suits any torch."""
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < OLDEST_TORCH:
        return (
            "it needs torch 2.9 or later. Upgrade torch with the --index-url that it came from: "
            "without one, pip would replace a ROCm build."
        )
    if "+cu" in installed and torch.version.hip:
        return f"it is built for CUDA, but torch is built for ROCm. {build_advice()}"
    return None


def _load() -> tuple[ModuleType | None, str | None]:
    installed = version()
    problem = _problem(installed or "")
    if not problem:
        try:
            return importlib.import_module(".._C", __package__), None
        except ModuleNotFoundError:
            problem = f"its compiled extension is missing for this Python. {build_advice()}"
        except ImportError as error:
            problem = f"its compiled extension does not load ({error}). {build_advice()}"
    name = f"rdna35-native {installed}" if installed else "rdna35-native"
    return None, f"{name} cannot run beside torch {torch.__version__}: {problem}"


module, failure = _load()
if PACKAGE.parent.name == "python" and (_stale := staleness(PACKAGE.parents[1])):
    warnings.warn(_stale, stacklevel=1)  # an editable install, after a pull
