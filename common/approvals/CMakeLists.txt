file(GLOB sources CONFIGURE_DEPENDS *.cc)
insitu_library(
  insitu_approvals
  SOURCES ${sources}
  PUBLIC insitu_program)
