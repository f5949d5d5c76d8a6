find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_custom_target(insitu_tests)
add_subdirectory(sanitizers)

set(test_seconds 300)
if(INSITU_SANITIZER)
  set(test_seconds 3000)
endif()

# insitu_test(NAME SOURCES a_test.cc ... PRIVATE lib ...)
function(insitu_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PRIVATE" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE insitu_settings GTest::gmock_main
                                        insitu_sanitizer_support ${ARG_PRIVATE})
  target_compile_definitions(
    ${name} PRIVATE INSITU_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
  # Tests take longer to build than to run, so they are not optimised.
  target_compile_options(${name} PRIVATE -O0 -U_FORTIFY_SOURCE)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT ${test_seconds} LABELS ${name})
  add_dependencies(insitu_tests ${name})
endfunction()

insitu_test(
  insitu_common_test
  SOURCES common/audit_log_test.cc
          common/base_test.cc
          common/net_test.cc
          common/pki_test.cc
          common/program_test.cc
          common/tensor_test.cc
          common/value_codec_test.cc
  PRIVATE insitu_approvals insitu_audit insitu_authority insitu_config OpenSSL::Crypto)
insitu_test(
  insitu_engine_test
  SOURCES server/engine/random_calls_test.cc server/engine/row_pass_test.cc
          server/engine/triangle_test.cc
  PRIVATE insitu_engine)
# The CUDA back end's per-element code, compiled for the host.
insitu_test(insitu_cuda_host_test
            SOURCES server/engine/cuda/accumulators_test.cc
                    server/engine/cuda/element_functions_test.cc)
# These include no heavy header, so there is nothing to share.
set_target_properties(insitu_cuda_host_test PROPERTIES UNITY_BUILD OFF)
# A back end without a GPU, for tests/python/test_gpu.py.
add_library(
  insitu_host_device MODULE
  server/engine/gpu/host_backend.cc server/engine/gpu/host_kernels.cc
  ../server/engine/cuda/buffer_table.cc ../server/engine/cuda/tensor.cc)
target_include_directories(insitu_host_device PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(insitu_host_device PRIVATE -O1 -Wall -Wextra -Werror)
set_target_properties(insitu_host_device PROPERTIES UNITY_BUILD OFF)
add_dependencies(insitu_tests insitu_host_device)
insitu_test(
  insitu_daemons_test
  SOURCES server/coordinator/planner_test.cc
          server/coordinator/procedure_job_test.cc
          server/coordinator/profile_test.cc
          server/coordinator/scheduler_test.cc
          server/coordinator/sessions_test.cc
          server/worker/config_test.cc
          server/worker/stage_answer_test.cc
  PRIVATE insitu_authority insitu_coordinator insitu_worker)
insitu_test(
  insitu_daemon_parts_test
  SOURCES server/daemon/fair_pool_test.cc
  PRIVATE insitu_daemon)
insitu_test(
  insitu_faults_test
  SOURCES server/coordinator/fault_schedules_test.cc server/coordinator/faulty_network.cc
  PRIVATE insitu_authority insitu_coordinator insitu_worker absl::log_globals)
insitu_test(
  insitu_pool_test
  SOURCES server/coordinator/pool_passes_test.cc server/coordinator/pool_tables_test.cc
  PRIVATE insitu_coordinator)
insitu_test(
  insitu_aggregation_test
  SOURCES server/aggregation/addends_test.cc server/aggregation/key_ring_test.cc
  PRIVATE insitu_aggregation insitu_authority)
insitu_test(
  insitu_pool_worker_test
  SOURCES server/worker/block_store_test.cc server/worker/pool_link_test.cc
  PRIVATE insitu_pool_worker)
insitu_test(
  insitu_trace_test
  SOURCES server/runtime/trace_test.cc
  PRIVATE insitu_trace)
insitu_test(
  insitu_store_test
  SOURCES server/coordinator/store_test.cc
  PRIVATE insitu_store)
add_subdirectory(server/data)
add_subdirectory(fuzz)
