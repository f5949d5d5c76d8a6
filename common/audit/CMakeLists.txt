file(GLOB sources CONFIGURE_DEPENDS *.cc)
insitu_library(
  insitu_audit
  SOURCES ${sources}
  PUBLIC insitu_program)
