# tests/python/test_cpp_sdk.py builds this against the installed package.
cmake_minimum_required(VERSION 3.25)
project(insitu_scenarios LANGUAGES CXX)

find_package(insitu 0.1 REQUIRED)

add_executable(scenarios scenarios.cc)
target_link_libraries(scenarios PRIVATE insitu::insitu)
# The public headers must pass a strict user's flags.
target_compile_options(scenarios PRIVATE -Wall -Wextra -Wshadow -Wpedantic -Werror)
set_target_properties(scenarios PROPERTIES NO_SYSTEM_FROM_IMPORTED ON)
target_include_directories(
  scenarios SYSTEM PRIVATE $<TARGET_PROPERTY:absl::status,INTERFACE_INCLUDE_DIRECTORIES>)
