insitu_library(
  insitu_mappings
  SOURCES nd4j_arguments.cc
          nd4j_convolution.cc
          nd4j_creation.cc
          nd4j_linear_algebra.cc
          nd4j_math.cc
          nd4j_ops.cc
          nd4j_reductions.cc
          nd4j_selection.cc
          nd4j_shapes.cc
          onnx_constants.cc
          onnx_lengths.cc
          onnx_lowering.cc
          onnx_math.cc
          onnx_reductions.cc
          onnx_shapes.cc
          recipes.cc
  PUBLIC insitu_onnx_ops insitu_program)
# These run once for each plan, so their speed matters less than the build's.
target_compile_options(insitu_mappings PRIVATE -Os)
# All the ND4J files, then the rest.
set_target_properties(insitu_mappings PROPERTIES UNITY_BUILD_BATCH_SIZE 9)
