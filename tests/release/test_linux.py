"""The released Linux wheel."""

import os
import re

import pytest

import emulator
import engines
from consumers import needed, run, symbols
from emulator import code_object
from released import (
    ARCHIVE,
    HERE,
    LINUX_WHEEL,
    NEWEST_TORCH,
    OLDEST_TORCH,
    TOOLCHAIN,
    WINDOWS_WHEEL,
    linux_python,
    unzip,
    with_linux_wheel,
)

TARGETS = [f"gfx{n}" for n in (*range(1100, 1104), *range(1150, 1154), 1200, 1201)]


@pytest.fixture
def binary(tmp_path):
    return unzip(LINUX_WHEEL, tmp_path) / "rdna35_native/_C.abi3.so"


def torch_hip(folder):
    library, runtime = folder / "libtorch_hip.so", engines.BUILD / "tests/emulator/libamdhip64.so.7"
    flags = "-shared", "-fPIC", "-D__HIP_PLATFORM_AMD__", f"-I{TOOLCHAIN}/rocm/include"
    run("g++", *flags, HERE / "stand_ins/torch_hip.cpp", runtime, "-o", library)
    return library


def test_it_needs_only_torch_and_the_c_library(binary):
    system = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "libgcc_s.so.1"}
    assert needed(binary) - system - {"ld-linux-x86-64.so.2"} == {"libtorch_cpu.so"}
    assert "PATH" not in run("objdump", "--private-headers", binary)


def test_it_holds_the_machine_code_that_the_suite_ran(binary):
    released = {code.elf: target for target, code in code_object.from_file(binary)}
    tested = [
        (code.elf in released, target)
        for target, code in code_object.from_file(engines.EMULATED_LIBRARY)
        if target in released.values()
    ]
    assert {target for _, target in tested} >= {"gfx1100", "gfx1150", "gfx1151", "gfx1201"}
    assert [target for same, target in tested if not same] == []


def test_every_target_has_its_kernels_with_no_scratch_up_to_128_channels(binary):
    kernels = emulator.kernel_resources(binary)
    asked_for = re.findall(r"gfx\d+", os.environ.get("TARGETS", ""))  # make's, for a quick trial
    assert {kernel.target for kernel in kernels} == set(asked_for or TARGETS)
    assert [k for k in kernels if k.scratch_bytes and int(k.name.rpartition("_")[2]) <= 128] == []


def test_a_real_hip_runtime_exports_what_it_looks_up(binary):
    looked_up = set(re.findall(r"(?m)^hip[A-Z]\w+$", run("strings", binary)))
    exported = symbols(TOOLCHAIN / "rocm/lib/libamdhip64.so.6")
    assert "hipModuleLaunchKernel" in looked_up
    assert looked_up <= {symbol.partition("@")[0] for symbol in exported}


def test_it_computes_on_glibc_2_28(tmp_path):
    python = with_linux_wheel("oldest", tmp_path)
    glibc = TOOLCHAIN / "release-sdk/x86_64-conda-linux-gnu/sysroot/lib64"
    python.command[:0] = glibc / "ld-linux-x86-64.so.2", "--library-path", glibc
    printed = python("-m", "rdna35_native", "doctor")
    assert "glibc2.28" in printed
    assert "ready, engine cpu" in printed


def test_the_archive_holds_the_files_of_both_wheels(tmp_path):
    bundled = unzip(ARCHIVE, tmp_path) / "rdna35-native/python/rdna35_native"
    wheels = tmp_path / "wheels"
    for wheel in LINUX_WHEEL, WINDOWS_WHEEL:
        unzip(wheel, wheels)
    run("diff", "--recursive", bundled, wheels / "rdna35_native")


@pytest.mark.parametrize(("stack", "torch"), [("oldest", OLDEST_TORCH), ("newest", NEWEST_TORCH)])
def test_the_operators_pass_their_tests(stack, torch, tmp_path):
    python = with_linux_wheel(stack, tmp_path)
    assert python.stack() == (torch, f"{tmp_path}/site packages/rdna35_native/_C.abi3.so")
    one_engine = "not gfx and not avx512 and not portable and not cpp_api"
    assert python.passes("tests/kernels", "tests/torch", "-k", one_engine) > 300


@pytest.mark.parametrize("target", ["gfx1151", "gfx1201"])
@pytest.mark.parametrize(("stack", "hip"), [("oldest", "6.4.43482"), ("newest", "7.15.26333")])
def test_a_head_of_anima_matches_the_reference_on_rdna(stack, hip, target, tmp_path):
    # The newest is a CUDA build, whose own getter of the stream would fail without a GPU.
    libraries = [torch_hip(tmp_path)] if stack == "newest" else []
    with_linux_wheel(stack, tmp_path)(HERE / "call_on_emulator.py", hip, target, *libraries)


@pytest.mark.parametrize("version", ["2.9.1+rocm7.2.0", "2.10.0a0+rocm7.10.0a20251015"])
def test_pip_keeps_a_rocm_torch(version, tmp_path):
    linux_python("newest")("-m", "venv", tmp_path)
    (site,) = tmp_path.glob("lib/python3.??/site-packages")
    (site / f"torch-{version}.dist-info").mkdir()
    metadata = f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n"
    (site / f"torch-{version}.dist-info/METADATA").write_text(metadata)
    pip = tmp_path / "bin/pip"
    run(pip, "install", "--upgrade", "--upgrade-strategy=eager", LINUX_WHEEL)
    assert f"torch=={version}" in run(pip, "list", "--format=freeze").split()
