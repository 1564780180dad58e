import re
import subprocess
import sys
from pathlib import Path

import rdna35_native
from rdna35_native import __main__ as command_line
from rdna35_native._measure import picture_like


def test_info_names_the_engine_of_each_device():
    command = [Path(sys.executable).with_name("rdna35"), "info"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert re.search(rf"^cpu \(.*\): cpu {rdna35_native.build_info().cpu_isa}$", printed, re.M)


def test_the_demo_reports_time_and_error(monkeypatch, capsys):
    def smaller(batch, heads, grid, dim, device):
        return picture_like(1, 1, grid, 64, device)

    monkeypatch.setattr(command_line, "picture_like", smaller)
    command_line.demo()
    row = re.search(r"^pisa +[\d.]+ ms +[\d.]+ ms +([\d.]+)$", capsys.readouterr().out, re.M)
    assert 0 < float(row[1]) < 0.2


def test_a_device_without_an_engine():
    assert rdna35_native.engine_for("meta") is None
