insitu_library(
  insitu_daemon
  SOURCES daemon_main.cc
  PUBLIC insitu_config
  PRIVATE CLI11::CLI11 absl::log_initialize)
# It is on no hot path, and CLI11 is slow to optimise.
target_compile_options(insitu_daemon PRIVATE -O0)
