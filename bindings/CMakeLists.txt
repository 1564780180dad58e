if(RDNA35_PYTHON_MODULE)
  find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
  find_package(nanobind CONFIG REQUIRED)
  include(../cmake/torch.cmake)
endif()
if(NOT EXISTS ${RDNA35_TORCH_DIR}/include/torch/csrc/stable/accelerator.h)
  message(FATAL_ERROR "${RDNA35_TORCH_DIR} is not the folder of torch 2.9 or later")
endif()

# Only the stable C ABI is used, so any torch from 2.9 on will do, with or without a GPU.
add_library(rdna35_tensors OBJECT boxing.cpp tensors.cpp torch_abi.cpp)
target_include_directories(rdna35_tensors PUBLIC . ../csrc ../csrc/include)
target_include_directories(rdna35_tensors SYSTEM PUBLIC ${RDNA35_TORCH_DIR}/include)
target_link_directories(rdna35_tensors PUBLIC ${RDNA35_TORCH_DIR}/lib)
target_link_libraries(rdna35_tensors PUBLIC torch_cpu)

# The operators for programs without Python. Loading it registers them.
add_library(rdna35_torch MODULE library.cpp libtorch.cpp)
add_library(rdna35::torch ALIAS rdna35_torch)
target_link_libraries(rdna35_torch PRIVATE rdna35_tensors rdna35)
rdna35_limit_exports(rdna35_torch)
rdna35_install_library(rdna35_torch torch cpp)
# CMake would leave this out if torch lies inside the source folder.
set_property(TARGET rdna35_torch APPEND PROPERTY INSTALL_RPATH ${RDNA35_TORCH_DIR}/lib)

if(RDNA35_PYTHON_MODULE)
  nanobind_add_module(_C STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS module.cpp library.cpp
                      ${RDNA35_MODULE_SOURCES})
  if(WIN32)  # nanobind asks the interpreter, which in a cross build is Linux's
    set_target_properties(_C PROPERTIES SUFFIX .pyd)
  endif()
  target_link_libraries(_C PRIVATE rdna35_tensors rdna35)
  rdna35_limit_exports(_C)
  # So that the package notices when a clone has moved on from its kernels.
  execute_process(
    COMMAND ${Python_EXECUTABLE} -I python/rdna35_native/runtime/native_sources.py .
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    OUTPUT_VARIABLE fingerprint OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set_source_files_properties(module.cpp PROPERTIES
    COMPILE_DEFINITIONS "RDNA35_SOURCES=\"${fingerprint}\"")
  # No rpath: torch is imported first.
  install(TARGETS _C LIBRARY DESTINATION rdna35_native COMPONENT python)
endif()
