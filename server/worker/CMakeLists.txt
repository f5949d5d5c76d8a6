insitu_library(
  insitu_worker
  SOURCES compiled_stage.cc
          config.cc
          dataset_registry.cc
          link_server.cc
          release_gate.cc
          services.cc
          single_op.cc
          site.cc
  PUBLIC insitu_daemon insitu_data insitu_engine)

insitu_program(insitu-worker SOURCES main.cc PRIVATE insitu_worker)
