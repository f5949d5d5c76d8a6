# Programs in the build of scripts/fuzz. Elsewhere they only tell clang-tidy their flags.
add_custom_target(insitu_fuzzers)

insitu_library(insitu_message_mutator SOURCES message_mutator.cc PUBLIC protobuf::libprotobuf)

function(insitu_fuzzer name)
  if(INSITU_SANITIZER STREQUAL address)
    add_executable(${name} ${name}.cc)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${name}.cc)
  endif()
  target_link_libraries(${name} PRIVATE insitu_settings absl::check absl::log_globals ${ARGN})
  add_dependencies(insitu_fuzzers ${name})
endfunction()

insitu_fuzzer(config_fuzzer insitu_coordinator insitu_pool_worker)
insitu_fuzzer(program_fuzzer insitu_catalogue insitu_coordinator insitu_message_mutator)
insitu_fuzzer(tensor_fuzzer insitu_program insitu_message_mutator)
