# scripts/bench installs Google Benchmark, and sets benchmark_DIR.
find_package(benchmark CONFIG REQUIRED)

add_executable(insitu-microbenchmarks kernels_benchmark.cc planner_benchmark.cc)
target_link_libraries(insitu-microbenchmarks PRIVATE insitu_coordinator
                                                     benchmark::benchmark_main)
add_executable(insitu-bare-stream bare_stream.cc)
target_link_libraries(insitu-bare-stream PRIVATE insitu_net)

set_target_properties(
  insitu-microbenchmarks insitu-bare-stream
  PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_custom_target(insitu_benchmarks DEPENDS insitu-microbenchmarks
                                            insitu-bare-stream)
