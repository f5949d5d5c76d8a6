insitu_library(
  insitu_coordinator
  SOURCES column_names.cc
          config.cc
          dispatcher.cc
          explain.cc
          membership.cc
          plan_runner.cc
          planner.cc
          scheduler.cc
          service.cc
          sessions.cc
          site_dialer.cc
          worker_link.cc
  PUBLIC insitu_daemon insitu_engine insitu_runtime
  PRIVATE insitu_catalogue)

insitu_program(insitu-coordinator SOURCES main.cc PRIVATE insitu_coordinator)
add_dependencies(insitu-coordinator insitu-runtime)
