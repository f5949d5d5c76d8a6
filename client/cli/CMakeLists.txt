# The toolchain's iconv.h is GNU libiconv's, and hides the C library's.
set(Iconv_IS_BUILT_IN FALSE)
find_package(Iconv REQUIRED)

insitu_program(
  insitu
  SOURCES bindings.cc
          daemon.cc
          descriptions.cc
          elements.cc
          inspect_commands.cc
          interrupt.cc
          listings.cc
          local_command.cc
          main.cc
          message_files.cc
          model_commands.cc
          npy.cc
          onnx_graph.cc
          onnx_tensor.cc
          program_job.cc
          results.cc
          run_command.cc
          text.cc
          value_text.cc
  PRIVATE insitu_client CLI11::CLI11 Iconv::Iconv ONNX::onnx
          utf8_range::utf8_validity)
# Nothing here is on a hot path, and CLI11 is slow to optimise.
target_compile_options(insitu PRIVATE -O0 -U_FORTIFY_SOURCE)
# One file has CLI11's headers, and the rest share protobuf's.
set_source_files_properties(main.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(insitu PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
