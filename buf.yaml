# scripts/lint gives buf the image that the build writes, which includes onnx/onnx-ml.proto.
version: v2
lint:
  use: [STANDARD]
  ignore: [onnx]
  ignore_only:
    # ND4J's messages keep ND4J's names, InstructionType keeps Apache SystemDS's, and DataType TensorFlow's.
    ENUM_VALUE_PREFIX: [insitu/nd4j, insitu/v1/data_type.proto, insitu/v1/program.proto]
    ENUM_ZERO_VALUE_SUFFIX: [insitu/nd4j, insitu/v1/data_type.proto, insitu/v1/program.proto]
    FIELD_LOWER_SNAKE_CASE: [insitu/nd4j]
    PACKAGE_DIRECTORY_MATCH: [insitu/nd4j]
    PACKAGE_VERSION_SUFFIX: [insitu/nd4j]
    # The link carries one message both ways, and ListOps returns ND4J's OpDescriptorList.
    # Both daemons load models alike.
    RPC_REQUEST_RESPONSE_UNIQUE: [insitu/v1/coordinator.proto, insitu/v1/link.proto, insitu/v1/worker.proto]
    RPC_REQUEST_STANDARD_NAME: [insitu/v1/link.proto]
    RPC_RESPONSE_STANDARD_NAME: [insitu/v1/coordinator.proto, insitu/v1/link.proto, insitu/v1/worker.proto]
    # The services' names are fixed.
    SERVICE_SUFFIX: [insitu/v1/coordinator.proto, insitu/v1/link.proto, insitu/v1/worker.proto]
