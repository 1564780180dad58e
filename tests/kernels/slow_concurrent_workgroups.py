"""Runs concurrent_workgroups.cpp."""

import subprocess

import engines


def run(*arguments):
    # GCC's thread sanitizer cannot start in the widest of Linux's random address layouts.
    command = ["setarch", "-R", engines.BUILD / "tests/concurrent_workgroups", *arguments]
    halting = {"TSAN_OPTIONS": "halt_on_error=1"}
    return subprocess.run(command, env=halting, capture_output=True, text=True)


def test_workgroups_neither_race_nor_do_anything_undefined():
    done = run()
    assert (done.returncode, done.stderr) == (0, "")


def test_a_race_between_two_workgroups_is_reported():
    assert "ThreadSanitizer: data race" in run("racing").stderr
