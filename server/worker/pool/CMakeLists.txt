insitu_library(
  insitu_pool_worker
  SOURCES block_store.cc
          leaf_rows.cc
          pool_config.cc
          pool_link_server.cc
          pool_stage.cc
          pool_worker.cc
          portable_task.cc
          read_cache.cc
          row_sinks.cc
          spill_file.cc
          table_rows.cc
          task_runner.cc
  PUBLIC insitu_pool_files insitu_pool_proto insitu_worker)
