cmake_minimum_required(VERSION 3.25)
project(
  insitu
  VERSION 0.1.0
  LANGUAGES C CXX)

option(INSITU_BUILD_TESTS "Offer the insitu_tests target" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_package(absl CONFIG REQUIRED)
find_package(protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(OpenSSL 3.2 REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)

include(cmake/sanitizers.cmake)
include(cmake/targets.cmake)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(server)
add_subdirectory(client/cpp)
add_subdirectory(client/cli)
include(cmake/cuda.cmake)

if(INSITU_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
if(benchmark_DIR)
  add_subdirectory(benchmarks/cpp EXCLUDE_FROM_ALL)
endif()
