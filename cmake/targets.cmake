# Settings that all of our own targets share.

# Most of a file's time goes on the headers and templates of Abseil, protobuf or
# Arrow. A precompiled header saves only their parsing, so a target's files are
# compiled together instead, and their anonymous namespaces must not clash.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each target's files together")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 8)
# Relative paths let two checkouts share the compiler's cache.
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)

add_library(insitu_settings INTERFACE)
target_include_directories(insitu_settings INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(
  insitu_settings INTERFACE ABSL_DEFINE_UNQUALIFIED_STATUS_MACROS
                            INSITU_VERSION="${PROJECT_VERSION}")
# Without contraction, a * b + c rounds as it does in NumPy on every CPU. GCC
# takes each copy of an empty absl::InlinedVector for an uninitialised read.
target_compile_options(
  insitu_settings
  INTERFACE -Wall -Wextra -Werror -Wno-missing-field-initializers
            -Wno-uninitialized -ffp-contract=off
            $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_link_libraries(
  insitu_settings
  INTERFACE absl::cleanup
            absl::clock_interface
            absl::flat_hash_map
            absl::flat_hash_set
            absl::log
            absl::status
            absl::status_macros
            absl::statusor
            absl::str_format
            absl::strings
            absl::synchronization
            absl::time)

# insitu_library(NAME SOURCES a.cc ... [PUBLIC lib ...] [PRIVATE lib ...])
function(insitu_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(
    ${name}
    PUBLIC insitu_settings ${ARG_PUBLIC}
    PRIVATE ${ARG_PRIVATE})
endfunction()

# The daemons and packaging/ count on lib/, which some systems would call lib64/.
set(CMAKE_INSTALL_LIBDIR lib)
# Installed files find the libraries that they were linked with. A search path
# that changed on installing would be padded with an empty entry, which means the
# working directory.
include(GNUInstallDirs)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
list(APPEND CMAKE_INSTALL_RPATH ${CMAKE_BUILD_RPATH})

# insitu_program(NAME SOURCES a.cc ... PRIVATE lib ...), built and installed
# into bin/, where the programs find each other.
function(insitu_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PRIVATE" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE insitu_settings ${ARG_PRIVATE})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                           ${PROJECT_BINARY_DIR}/bin)
  install(TARGETS ${name})
endfunction()
