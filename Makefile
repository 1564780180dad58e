# demo, bench and wheel build for PYTHON: your own interpreter with torch, or else .venv's.
VENV := $(CURDIR)/.venv
PYTHON ?= $(VENV)/bin/python
BACKEND ?= $(shell $(PYTHON) scripts/best_backend.py)
SOURCES = $(shell find csrc bindings tests -name '*.h' -o -name '*.cpp' -o -name '*.hip' -o -name '*.cu')

# Debian's clang and a small ROCm prefix. The tests always use it; wheels do if there is no ROCm.
export ROCM_PATH ?= $(wildcard /opt/rocm)
OWN_ROCM := $(CURDIR)/.toolchain/rocm
OWN_ROCM_READY := $(OWN_ROCM)/share/hip/version
WITH_OWN_ROCM := ROCM_PATH=$(OWN_ROCM) HIPCXX=clang++-22 \
  HIPFLAGS="--rocm-path=$(OWN_ROCM) -D__AMDGCN_WAVEFRONT_SIZE=32 -Wl,--allow-shlib-undefined -Qunused-arguments" \
  LDFLAGS=-Wl,--allow-shlib-undefined

.PHONY: demo bench test lint format wheel install test-build rdna-toolchain clean

demo: install
	$(PYTHON) -m rdna35_native demo

bench: install
	$(PYTHON) benchmarks/run.py

test: lint test-build
	$(VENV)/bin/pytest

lint: $(VENV)/.dev
	scripts/debian_packages.sh clang-format-22
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	@clang-format-22 --dry-run --Werror $(SOURCES)

format: $(VENV)/.dev
	$(VENV)/bin/ruff format
	$(VENV)/bin/ruff check --fix
	@clang-format-22 -i $(SOURCES)

wheel: $(if $(filter $(VENV)/%,$(PYTHON)),$(VENV)/.torch)
	$(PYTHON) -m pip install --quiet -r requirements/build.txt
	$(MAKE) wheel-$(BACKEND)

wheel-hip: $(if $(ROCM_PATH),,rdna-toolchain)
wheel-hip: BUILD_ENVIRONMENT := $(if $(ROCM_PATH),,$(WITH_OWN_ROCM))
wheel-hip wheel-cuda wheel-cpu: wheel-%:
	rm -f dist/rdna35_native-*-0$*-*.whl
	$(BUILD_ENVIRONMENT) RDNA35_BACKEND=$* $(PYTHON) -m pip wheel . --no-build-isolation --no-deps \
	  --wheel-dir dist --config-settings=build-dir=build/$* --config-settings=wheel.build-tag=0$*

install: wheel
	$(PYTHON) -m pip install --quiet --force-reinstall --no-deps dist/rdna35_native-*-0$(BACKEND)-*.whl

test-build: $(VENV)/.dev rdna-toolchain
	$(WITH_OWN_ROCM) $(VENV)/bin/pip install . --no-build-isolation --no-deps \
	  --config-settings=build-dir=build/test --config-settings=cmake.define.RDNA35_TESTS=ON

rdna-toolchain: $(OWN_ROCM_READY)
	scripts/debian_packages.sh clang-22 clang-tools-22 libclang-rt-22-dev lld-22 llvm-22

$(OWN_ROCM_READY): scripts/rocm_prefix.py | $(VENV)/.dev
	$(VENV)/bin/python scripts/rocm_prefix.py $(OWN_ROCM)

$(VENV)/.torch: requirements/torch.txt
	scripts/debian_packages.sh g++ python3 python3-dev python3-venv
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet -r $<
	touch $@

$(VENV)/.dev: requirements/dev.txt requirements/build.txt $(VENV)/.torch
	$(VENV)/bin/pip install --quiet -r $<
	touch $@

clean:
	rm -rf build dist
