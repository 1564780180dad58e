"""What a build chooses, on stand-ins for each kind of machine."""

import os
from email import message_from_string

import pytest

import build_backend
import toolchain
from consumers import ROOT

TORCH = """
import atexit
from types import SimpleNamespace as Names
print("a warning", end="")
atexit.register(print, "HIP's buffered printf")
version = Names(hip={hip!r})
cuda = Names(is_available=lambda: {gpu} is not None, get_device_capability=lambda: {gpu})
"""
ROCM_SDK = """
import pathlib, sys
root = pathlib.Path(__file__).parent / "_rocm_sdk_devel"
print("7.2.1" if sys.argv[1] == "version" else root if root.exists() else sys.exit(1))
"""


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def rocm(root, hip, release=None, compilers="lib/llvm/bin", libraries="lib"):
    config = root / libraries / "cmake/hip-lang/hip-lang-config-version.cmake"
    write(config, f'# A comment\nset(PACKAGE_VERSION "{hip}")\n')
    write(root / compilers / "clang++")
    if release:
        write(root / ".info/version", f"{release}\n")
    return root


class Machine:
    """An interpreter whose packages are those in `site`, and a system folder."""

    def __init__(self, folder):
        self.site, self.system, self.driver = folder / "site", folder / "opt/rocm", folder / "kfd"
        write(self.site / "rocm_sdk.py", "raise ImportError")
        write(self.site / "torch/__init__.py", "raise ImportError")
        self.python = write(
            folder / "python",
            f'#!/bin/sh\ncd "{self.site}" && exec "{toolchain.sys.executable}" -B -S "$@"\n',
        )

    def torch(self, hip=None, gpu=None):
        write(self.site / "torch/__init__.py", TORCH.format(hip=hip, gpu=gpu))

    def pip_packages(self):
        write(self.site / "rocm_sdk.py", ROCM_SDK)
        return self.site / "_rocm_sdk_devel"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path / "Zoë's machine")
    monkeypatch.setattr(os, "environ", {"PATH": os.defpath})
    monkeypatch.setattr(toolchain.sys, "executable", str(machine.python))
    monkeypatch.setattr(toolchain, "SYSTEM_ROCMS", [machine.system])
    monkeypatch.setattr(toolchain, "AMD_DRIVERS", [machine.driver])
    toolchain.installed_torch.cache_clear()
    return machine


@pytest.mark.parametrize(
    ("layout", "tag"),
    [
        ({"hip": "7.15.26333", "release": "10.0.0"}, "rocm10.0"),
        ({"hip": "7.1.52802", "release": "7.10.0"}, "rocm7.10"),
        ({"hip": "7.0.51831", "release": "7.0.2-56", "compilers": "llvm/bin"}, "rocm7.0"),
        ({"hip": "7.1.51803", "compilers": "bin"}, "rocm7.1"),
        ({"hip": "7.2.26015", "compilers": "bin", "libraries": "lib64"}, "rocm7.2"),
        ({"hip": "7.2.26015", "compilers": "bin", "libraries": "lib/x86_64-linux-gnu"}, "rocm7.2"),
    ],
)
def test_a_rocm_torch_gets_the_hip_backend_even_with_no_gpu(machine, layout, tag):
    machine.torch(hip="7.1.25424")
    rocm(machine.system, **layout)
    chosen = toolchain.choose()
    assert (chosen.backend, chosen.tag) == ("hip", tag)
    assert chosen.environment["HIPCXX"].startswith(str(machine.system))


