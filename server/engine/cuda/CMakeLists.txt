# The CUDA back end and its self-check. This is a project of its own, so that it
# builds on a host that has only CMake, a C++20 compiler and the CUDA toolkit.
cmake_minimum_required(VERSION 3.24)

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(COMMAND nvidia-smi --list-gpus
                  RESULT_VARIABLE no_gpu OUTPUT_QUIET ERROR_QUIET)
  if(no_gpu)
    # The oldest that CUDA 13 supports. Later GPUs compile its PTX on loading.
    set(architectures 75)
  else()
    set(architectures native)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures}
      CACHE STRING "GPU architectures to build for")
endif()
set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")

project(insitu_cuda LANGUAGES CXX CUDA)

find_package(CUDAToolkit 12 REQUIRED)
find_package(Threads REQUIRED)

cmake_path(SET repository_root NORMALIZE "${PROJECT_SOURCE_DIR}/../../..")
include_directories("${repository_root}")
# Not CMAKE_CXX_STANDARD: CMake before 3.25.2 cannot ask nvcc for C++20.
add_compile_options(
  -std=c++20
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Werror>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings;-Xcompiler=-Wall,-Wextra,-Werror>")

add_library(insitu_cuda MODULE
  backend.cc
  buffer_table.cc
  compact.cu
  cuda_device.cc
  cuda_status.cc
  elementwise.cu
  layout.cc
  matmul.cu
  queue.cc
  reduce.cu
  support.cu
  tensor.cc)
# Without fused multiply-adds, the per-element functions round as on the host.
target_compile_options(insitu_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>")
target_link_libraries(insitu_cuda PRIVATE CUDA::cublas CUDA::cudart_static)
# Only the entry point is exported, so that no template instance or CUDA symbol
# binds to a copy that another compiler put in the loading process.
target_link_options(insitu_cuda PRIVATE
  "LINKER:--version-script=${PROJECT_SOURCE_DIR}/exports.map"
  "LINKER:--no-undefined")
set_target_properties(insitu_cuda PROPERTIES
  LINK_DEPENDS "${PROJECT_SOURCE_DIR}/exports.map")

add_executable(insitu-cuda-selfcheck
  selfcheck/argument_checks.cc
  selfcheck/array.cc
  selfcheck/checker.cc
  selfcheck/elementwise_checks.cc
  selfcheck/main.cc
  selfcheck/matmul_checks.cc
  selfcheck/memory_checks.cc
  selfcheck/reduce_checks.cc
  selfcheck/row_checks.cc
  selfcheck/timings.cc)
# It reaches the back end through dlopen alone; CUDA is for the bare cuBLAS calls.
target_link_libraries(insitu-cuda-selfcheck PRIVATE
  CUDA::cublas CUDA::cudart_static Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(insitu-cuda-selfcheck insitu_cuda)

enable_testing()
add_test(NAME cuda_library_loads COMMAND insitu-cuda-selfcheck --load-only)
add_test(NAME cuda_selfcheck COMMAND insitu-cuda-selfcheck --no-timings)
set_tests_properties(cuda_selfcheck PROPERTIES SKIP_RETURN_CODE 77)
