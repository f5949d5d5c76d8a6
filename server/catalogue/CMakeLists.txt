add_subdirectory(onnx)
add_subdirectory(mappings)

insitu_library(
  insitu_catalogue
  SOURCES listing.cc resolution.cc
  PUBLIC insitu_onnx_ops
  PRIVATE insitu_mappings)
