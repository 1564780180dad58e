# demo, bench, wheel and install build for PYTHON: your own interpreter with torch, or else .venv's.
VENV := $(CURDIR)/.venv
PYTHON ?= $(VENV)/bin/python
BACKEND ?= $(shell $(PYTHON) scripts/toolchain.py backend)
SOURCES = $(shell find benchmarks cmake csrc bindings examples tests tools -name '*.h' -o -name '*.cpp' -o -name '*.hip' -o -name '*.cu')
FROM_SOURCE := . --no-build-isolation --no-deps
TOOLCHAIN := $(CURDIR)/.toolchain
COMFY_HOST := .toolchain/comfyui/main.py
LAST_WHEEL := build/last-wheel
PYTEST := OMP_NUM_THREADS=1 $(VENV)/bin/pytest -q --numprocesses auto --maxprocesses 8
# FULL=1, as in test-all, compiles every width, and every target that the tests emulate.
QUICK_TARGETS := gfx1151,gfx1201
FULL_TARGETS := gfx1100,gfx1150,$(QUICK_TARGETS)
TEST_TARGETS = $(if $(FULL),$(FULL_TARGETS),$(QUICK_TARGETS))
TEST_WIDTHS = $(if $(FULL),,-include $(CURDIR)/tests/some_widths.h)
# Builds that compile a file with the same flags then compile it only once.
WITH_CCACHE := CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_HIP_COMPILER_LAUNCHER=ccache \
  CCACHE_DIR=$(TOOLCHAIN)/ccache CCACHE_BASEDIR=$(CURDIR)
CK_TILE := $(TOOLCHAIN)/ck_tile/aiter_meta/3rdparty/composable_kernel/include
# For the builds that pip does not drive.
WITH_TOOLS := PATH=$(VENV)/bin:$$PATH $(WITH_CCACHE)
CONFIGURE := $(WITH_TOOLS) cmake -G Ninja --log-level=WARNING -Wno-unused-cli \
  -DCMAKE_COMPILE_WARNING_AS_ERROR=ON -DRDNA35_CK_TILE_DIR=$(CK_TILE)
BUILD := $(WITH_TOOLS) cmake --build
VENV_TORCH = $$(echo $(VENV)/lib/python*/site-packages/torch)
UV := $(TOOLCHAIN)/uv/bin/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode --python
PIP_FOR_3_12 := $(VENV)/bin/pip install --quiet --no-deps --no-compile --only-binary :all: \
  --python-version 3.12

# A small ROCm prefix for Debian's clang. The tests always use it; wheels do if there is no ROCm.
OWN_ROCM := $(TOOLCHAIN)/rocm
OWN_ROCM_READY := $(OWN_ROCM)/share/hip/version
OWN_HIP_FLAGS := --rocm-path=$(OWN_ROCM) -Wl,--allow-shlib-undefined -Qunused-arguments
with_clang = ROCM_PATH=$(OWN_ROCM) HIPCXX=clang++-$(1) LDFLAGS=-Wl,--allow-shlib-undefined \
  HIPFLAGS="$(OWN_HIP_FLAGS) $(2)"
WITH_CLANG_19 := $(call with_clang,19)
CLANG_22_FLAGS := -D__AMDGCN_WAVEFRONT_SIZE=32
WITH_CLANG_22 := $(call with_clang,22,$(CLANG_22_FLAGS))

.PHONY: demo bench install wheel lint format clean
.PHONY: test test-build test-comfy compile-hopper clang-19 clang-22

demo: install
	$(PYTHON) -m rdna35_native demo

bench: install
	$(PYTHON) -m pip install --quiet -r requirements/bench.txt
	folder=$$(cat $(LAST_WHEEL)/folder) && \
	  $(PYTHON) -m cmake --build $$folder --target rdna35_benchmark && \
	  $(PYTHON) benchmarks/run.py --cpp $$folder/benchmarks/librdna35_benchmark.so $(BENCH)

