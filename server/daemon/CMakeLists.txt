find_package(nlohmann_json CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)

add_subdirectory(http)

# Each job passes through these.
insitu_library(
  insitu_reporting
  SOURCES log_lines.cc metrics.cc
  PUBLIC nlohmann_json::nlohmann_json
  PRIVATE prometheus-cpp::core)

insitu_library(
  insitu_daemon
  SOURCES call_guard.cc
          call_quota.cc
          daemon_flags.cc
          daemon_log.cc
          daemon_main.cc
          dial_failure.cc
          dialling.cc
          fair_pool.cc
          gpu_setup.cc
          log_text.cc
          monitor.cc
          relay_frames.cc
          stop_watcher.cc
          unguessable_id.cc
          work_gate.cc
  PUBLIC insitu_config insitu_gpu insitu_http insitu_reporting
  PRIVATE CLI11::CLI11 absl::log_initialize absl::log_sink_registry)
# It does no work for each byte or row, and CLI11 is slow to optimise.
target_compile_options(insitu_daemon PRIVATE -O0)
set_target_properties(insitu_daemon PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
