file(GLOB sources CONFIGURE_DEPENDS *.cc)
insitu_library(
  insitu_net
  SOURCES ${sources}
  PUBLIC insitu_pki insitu_program
  PRIVATE gRPC::grpc++_reflection)
