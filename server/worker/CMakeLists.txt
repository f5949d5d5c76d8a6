insitu_protocol(insitu_model_index_proto internal/model_index)

insitu_library(
  insitu_worker
  SOURCES aggregator.cc
          approval_desk.cc
          audit_records.cc
          calls.cc
          compiled_stage.cc
          config.cc
          coordinator_dialer.cc
          dataset_config.cc
          dataset_registry.cc
          kept_inputs.cc
          link_dialer.cc
          link_server.cc
          link_service.cc
          model_host.cc
          model_index.cc
          model_store.cc
          policy.cc
          policy_config.cc
          profile_gate.cc
          relay_target.cc
          release_gate.cc
          services.cc
          single_op.cc
          site.cc
          site_audit.cc
          stage_answer.cc
          stage_outline.cc
          symbolic_types.cc
          worker_reports.cc
  PUBLIC insitu_approvals insitu_audit insitu_daemon insitu_data insitu_engine insitu_runtime
  PRIVATE insitu_aggregation insitu_catalogue insitu_model_index_proto)

add_subdirectory(inference)
add_subdirectory(pool)

insitu_program(insitu-worker SOURCES data_check.cc main.cc
               PRIVATE insitu_inference insitu_pool_worker insitu_text)
add_dependencies(insitu-worker insitu-runtime)
