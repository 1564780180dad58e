# NOT YET RUN: this workflow passes actionlint, and that is all that is known of it.
# It compiles with AMD's own toolchain, one wheel for each ROCm. release.yml makes what users install.
name: Wheels for each ROCm

on:
  push:
    tags: ["v*"]
  workflow_dispatch:
    inputs:
      rocm:
        description: Releases of AMD's pip packages, as a JSON list
        default: '["7.14.0"]'

permissions:
  contents: read

jobs:
  rocm:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, windows-2022]
        rocm: ${{ fromJSON(inputs.rocm || '["7.14.0"]') }}
    runs-on: ${{ matrix.os }}
    env:
      CXX: g++-12 # Windows builds use ROCm's clang instead
      RDNA35_BACKEND: hip
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15" # the wheel serves every Python from 3.12
      - uses: ilammy/msvc-dev-cmd@v1
        if: runner.os == 'Windows'
      - name: Install ROCm
        run: >
          python -m pip install --no-cache-dir --index-url https://repo.amd.com/rocm/whl-multi-arch/
          "rocm[libraries,devel]==${{ matrix.rocm }}"
      - name: Build
        run: python -m pip wheel . --no-deps -w dist -v
      - uses: actions/upload-artifact@v7
        with:
          name: rocm${{ matrix.rocm }}-${{ matrix.os }}
          path: dist/*.whl
          if-no-files-found: error

  # The runners have no AMD GPU. The CPU wheel shows that the bindings load and compute.
  cpu:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, windows-2022]
    runs-on: ${{ matrix.os }}
    env:
      CXX: ${{ startsWith(matrix.os, 'windows') && 'clang++' || 'g++-12' }}
      RDNA35_BACKEND: cpu
      TORCH_INDEX: https://download.pytorch.org/whl/cpu
    defaults:
      run:
        shell: pwsh
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12" # the oldest torch has no wheel for the newest Python
      - uses: ilammy/msvc-dev-cmd@v1
        if: runner.os == 'Windows'
      - run: python -m pip install --index-url $env:TORCH_INDEX torch
      - run: python -m pip wheel . --no-deps -w dist -v
      - run: python -m pip install (Get-Item dist/*.whl).FullName
      - name: Check under the newest torch
        run: rdna35 doctor
      - run: python -m pip install --index-url $env:TORCH_INDEX torch==2.9.1
      - name: Check under the oldest torch
        run: rdna35 doctor
      - uses: actions/upload-artifact@v7
        with:
          name: cpu-${{ matrix.os }}
          path: dist/*.whl
          if-no-files-found: error
