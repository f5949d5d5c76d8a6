insitu_library(
  insitu_daemon
  SOURCES call_guard.cc
          call_quota.cc
          daemon_log.cc
          daemon_main.cc
          dial_failure.cc
          dialling.cc
          fair_pool.cc
          gpu_setup.cc
          relay_frames.cc
          work_gate.cc
  PUBLIC insitu_config insitu_gpu
  PRIVATE CLI11::CLI11 absl::log_initialize absl::log_sink_registry)
# It does no work for each byte or row, and CLI11 is slow to optimise.
target_compile_options(insitu_daemon PRIVATE -O0)
