insitu_library(
  insitu_config
  SOURCES config_file.cc config_layer.cc network_config.cc overrides.cc
  PUBLIC insitu_net
  PRIVATE yaml-cpp::yaml-cpp utf8_range::utf8_validity)
# Nothing here is on a hot path.
target_compile_options(insitu_config PRIVATE -O0 -U_FORTIFY_SOURCE)
