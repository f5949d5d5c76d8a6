insitu_library(
  insitu_daemon
  SOURCES config_file.cc daemon_main.cc
  PUBLIC insitu_net
  PRIVATE CLI11::CLI11 yaml-cpp::yaml-cpp absl::log_initialize
          utf8_range::utf8_validity)
# Neither file is on a hot path, and CLI11 is slow to optimise.
target_compile_options(insitu_daemon PRIVATE -O0)
