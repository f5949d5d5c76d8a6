# The toolchain's iconv.h is GNU libiconv's, and hides the C library's.
set(Iconv_IS_BUILT_IN FALSE)
find_package(Iconv REQUIRED)

insitu_library(
  insitu_cli_text
  SOURCES text.cc transcoder.cc
  PUBLIC insitu_text
  PRIVATE insitu_program Iconv::Iconv)
target_compile_options(insitu_cli_text PRIVATE -O0 -U_FORTIFY_SOURCE)

insitu_program(
  insitu
  SOURCES bindings.cc
          daemon.cc
          debug_command.cc
          debug_text.cc
          descriptions.cc
          elements.cc
          inspect_commands.cc
          interrupt.cc
          job_listings.cc
          jobs_commands.cc
          listings.cc
          local_command.cc
          local_identities.cc
          main.cc
          message_files.cc
          model_commands.cc
          npy.cc
          onnx_graph.cc
          onnx_tensor.cc
          program_job.cc
          results.cc
          run_command.cc
          stats_command.cc
          value_text.cc
  PRIVATE insitu_authority insitu_client insitu_cli_text insitu_config
          absl::log_initialize CLI11::CLI11 ONNX::onnx utf8_range::utf8_validity)
# Nothing here is on a hot path, and CLI11 is slow to optimise.
target_compile_options(insitu PRIVATE -O0 -U_FORTIFY_SOURCE)
# One file has CLI11's headers, and the rest share protobuf's.
set_source_files_properties(main.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(insitu PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

# As insitu_library, for a folder of commands that command_set.h declares.
function(insitu_commands name)
  insitu_library(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE insitu_cli_text CLI11::CLI11)
  target_compile_options(${name} PRIVATE -O0 -U_FORTIFY_SOURCE)
  target_link_libraries(insitu PRIVATE ${name})
endfunction()

add_subdirectory(approve)
add_subdirectory(audit)
add_subdirectory(doctor)
add_subdirectory(pki)
