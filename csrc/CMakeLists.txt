find_package(Threads REQUIRED)

function(rdna35_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PUBLIC include PRIVATE .)
  if(WIN32)
    target_compile_definitions(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:RDNA35_BUILDING>)
  endif()
  # Tiles are read as 16-bit numbers, pairs and 16-byte chunks.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-strict-aliasing>)
endfunction()

# The portable build comes before the others, so that the linker keeps its copy of anything shared.
rdna35_objects(rdna35_host
  core/host/api.cpp core/host/checks.cpp core/host/plan.cpp core/stages/placement.cpp
  core/methods/anchored/plan.cpp core/methods/dense/plan.cpp core/methods/grouped/plan.cpp
  core/methods/hyd/plan.cpp core/methods/probed/plan.cpp
  cpu/isas.cpp cpu/threads.cpp cpu/portable.cpp)
target_compile_options(rdna35_host PRIVATE -ffp-contract=fast -fno-math-errno)
target_link_libraries(rdna35_host PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_sources(rdna35_host PRIVATE platform/$<IF:$<BOOL:${WIN32}>,windows,linux>.cpp)
# Without bf16 instructions the products take most of the time, and -O3 would only slow the build.
set_source_files_properties(cpu/portable.cpp PROPERTIES COMPILE_OPTIONS -O2)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(rdna35_host PRIVATE cpu/avx2.cpp cpu/avx512.cpp)
  set_source_files_properties(cpu/avx2.cpp PROPERTIES COMPILE_OPTIONS "-O2;-mavx2;-mfma")
  set_source_files_properties(cpu/avx512.cpp PROPERTIES COMPILE_OPTIONS
    "-mfma;-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mavx512bf16")
endif()

if(RDNA35_BACKEND STREQUAL "hip" OR RDNA35_TESTS)
  include(../cmake/code_objects.cmake)
  rdna35_objects(rdna35_hip hip/devices.cpp hip/launch.cpp hip/runtime.cpp)
  rdna35_embed_code_objects(rdna35_hip)
endif()

if(RDNA35_BACKEND STREQUAL "cuda")
  find_package(CUDAToolkit 12 REQUIRED)
  rdna35_objects(rdna35_cuda cuda/kernels_bf16.cu cuda/kernels_fp16.cu cuda/devices.cpp)
  target_link_libraries(rdna35_cuda PUBLIC CUDA::cudart_static)
elseif(RDNA35_BACKEND STREQUAL "cpu")
  rdna35_objects(rdna35_cpu core/host/no_gpu.cpp)
endif()

rdna35_package(rdna35_attention ${RDNA35_BACKEND} cpp)
add_library(rdna35::attention ALIAS rdna35_attention)

# The same, to link statically.
add_library(rdna35 STATIC EXCLUDE_FROM_ALL)
add_library(rdna35::rdna35 ALIAS rdna35)
target_link_libraries(rdna35 PUBLIC rdna35_host rdna35_${RDNA35_BACKEND})
target_compile_features(rdna35 PUBLIC cxx_std_17)
