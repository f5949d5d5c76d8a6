find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_custom_target(insitu_tests)

# insitu_test(NAME SOURCES a_test.cc ... PRIVATE lib ...)
function(insitu_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PRIVATE" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE insitu_settings GTest::gmock_main
                                        ${ARG_PRIVATE})
  target_compile_definitions(
    ${name} PRIVATE INSITU_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
  # Tests take longer to build than to run, so they are not optimised.
  target_compile_options(${name} PRIVATE -O0 -U_FORTIFY_SOURCE)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
  add_dependencies(insitu_tests ${name})
endfunction()

add_subdirectory(server/data)
