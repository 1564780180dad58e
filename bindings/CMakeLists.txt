find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

# Only the stable ABI is used, so any torch from 2.10 on will do, with or without a GPU.
if(NOT RDNA35_TORCH_DIR)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(*u.find_spec('torch').submodule_search_locations)"
    OUTPUT_VARIABLE RDNA35_TORCH_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()

add_library(rdna35_tensors OBJECT tensors.cpp)
target_include_directories(rdna35_tensors PUBLIC . ../csrc/include)
target_include_directories(rdna35_tensors SYSTEM PUBLIC ${RDNA35_TORCH_DIR}/include)
target_compile_definitions(rdna35_tensors PUBLIC TORCH_TARGET_VERSION=0x020a000000000000)
target_link_directories(rdna35_tensors PUBLIC ${RDNA35_TORCH_DIR}/lib)
# libtorch is kept although no symbol comes from it: it leads to torch's GPU library.
target_link_libraries(rdna35_tensors PUBLIC
  torch_cpu $<$<PLATFORM_ID:Linux>:-Wl,--push-state,--no-as-needed,-ltorch,--pop-state>)

nanobind_add_module(_C STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS module.cpp library.cpp)
target_link_libraries(_C PRIVATE rdna35_tensors rdna35)
# No rpath: torch is imported first, and its copy of the GPU runtime must be the only one loaded.
install(TARGETS _C LIBRARY DESTINATION rdna35_native)
