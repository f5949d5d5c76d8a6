insitu_protocol(insitu_model_index_proto internal/model_index)

insitu_library(
  insitu_worker
  SOURCES calls.cc
          compiled_stage.cc
          config.cc
          dataset_registry.cc
          link_server.cc
          release_gate.cc
          services.cc
          site.cc
          model_host.cc
          model_store.cc
          single_op.cc
          symbolic_types.cc
  PUBLIC insitu_daemon insitu_data insitu_engine insitu_runtime
  PRIVATE insitu_catalogue insitu_model_index_proto)

add_subdirectory(inference)

insitu_program(insitu-worker SOURCES main.cc PRIVATE insitu_inference)
add_dependencies(insitu-worker insitu-runtime)
