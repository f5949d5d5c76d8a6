insitu_protocol(insitu_inference_proto inference/inference SERVICE)

insitu_library(
  insitu_inference
  SOURCES contents.cc service.cc signature.cc
  PUBLIC insitu_worker
  PRIVATE insitu_inference_proto)
