add_subdirectory(pool)
add_subdirectory(store)

insitu_library(
  insitu_coordinator
  SOURCES column_names.cc
          config.cc
          dial_in_service.cc
          dispatcher.cc
          explain.cc
          gpu_report.cc
          job_status.cc
          manifest.cc
          membership.cc
          numerics_plan.cc
          numerics_watch.cc
          pass_planner.cc
          pass_runner.cc
          plan_runner.cc
          planner.cc
          policy_forecast.cc
          pooled_output.cc
          procedure_input.cc
          procedure_job.cc
          profile/job_profiler.cc
          profile/plan_picture.cc
          profile/profile_text.cc
          profile/profile_trace.cc
          profile/wording.cc
          relay_service.cc
          run_report.cc
          scheduler.cc
          secure_run.cc
          service.cc
          sessions.cc
          site_dialer.cc
          site_seats.cc
          site_sources.cc
          stage_inputs.cc
          stage_request.cc
          step_recording.cc
          uploads.cc
          worker_link.cc
          debug/breakpoints.cc
          debug/debugged_jobs.cc
          debug/inspection.cc
          debug/pause_desk.cc
          debug/probe.cc
          debug/statistics.cc
          debug/walk.cc
          job_runner.cc
          admission.cc
          step_names.cc
          job_host.cc
          detached/detached_jobs.cc
          detached/detached_run.cc
          detached/job_input.cc
          detached/jobs_service.cc
          detached/shared_results.cc
          status/job_board.cc
          status/job_record.cc
          status/job_reports.cc
          status/kept_plan.cc
          pool_passes.cc
          sink_runner.cc
  PUBLIC insitu_daemon insitu_engine insitu_pool insitu_runtime insitu_store
  PRIVATE insitu_aggregation insitu_approvals insitu_catalogue insitu_procedures
          insitu_stored_job_proto absl::random_random utf8_range::utf8_validity)

add_subdirectory(status)

insitu_program(insitu-coordinator SOURCES main.cc PRIVATE insitu_status_page
                                                          insitu_inference_proto)
add_dependencies(insitu-coordinator insitu-runtime)
