file(GLOB sources CONFIGURE_DEPENDS *.cc)
insitu_library(
  insitu_ops
  SOURCES ${sources}
  PUBLIC insitu_types)
