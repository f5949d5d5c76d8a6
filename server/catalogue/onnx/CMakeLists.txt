insitu_library(
  insitu_onnx_ops
  SOURCES attributes.cc one_node_model.cc schemas.cc
  PUBLIC insitu_program ONNX::onnx)
