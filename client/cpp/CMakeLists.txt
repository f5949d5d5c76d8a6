# Lazy values know only an Executor, so code without gRPC can use them too.
insitu_library(
  insitu_lazy
  SOURCES lazy/array.cc lazy/conversions.cc lazy/pool.cc
          lazy/procedure_reports.cc lazy/read_file.cc lazy/recording.cc
          lazy/session.cc lazy/table.cc lazy/tensor.cc
  PUBLIC insitu_program
  PRIVATE utf8_range::utf8_validity)
set_target_properties(insitu_lazy PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(insitu_lazy PUBLIC include)
insitu_library(
  insitu_client
  SOURCES rpc/connection.cc rpc/coordinator_client.cc rpc/holdings.cc
          rpc/job_options.cc rpc/job_watch.cc rpc/outages.cc
          rpc/public_clients.cc rpc/session_state.cc rpc/worker_client.cc
  PUBLIC insitu_lazy insitu_net)
set_target_properties(insitu_client PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
# A client waits for the network; optimising it harder only slows the build.
target_compile_options(insitu_lazy PRIVATE -O1)
target_compile_options(insitu_client PRIVATE -O1)

# What libinsitu.so holds must be position-independent.
foreach(target insitu_proto insitu_base insitu_types insitu_ops insitu_program
               insitu_pki insitu_net insitu_lazy insitu_client)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endforeach()

# The installed library: insitu::insitu.
add_library(insitu_sdk SHARED $<TARGET_OBJECTS:insitu_lazy>
                              $<TARGET_OBJECTS:insitu_client>)
target_link_libraries(
  insitu_sdk
  PUBLIC absl::status_macros absl::statusor absl::time
  PRIVATE insitu_client)
target_compile_features(insitu_sdk PUBLIC cxx_std_20)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(insitu_sdk PRIVATE LINKER:--version-script=${exports}
                    LINKER:--no-undefined LINKER:--as-needed)
set_target_properties(
  insitu_sdk
  PROPERTIES OUTPUT_NAME insitu
             EXPORT_NAME insitu
             VERSION ${PROJECT_VERSION}
             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
             LINK_DEPENDS ${exports})

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/insitu)
get_target_property(grpc_library gRPC::grpc++ LOCATION)
cmake_path(GET grpc_library PARENT_PATH dependency_folder)
# A relocatable tree has packaging/insituDependencies.cmake in its place.
file(CONFIGURE OUTPUT insituDependencies.cmake CONTENT [[
set(_insitu_absl "@absl_DIR@")
set(_insitu_libraries "@dependency_folder@")
set(_insitu_cxx_library "")
]] @ONLY)
configure_package_config_file(insituConfig.cmake.in insituConfig.cmake
                              INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(insituConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion)
install(TARGETS insitu_sdk EXPORT insituTargets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/insitu TYPE INCLUDE)
install(EXPORT insituTargets NAMESPACE insitu:: DESTINATION ${package_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/insituConfig.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/insituConfigVersion.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/insituDependencies.cmake
        DESTINATION ${package_folder})
