find_package(onnxruntime CONFIG REQUIRED)
find_package(re2 CONFIG REQUIRED)

# The only code that includes ONNX Runtime.
insitu_program(
  insitu-runtime
  SOURCES array_session.cc
          cuda_provider.cc
          exceptions.cc
          extreme_ops.cc
          float64_ops.cc
          main.cc
          model_check.cc
          onnx_walk.cc
          ort_values.cc
          own_ops.cc
          repairs.cc
          session.cc
          signature.cc
          tasks.cc
          zeroed_memory.cc
  PRIVATE insitu_runtime_channel insitu_trace ONNX::onnx onnxruntime::onnxruntime
          re2::re2 utf8_range::utf8_validity)
get_target_property(ort_include onnxruntime::onnxruntime INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(insitu-runtime SYSTEM PRIVATE ${ort_include}/core/session)
# It starts again after every model that is stopped, and makes no RPC.
target_link_options(insitu-runtime PRIVATE LINKER:--as-needed)
set_target_properties(insitu-runtime PROPERTIES UNITY_BUILD_BATCH_SIZE 8)
target_link_options(insitu-runtime PRIVATE LINKER:--export-dynamic-symbol=posix_memalign)
