file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main.cc$")
insitu_protocol(insitu_model_index_proto internal/model_index)

insitu_library(
  insitu_worker
  SOURCES ${sources}
  PUBLIC insitu_approvals insitu_audit insitu_daemon insitu_data insitu_engine insitu_runtime
  PRIVATE insitu_aggregation insitu_catalogue insitu_model_index_proto)

add_subdirectory(inference)

insitu_program(insitu-worker SOURCES main.cc PRIVATE insitu_inference)
add_dependencies(insitu-worker insitu-runtime)
