add_subdirectory(../tools/emulator emulator)

# The product's operators, launch code and machine code, over the emulator instead of HIP's runtime.
add_library(emulated_ops SHARED emulated_ops.cpp)
target_link_libraries(emulated_ops PRIVATE rdna35_tensors rdna35_host rdna35_hip emulated_hip)

# The C++ package of a hip build, which finds the emulator as it would find HIP.
rdna35_package(emulated_attention hip emulated)

add_library(hip_abi OBJECT emulator/hip_abi.cpp)
target_include_directories(hip_abi PRIVATE ../csrc)
target_link_libraries(hip_abi PRIVATE hip_headers)

add_executable(cpp_api kernels/cpp_api.cpp)
target_link_libraries(cpp_api PRIVATE rdna35::rdna35)

# The core and the portable CPU engine again, at one width and under the sanitizers.
get_target_property(sources rdna35_host SOURCES)
list(FILTER sources INCLUDE REGEX "^core/|portable")
list(TRANSFORM sources PREPEND ../csrc/)
set(sanitizers -fsanitize=thread,undefined -fno-sanitize-recover=all)
add_executable(concurrent_workgroups EXCLUDE_FROM_ALL kernels/concurrent_workgroups.cpp ${sources})
target_include_directories(concurrent_workgroups PRIVATE ../csrc)
target_compile_options(concurrent_workgroups PRIVATE ${sanitizers} -O1 -g1 -fno-strict-aliasing
  -include ${CMAKE_CURRENT_SOURCE_DIR}/few_widths.h)
target_link_options(concurrent_workgroups PRIVATE ${sanitizers})
target_link_libraries(concurrent_workgroups PRIVATE rdna35_${RDNA35_BACKEND})
