file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main.cc$")
insitu_library(
  insitu_coordinator
  SOURCES ${sources}
  PUBLIC insitu_daemon insitu_engine insitu_runtime
  PRIVATE insitu_aggregation insitu_approvals insitu_catalogue)

insitu_program(insitu-coordinator SOURCES main.cc PRIVATE insitu_coordinator
                                                          insitu_inference_proto)
add_dependencies(insitu-coordinator insitu-runtime)
