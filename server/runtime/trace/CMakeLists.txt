insitu_library(
  insitu_trace
  SOURCES arithmetic_rules.cc
          determinism.cc
          einsum.cc
          element_arithmetic.cc
          fact.cc
          folding.cc
          indexing_rules.cc
          layout_rules.cc
          ml_rules.cc
          network_rules.cc
          node_facts.cc
          output_types.cc
          quirks.cc
          rules.cc
          step.cc
          subgraphs.cc
          trace.cc
  PUBLIC insitu_ops ONNX::onnx protobuf::libprotobuf)
set_target_properties(insitu_trace PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
