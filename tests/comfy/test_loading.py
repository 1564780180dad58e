"""Loading the pack beside a package that is missing, broken or out of date."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import comfy.ldm.modules.attention
import nodes
import pytest
import torch

import host
import pack
import rdna35_native
from rdna35_native.comfy import installation
from rdna35_native.runtime import native_sources
from tiny import ANIMA

PATCHES = "RDNA35SparseAttention", "RDNA35PatchAnimaPISAAttention", "RDNA35PatchModelAttention"
INSTALLED = Path(rdna35_native.__file__).parent


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A clone in custom_nodes, which the host has not loaded yet."""
    clone = tmp_path / "custom_nodes/rdna35-native v0.2"
    for folder in ("python", *native_sources.FOLDERS):
        shutil.copytree(host.REPOSITORY / folder, clone / folder)
    for file in ("__init__.py", "__main__.py"):
        shutil.copy(host.REPOSITORY / file, clone)
    monkeypatch.setattr(nodes, "NODE_CLASS_MAPPINGS", {})
    monkeypatch.setattr(installation, "_out_of_date", [])
    return clone


def load(clone, monkeypatch):
    assert asyncio.run(nodes.load_custom_node(str(clone)))
    assert nodes.NODE_CLASS_MAPPINGS.keys() == pack.NODES.keys()
    monkeypatch.setattr(pack, "NODES", nodes.NODE_CLASS_MAPPINGS)


def globals_of_the_host():
    backends = torch.backends.cudnn.enabled, torch.backends.cuda.flash_sdp_enabled()
    attention = (
        dict(vars(comfy.ldm.modules.attention)),
        torch.nn.functional.scaled_dot_product_attention,
    )
    return list(sys.path), dict(os.environ), backends, attention, torch.get_rng_state().tolist()


@pytest.mark.parametrize("package", ["absent", "without nodes", "broken extension"])
def test_every_node_loads_and_says_what_to_do(package, clone, tmp_path, monkeypatch):
    site = tmp_path / "site-packages/rdna35_native"
    shutil.copytree(clone / "python/rdna35_native", site)
    if package == "broken extension":
        (site / "_C.abi3.so").write_text("built for another torch")
    else:
        shutil.rmtree(site if package == "absent" else site / "comfy")
    for name in [name for name in sys.modules if name.partition(".")[0] == "rdna35_native"]:
        monkeypatch.delitem(sys.modules, name)
    others = [entry for entry in sys.path if Path(entry) != INSTALLED.parent]
    monkeypatch.setattr(sys, "path", [str(site.parent), *others])
    monkeypatch.setattr(torch.library, "custom_op", unregistered)
    before = globals_of_the_host()
    try:
        load(clone, monkeypatch)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "rdna35_native"]:
            del sys.modules[name]
    assert globals_of_the_host() == before

    cause = "does not load" if package == "broken extension" else "is missing"
    texts = [pack.report(ANIMA.model), pack.run("RDNA35BlockAttentionDiagnostics")[0]]
    texts += [pack.run(name, tokens=64)[0] for name in pack.NODES if "Benchmark" in name]
    for name in PATCHES:
        model, info = pack.run(name, model=ANIMA.model)
        assert model is ANIMA.model
        texts.append(info)
    for text in texts:
        assert cause in text
        assert "unzip rdna35-native-comfyui.zip into custom_nodes" in text


def test_an_older_python_is_named(clone, monkeypatch, caplog):
    monkeypatch.setattr(sys, "version_info", (3, 11, 9))
    assert not asyncio.run(nodes.load_custom_node(str(clone)))
    assert "needs Python 3.12 or later" in caplog.text


def unregistered(name, real=torch.library.custom_op, **options):
    """A second copy of the package must not replace the operator that other tests use."""
    return real(f"{name}_of_a_copy", **options)


@pytest.mark.parametrize(
    ("file", "warning"),
    [
        ("python/rdna35_native/ops.py", "differs from the clone"),
        ("csrc/hip/engine.h", "built from other sources"),
        ("bindings/new.h", "built from other sources"),
    ],
)
def test_a_clone_that_is_ahead_of_the_package_says_so(file, warning, clone, monkeypatch, caplog):
    with (clone / file).open("a") as pulled:
        pulled.write("NEW = 1\n")
    load(clone, monkeypatch)
    model, info = pack.run("RDNA35SparseAttention", model=ANIMA.model)
    assert model is not ANIMA.model
    for text in info, pack.report(model), caplog.text:
        assert warning in text


@pytest.mark.parametrize("order", [1, -1], ids=["it loads later", "it loads first"])
def test_another_pack_with_the_same_ids_is_named(order, clone, monkeypatch, caplog):
    other = clone.with_name("older.py")
    other.write_text('NODE_CLASS_MAPPINGS = {"RDNA35PatchModelAttention": type("Old", (), {})}')
    for path in [clone, other][::order]:
        assert asyncio.run(nodes.load_custom_node(str(path)))
    said = pack.run("RDNA35SparseAttention", model=ANIMA.model)[1] if order == 1 else caplog.text
    assert "custom_nodes.older has nodes with the same ids" in said


def test_windows_line_ends_are_no_difference(clone, monkeypatch):
    for file in [*clone.rglob("*.py"), *clone.rglob("*.h")]:
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    load(clone, monkeypatch)
    assert installation.warnings() == []
