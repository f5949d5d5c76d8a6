insitu_library(
  insitu_net
  SOURCES address.cc endpoints.cc link.cc security.cc tls.cc
  PUBLIC insitu_pki insitu_program
  PRIVATE gRPC::grpc++_reflection)