def test_pip_packages_come_before_the_system_and_rocm_path_before_both(machine, tmp_path):
    machine.torch(hip="7.2.1")
    rocm(machine.system, "7.0.1")
    os.environ["HIP_PATH"] = str(machine.system)
    root = rocm(machine.pip_packages(), "7.2.1")
    (root / "lib/llvm/amdgcn/bitcode").mkdir(parents=True)
    assert toolchain.choose().environment == {
        "ROCM_PATH": str(root),
        "HIP_PATH": str(root),
        "HIPCXX": str(root / "lib/llvm/bin/clang++"),
        "HIP_DEVICE_LIB_PATH": str(root / "lib/llvm/amdgcn/bitcode"),
    }
    os.environ["ROCM_PATH"] = str(rocm(tmp_path / "chosen", "7.1.1"))
    assert toolchain.choose().tag == "rocm7.1"


def test_a_hip_of_another_major_version_is_never_used(machine):
    machine.torch(hip="7.2.1")
    os.environ["ROCM_PATH"] = str(rocm(machine.system, "6.4.1"))
    with pytest.raises(SystemExit, match=r"of HIP 7, as your torch.*Found: HIP 6\.4 in"):
        toolchain.choose()
    root = machine.pip_packages()
    with pytest.raises(SystemExit, match=r'pip install "rocm\[devel\]==7\.2\.1"'):
        toolchain.choose()
    rocm(root, "7.2.1")
    assert toolchain.choose().tag == "rocm7.2"


def test_a_visual_studio_that_rocm_cannot_use_is_refused(machine, monkeypatch):
    machine.torch(hip="7.2.1")
    rocm(machine.system, "7.2.1")
    monkeypatch.setattr(toolchain, "WINDOWS", True)
    os.environ["VCTOOLSVERSION"] = "14.44.35207"
    assert toolchain.choose().tag == "rocm7.2"
    os.environ["VCTOOLSVERSION"] = "14.51.36231"
    with pytest.raises(SystemExit, match=r"(?s)<cmath> of MSVC 14\.51.*-vcvars_ver=14\.44"):
        toolchain.choose()
    rocm(machine.system, "7.15.26333", "10.0.0")
    assert toolchain.choose().tag == "rocm10.0"


def test_a_python_without_headers_is_sent_to_the_release(machine, monkeypatch):
    monkeypatch.setattr(toolchain.sysconfig, "get_path", lambda name: machine.site)
    with pytest.raises(SystemExit, match=r"(?s)no Python\.h.*need no compiler"):
        toolchain.choose()


def test_without_torch_the_machine_decides(machine):
    assert toolchain.choose().tag == "cpu"
    write(machine.driver)
    with pytest.raises(SystemExit, match=r"(?s)Found: none.*RDNA35_BACKEND=cpu"):
        toolchain.choose()
    rocm(machine.system, "6.4.1")
    assert toolchain.choose().tag == "rocm6.4"


@pytest.mark.parametrize(("gpu", "tag"), [(None, "cpu"), ((8, 9), "cpu"), ((9, 0), "cu130")])
def test_another_torch_gets_hip_only_on_request(machine, tmp_path, gpu, tag):
    machine.torch(gpu=gpu)
    rocm(machine.system, "6.4.1")
    nvcc = write(tmp_path / "nvcc", "#!/bin/sh\necho 'Cuda compilation tools, release 13.0, V13'")
    os.environ["CUDACXX"] = str(nvcc)
    assert toolchain.choose().tag == tag
    os.environ["RDNA35_BACKEND"] = "hip"
    assert toolchain.choose().tag == "rocm6.4"
    with pytest.raises(SystemExit, match="must be hip, cuda or cpu, not 'rocm'"):
        toolchain.choose("rocm")


def test_the_metadata_names_the_rocm_and_asks_for_no_torch(machine, tmp_path, monkeypatch):
    machine.torch(hip="7.2.1")
    rocm(machine.system, "7.2.1")
    monkeypatch.chdir(ROOT)
    name = build_backend.prepare_metadata_for_build_wheel(str(tmp_path))
    metadata = message_from_string((tmp_path / name / "METADATA").read_text())
    assert "Requires-Dist" not in metadata
    version = metadata["Version"]
    assert version.endswith("+rocm7.2")
    assert name == f"rdna35_native-{version}.dist-info"
