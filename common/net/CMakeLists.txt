insitu_library(
  insitu_net
  SOURCES endpoints.cc link.cc
  PUBLIC insitu_program
  PRIVATE gRPC::grpc++_reflection)
