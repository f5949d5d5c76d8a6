# scripts/lint gives buf the images that the build writes, which include ONNX's and protobuf's own files.
version: v2
lint:
  use: [STANDARD]
  ignore: [google, onnx]
  ignore_only:
    # These keep the names of ND4J, the Open Inference Protocol, Apache SystemDS and TensorFlow.
    # No client is generated from internal/.
    ENUM_VALUE_PREFIX: [inference, internal, insitu/nd4j, insitu/v1/data_type.proto, insitu/v1/program.proto]
    ENUM_ZERO_VALUE_SUFFIX: [inference, internal, insitu/nd4j, insitu/v1/data_type.proto, insitu/v1/program.proto]
    FIELD_LOWER_SNAKE_CASE: [insitu/nd4j]
    PACKAGE_DIRECTORY_MATCH: [internal, insitu/nd4j]
    PACKAGE_VERSION_SUFFIX: [inference, internal, insitu/nd4j]
    # The link carries one message both ways, and ListOps returns ND4J's OpDescriptorList.
    # Both daemons load models alike, and both kinds of job are watched alike.
    RPC_REQUEST_RESPONSE_UNIQUE: [insitu/v1/coordinator.proto, insitu/v1/jobs.proto, insitu/v1/link.proto, insitu/v1/worker.proto]
    RPC_REQUEST_STANDARD_NAME: [insitu/v1/link.proto]
    RPC_RESPONSE_STANDARD_NAME: [insitu/v1/coordinator.proto, insitu/v1/jobs.proto, insitu/v1/link.proto, insitu/v1/worker.proto]
    # The services' names are fixed.
    SERVICE_SUFFIX: [insitu/v1/coordinator.proto, insitu/v1/jobs.proto, insitu/v1/link.proto, insitu/v1/worker.proto]
breaking:
  use: [FILE]
