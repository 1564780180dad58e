"""Runs the cases of cpp_api.cpp."""

import subprocess

import pytest

import engines


@pytest.mark.parametrize(
    "case",
    [
        "attention",
        "tolerance",
        "block_mask",
        "masks_and_routes",
        "strides",
        "interruption",
        "refusals",
        "workspace",
        "head_groups",
    ],
)
def test_cpp_api(case):
    done = subprocess.run([engines.BUILD / "tests/cpp_api", case], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