install: wheel
	$(PYTHON) -m pip install --quiet --force-reinstall --no-deps $(LAST_WHEEL)/*.whl

wheel: $(if $(filter $(VENV)/%,$(PYTHON)),$(VENV)/.torch)
	$(PYTHON) -m pip install --quiet -r requirements/build.txt
	$(if $(filter hip cuda cpu,$(BACKEND)),,$(error BACKEND must be hip, cuda or cpu))
	$(MAKE) wheel-$(BACKEND)$(if $(filter hip,$(BACKEND)),$(if $(HAS_ROCM),,-own))

HAS_ROCM = $(ROCM_PATH)$(shell $(PYTHON) scripts/toolchain.py rocm)
wheel-hip-own: clang-22
	$(WITH_CLANG_22) $(MAKE) wheel-hip

# A build folder keeps its compilers, so each ROCm has its own.
wheel-hip wheel-cuda wheel-cpu: wheel-%:
	rm -rf $(LAST_WHEEL)
	export RDNA35_BACKEND=$* && tag=$$($(PYTHON) scripts/toolchain.py tag) && \
	  $(PYTHON) -m pip wheel $(FROM_SOURCE) --wheel-dir $(LAST_WHEEL) -Cbuild-dir=build/$$tag \
	  -Cwheel.build-tag=0$* '-Ccmake.define.RDNA35_HIP_TARGETS=$(TARGETS)' && \
	  echo build/$$tag > $(LAST_WHEEL)/folder
	mkdir -p dist && cp $(LAST_WHEEL)/*.whl dist

test: lint test-build test-comfy $(if $(shell command -v nvcc),compile-hopper)
	$(PYTEST)

test-build: clang-22 $(VENV)/.dev
	$(WITH_CLANG_22) $(WITH_CCACHE) RDNA35_BACKEND=cpu $(VENV)/bin/pip install $(FROM_SOURCE) \
	  -Cbuild-dir=build/test -Ccmake.define.RDNA35_TESTS=ON -Ccmake.define.RDNA35_CK_TILE_DIR=$(CK_TILE) \
	  '-Ccmake.define.RDNA35_HIP_TARGETS=$(TEST_TARGETS)' '-Ccmake.define.CMAKE_CXX_FLAGS=$(TEST_WIDTHS)' \
	  '-Ccmake.define.CMAKE_HIP_FLAGS=$(OWN_HIP_FLAGS) $(CLANG_22_FLAGS) $(TEST_WIDTHS)'

test-comfy: test-build $(COMFY_HOST)
	$(PYTEST) --dist loadfile tests/comfy

# At one width: only a GPU can tell more about the others.
compile-hopper: $(VENV)/.dev
	PATH=$(VENV)/bin:$$PATH cmake -G Ninja -B build/hopper -DRDNA35_BACKEND=cuda \
	  '-DCMAKE_CUDA_FLAGS=$(FEW_WIDTHS)' \
	  -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
	$(VENV)/bin/cmake --build build/hopper --target rdna35_cuda

lint: $(VENV)/.dev
	scripts/debian_packages.sh clang-format-22
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	@clang-format-22 --dry-run --Werror $(SOURCES)
	$(if $(shell command -v actionlint),actionlint)

format: $(VENV)/.dev
	scripts/debian_packages.sh clang-format-22
	$(VENV)/bin/ruff format
	$(VENV)/bin/ruff check --fix
	@clang-format-22 -i $(SOURCES)

clang-19 clang-22: clang-%: $(OWN_ROCM_READY) | $(CK_TILE)
	scripts/debian_packages.sh ccache clang-$* clang-tools-$* libclang-rt-$*-dev lld-$* llvm-$*

$(OWN_ROCM_READY): requirements/conda/rocm.txt | $(VENV)/.dev
	$(VENV)/bin/python scripts/rocm_prefix.py $(OWN_ROCM)

$(TOOLCHAIN)/%/.ready: requirements/conda/%.txt | $(VENV)/.dev
	$(VENV)/bin/python scripts/conda_prefix.py $< $(@D)
	touch $@

$(CK_TILE): | $(VENV)/.dev
	$(VENV)/bin/cmake -DPROJECT_BINARY_DIR=.toolchain -DPython_EXECUTABLE=$(VENV)/bin/python \
	  -P cmake/ck_tile.cmake

$(COMFY_HOST): scripts/comfy_host.py $(wildcard requirements/comfy*.txt) $(VENV)/.torch | $(VENV)/.dev
	$(INSTALL) $(VENV) -r requirements/comfy.txt
	$(VENV)/bin/python scripts/comfy_host.py $(@D)
	touch $@

$(UV): requirements/uv.txt
	scripts/debian_packages.sh g++ python3 python3-venv
	python3 -m venv $(TOOLCHAIN)/uv
	$(@D)/pip install --quiet -r $<
	touch $@

# uv downloads that Python if the system has none.
$(VENV)/.torch: requirements/torch.txt .python-version | $(UV)
	$(UV) venv --quiet --clear --seed $(VENV)
	$(INSTALL) $(VENV) -r $<
	touch $@

$(VENV)/.dev: requirements/dev.txt requirements/diffusers.txt requirements/build.txt $(VENV)/.torch
	$(INSTALL) $(VENV) -r $<
	touch $@

clean:
	rm -rf build dist

include scripts/make/release.mk scripts/make/slow_tests.mk
