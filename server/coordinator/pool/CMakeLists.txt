insitu_library(
  insitu_pool
  SOURCES block_keys.cc
          member.cc
          members.cc
          pool_costs.cc
          running_tasks.cc
          task_queues.cc
          task_scheduler.cc
          work.cc
          file_columns.cc
          lineage.cc
          open_files.cc
          output.cc
          pass_work.cc
          task_messages.cc
          worker_pool.cc
  PUBLIC insitu_daemon insitu_engine insitu_pool_proto)
