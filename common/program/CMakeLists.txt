file(GLOB sources CONFIGURE_DEPENDS *.cc)
insitu_library(
  insitu_program
  SOURCES ${sources}
  PUBLIC insitu_ops insitu_proto
  PRIVATE utf8_range::utf8_validity)
