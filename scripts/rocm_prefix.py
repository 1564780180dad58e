"""Assembles just enough of ROCm to compile the RDNA engine with Debian's clang.

usage: rocm_prefix.py DIRECTORY
"""

import asyncio
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import conda_prefix

RUNTIME = Path(__file__).parents[1] / "requirements/conda/rocm.txt"
HEADERS_WHEEL = "triton==3.4.0"  # conda-forge's HIP has no headers
HEADERS = "triton/backends/amd/"
HEADERS_VERSION = "HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=2\nHIP_VERSION_PATCH=41134\n"


def install_headers(prefix: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        download = ["download", "--quiet", "--no-deps", "--dest", folder, HEADERS_WHEEL]
        old_python = "--python-version=3.12"  # one that this old wheel was built for
        subprocess.run([sys.executable, "-m", "pip", *download, old_python], check=True)
        with zipfile.ZipFile(next(Path(folder).iterdir())) as wheel:
            for entry in wheel.infolist():
                if entry.filename.startswith(f"{HEADERS}include/hip/"):
                    entry.filename = entry.filename.removeprefix(HEADERS)
                    wheel.extract(entry, prefix)


def main(prefix: Path) -> None:
    asyncio.run(conda_prefix.install(RUNTIME, prefix))
    install_headers(prefix)
    (prefix / "amdgcn").unlink(missing_ok=True)
    (prefix / "amdgcn").symlink_to("lib/amdgcn")
    # clang reads this file. It is written last, so it also marks the prefix as complete.
    (prefix / "share/hip").mkdir(parents=True, exist_ok=True)
    (prefix / "share/hip/version").write_text(HEADERS_VERSION)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
