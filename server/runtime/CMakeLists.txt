insitu_protocol(insitu_runtime_proto internal/runtime)

# What both ends need.
insitu_library(
  insitu_runtime_channel
  SOURCES channel.cc
  PUBLIC insitu_program insitu_runtime_proto)

insitu_library(
  insitu_runtime
  SOURCES bound_model.cc model_file.cc process.cc runtime.cc
  PUBLIC insitu_runtime_channel
  PRIVATE OpenSSL::Crypto)

add_subdirectory(trace)
add_subdirectory(child)
