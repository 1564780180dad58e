# `make test-all`: the checks that are too slow for `make test`. Each also runs alone.
OTHER_TARGETS ?= $(QUICK_TARGETS)
FEW_WIDTHS := -include $(CURDIR)/tests/few_widths.h
ON_OTHER_TARGETS := -k 'gfx1151 or gfx1201 or scratch'
pinned = $(foreach package,$(1),$(shell grep -o '^$(package)==[^ ]*' requirements/dev.txt))

RELEASE_TESTS := test-release-linux test-release-windows test-release-comfy
AMD_LLVM_TESTS := test-amd-llvm-7.2 test-amd-llvm-10.0
.PHONY: test-all test-release test-compilers test-install test-clang-19 test-clang-23
.PHONY: $(RELEASE_TESTS) $(AMD_LLVM_TESTS) test-hosts test-races wine

test-all $(RELEASE_TESTS) $(AMD_LLVM_TESTS) test-clang-19: FULL := 1
test-all: test test-races test-hosts test-release test-compilers test-install
test-release: $(RELEASE_TESTS)
test-compilers: $(AMD_LLVM_TESTS) test-clang-19 test-clang-23

test-races: test-build
	$(WITH_CLANG_22) $(BUILD) build/test --target concurrent_workgroups
	$(PYTEST) tests/kernels/slow_concurrent_workgroups.py

test-hosts: test-build $(COMFY_HOST)
	scripts/debian_packages.sh chromium
	$(INSTALL) $(VENV) -r requirements/browser.txt
	$(PYTEST) --dist loadfile tests/sdpa/slow_*.py
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest -q tests/comfy/slow_browser.py

# The released files, beside the torches and Pythons that they serve.
$(RELEASE_TESTS): test-release-%: release test-build $(TOOLCHAIN)/oldest-torch/.pytest
	ROCM_PATH=$(OWN_ROCM) $(PYTEST) tests/release/test_$*.py
test-release-linux: $(TOOLCHAIN)/newest-torch/.pytest $(TOOLCHAIN)/newest-torch/.torch
test-release-windows: wine $(TOOLCHAIN)/windows-torch-2.16.0/.ready
test-release-comfy: $(COMFY_HOST) $(TOOLCHAIN)/oldest-torch/.comfy

# Each way to compile and install, from the last commit.
test-install: test-build wine $(SDK)/.ready
	$(WITH_CLANG_22) $(VENV)/bin/pytest -q tests/packaging/slow_installs.py

# Those who compile for themselves get another compiler's machine code. $(1) chooses that compiler.
# The rest of build/$@ is the test build again, which ccache holds.
define build_kernels_with
	$(1) -B build/$@-kernels -DRDNA35_BACKEND=hip -DRDNA35_HIP_TARGETS=$(OTHER_TARGETS)
	$(BUILD) build/$@-kernels --target rdna35_hip
	$(WITH_CLANG_22) CXX=g++ $(CONFIGURE) -B build/$@ -DRDNA35_TESTS=ON \
	  -DRDNA35_TORCH_DIR=$(VENV_TORCH) -DRDNA35_HIP_CODE_DIR=$(CURDIR)/build/$@-kernels/code_objects
	$(BUILD) build/$@ --target emulated_ops
endef

$(AMD_LLVM_TESTS): test-amd-llvm-%: test-build $(TOOLCHAIN)/amd-llvm-%/.ready
	$(call build_kernels_with,$(WITH_CLANG_22) $(CONFIGURE) \
	  '-DCMAKE_HIP_COMPILER_LAUNCHER=$(VENV)/bin/python;$(CURDIR)/scripts/amd_llvm.py;$(TOOLCHAIN)/amd-llvm-$*')
	RDNA35_TEST_BUILD=build/$@ $(PYTEST) $(ON_OTHER_TARGETS) tests/kernels \
	  $(addprefix tests/emulator/test_rdna_code.py::test_,no_kernel_uses_scratch_memory_up_to_128_channels \
	  the_emulator_knows_every_instruction)
# Its code names the halves of registers.
test-amd-llvm-10.0: export LLVM_OBJDUMP = llvm-objdump-22 --mattr=+real-true16

test-clang-19: clang-19 test-build
	$(call build_kernels_with,$(WITH_CLANG_19) $(CONFIGURE))
	RDNA35_TEST_BUILD=build/$@ $(PYTEST) $(ON_OTHER_TARGETS) tests/kernels tests/emulator/test_rdna_code.py

# It borrows from clang 22 the linker, and the math declarations that our ROCm's old headers need.
CLANG_23 := $(TOOLCHAIN)/clang-23/bin/clang++
CLANG_23_FLAGS := --rocm-path=$(OWN_ROCM) -D__AMDGCN_WAVEFRONT_SIZE=32 -B/usr/lib/llvm-22/bin $(FEW_WIDTHS)
test-clang-23: clang-22 $(TOOLCHAIN)/clang-23/.ready
	mkdir -p build/$@/declarations
	cp -p $$(clang-22 -print-resource-dir)/include/__clang_hip_libdevice_declares.h build/$@/declarations
	$(WITH_CLANG_22) HIPCXX=$(CLANG_23) CXX=$(CLANG_23) CXXFLAGS='$(FEW_WIDTHS)' \
	  $(CONFIGURE) -B build/$@ -DRDNA35_BACKEND=hip -DRDNA35_HIP_TARGETS=$(OTHER_TARGETS) \
	  '-DCMAKE_HIP_FLAGS=$(CLANG_23_FLAGS) -I$(CURDIR)/build/$@/declarations'
	$(BUILD) build/$@

wine:
	scripts/debian_packages.sh git wine wine64

$(TOOLCHAIN)/%-torch/.pytest: $(TOOLCHAIN)/%-torch/.ready requirements/dev.txt
	$(@D)/bin/python -m pip install --quiet $(call pinned,hypothesis msgpack pytest)
	touch $@

$(TOOLCHAIN)/newest-torch/.torch: $(TOOLCHAIN)/newest-torch/.ready requirements/torch.txt
	$(INSTALL) $(@D) -r requirements/torch.txt
	touch $@

$(TOOLCHAIN)/oldest-torch/.comfy: $(TOOLCHAIN)/oldest-torch/.pytest requirements/comfy.txt
	$(@D)/bin/python -m pip install --quiet -r requirements/comfy.txt $(call pinned,comfy-kitchen)
	touch $@

$(TOOLCHAIN)/amd-llvm-%/.ready: requirements/amd-llvm-%.txt | $(VENV)/.dev
	rm -rf $(@D)
	$(PIP_FOR_3_12) --target $(@D) -r $<
	touch $@

.PRECIOUS: $(TOOLCHAIN)/%/.ready
