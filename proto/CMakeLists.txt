add_executable(write_onnx_descriptors write_onnx_descriptors.cc)
target_link_libraries(write_onnx_descriptors ONNX::onnx_proto
                      protobuf::libprotobuf)

set(onnx_descriptors ${CMAKE_CURRENT_BINARY_DIR}/onnx.binpb)
add_custom_command(
  OUTPUT ${onnx_descriptors}
  COMMAND write_onnx_descriptors ${onnx_descriptors}
  DEPENDS write_onnx_descriptors)

set(message_files nd4j/tensor nd4j/op v1/data_type v1/debug_info v1/value
                  v1/program v1/error v1/dataset v1/model v1/procedure
                  v1/debugger
                  v1/profile)
set(service_files v1/link v1/worker v1/coordinator v1/jobs)
set(out ${CMAKE_CURRENT_BINARY_DIR})
foreach(name IN LISTS message_files service_files)
  list(APPEND protos insitu/${name}.proto)
  list(APPEND message_sources ${out}/insitu/${name}.pb.cc)
  list(APPEND headers ${out}/insitu/${name}.pb.h)
endforeach()
# Only its descriptor is needed, so it stays out of the image and of gRPC's
# generator. It shares an object file with the messages, which keeps it linked.
add_custom_command(
  OUTPUT ${out}/grpc/health/v1/health.pb.cc ${out}/grpc/health/v1/health.pb.h
  COMMAND protobuf::protoc -I. --cpp_out=${out} grpc/health/v1/health.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS grpc/health/v1/health.proto)
set(health_source ${out}/grpc/health/v1/health.pb.cc)
foreach(name IN LISTS service_files)
  list(APPEND service_sources ${out}/insitu/${name}.grpc.pb.cc)
  list(APPEND headers ${out}/insitu/${name}.grpc.pb.h)
endforeach()

# insitu.binpb is the whole protocol as an image, for buf.
add_custom_command(
  OUTPUT ${message_sources} ${service_sources} ${headers} ${out}/insitu.binpb
  COMMAND
    protobuf::protoc -I. --descriptor_set_in=${onnx_descriptors}
    --cpp_out=${out} --grpc_out=${out}
    --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
    --descriptor_set_out=${out}/insitu.binpb --include_imports
    --include_source_info ${protos}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${protos} ${onnx_descriptors})

add_library(insitu_proto STATIC ${message_sources} ${health_source}
                                ${service_sources})
target_include_directories(insitu_proto SYSTEM PUBLIC ${out})
target_link_libraries(insitu_proto PUBLIC ONNX::onnx_proto
                                          protobuf::libprotobuf gRPC::grpc++)
target_compile_options(insitu_proto PRIVATE -w)
# Parsing protobuf's and gRPC's headers costs more than the generated code, so
# that compiles as two files. Each message file gets its own names for the
# tables that protoc makes static.
set_source_files_properties(${message_sources} ${health_source}
                            PROPERTIES UNITY_GROUP messages)
set_source_files_properties(${service_sources} PROPERTIES UNITY_GROUP services)
set(rename "#define INSITU_PASTE(a, b) a##b
#define INSITU_UNIQUE(name, id) INSITU_PASTE(name, id)")
foreach(table schemas file_message_globals file_reflection_data _static_init2_)
  string(APPEND rename "\n#define ${table} INSITU_UNIQUE(${table}_, UNITY_ID)")
endforeach()
set_target_properties(
  insitu_proto
  PROPERTIES UNITY_BUILD ON
             UNITY_BUILD_MODE GROUP
             UNITY_BUILD_UNIQUE_ID UNITY_ID
             UNITY_BUILD_CODE_BEFORE_INCLUDE
             "#include \"google/protobuf/generated_message_reflection.h\"\n${rename}")

# insitu_protocol(NAME FILE [SERVICE]): a library of one .proto file that no
# SDK needs. FILE is relative to this folder, without its extension.
function(insitu_protocol name file)
  set(in ${PROJECT_SOURCE_DIR}/proto)
  set(out ${CMAKE_CURRENT_BINARY_DIR}/generated)
  set(outputs ${out}/${file}.pb.cc ${out}/${file}.pb.h)
  if("SERVICE" IN_LIST ARGN)
    list(APPEND outputs ${out}/${file}.grpc.pb.cc ${out}/${file}.grpc.pb.h)
    set(service --grpc_out=${out}
                --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  file(MAKE_DIRECTORY ${out})
  add_custom_command(
    OUTPUT ${outputs} ${PROJECT_BINARY_DIR}/proto/${name}.binpb
    COMMAND protobuf::protoc -I. --cpp_out=${out} ${service}
            --descriptor_set_out=${PROJECT_BINARY_DIR}/proto/${name}.binpb
            --include_imports --include_source_info
            --descriptor_set_in=${PROJECT_BINARY_DIR}/proto/onnx.binpb ${file}.proto
    WORKING_DIRECTORY ${in}
    DEPENDS ${in}/${file}.proto insitu_proto)
  add_library(${name} STATIC ${outputs})
  target_include_directories(${name} SYSTEM PUBLIC ${out})
  target_link_libraries(${name} PUBLIC insitu_proto)
  target_compile_options(${name} PRIVATE -w)
endfunction()

insitu_protocol(insitu_pool_proto internal/pool)
