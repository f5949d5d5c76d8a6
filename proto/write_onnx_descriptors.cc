// Build tool. libonnx ships no .proto file, so protoc gets `onnx.TypeProto`
// from the descriptor that is compiled into the library.
#include <fstream>
#include <iostream>

#include "google/protobuf/descriptor.pb.h"
#include "onnx/onnx_pb.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: write_onnx_descriptors OUTPUT\n";
    return 2;
  }
  google::protobuf::FileDescriptorSet descriptors;
  onnx::TypeProto::descriptor()->file()->CopyTo(descriptors.add_file());
  std::ofstream output(argv[1], std::ios::binary);
  return descriptors.SerializeToOstream(&output) ? 0 : 1;
}
