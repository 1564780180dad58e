"""The files of `make release`, and the Pythons that the tests hand them to."""

import re
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from consumers import ROOT, run

HERE, TOOLCHAIN = Path(__file__).parent, ROOT / ".toolchain"
VERSION = re.search(r'(?m)^version = "(.*)"', (ROOT / "pyproject.toml").read_text())[1]
LINUX_WHEEL = ROOT / f"dist/rdna35_native-{VERSION}-cp312-abi3-manylinux_2_28_x86_64.whl"
WINDOWS_WHEEL = ROOT / f"dist/rdna35_native-{VERSION}-cp312-abi3-win_amd64.whl"
ARCHIVE = ROOT / "dist/rdna35-native-comfyui.zip"
OLDEST_TORCH, NEWEST_TORCH = "2.9.1", "2.16.0"
TEST_PATHS = [ROOT / "tests", ROOT / "tools"]


@dataclass
class Python:
    command: list
    env: dict = field(default_factory=dict)

    def __call__(self, *arguments, **options):
        return run(*self.command, *arguments, env=self.env, **options)

    def passes(self, *tests):
        """How many of the suite's tests ran, all of which passed."""
        printed = self("-m", "pytest", "-q", "-p", "no:cacheprovider", *tests, cwd=ROOT)
        print(printed.splitlines()[-1], file=sys.stderr)
        return int(re.search(r"(\d+) passed", printed)[1])

    def stack(self):
        """torch's release, and the extension's file."""
        program = "import torch, rdna35_native._C as c; print(torch.__version__, c.__file__)"
        version, file = self("-c", program).strip().split(maxsplit=1)
        return version.partition("+")[0], file


def unzip(archive, folder):
    with zipfile.ZipFile(archive) as contents:
        contents.extractall(folder)
    return folder


def linux_python(stack, *paths):
    python = TOOLCHAIN / f"{stack}-torch/bin/python"
    return Python([python], {"PYTHONPATH": ":".join(map(str, paths))})


def with_linux_wheel(stack, folder):
    site = folder / "site packages"  # HIP 6 trips on a space
    linux_python(stack)("-m", "pip", "install", "--no-deps", "--target", site, LINUX_WHEEL)
    return linux_python(stack, site, *TEST_PATHS)
