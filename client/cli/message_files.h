// Files that hold a protobuf message, in whichever form their content shows.
// Text is UTF-8, or has a byte-order mark. Errors name the file.
#ifndef CLIENT_CLI_MESSAGE_FILES_H_
#define CLIENT_CLI_MESSAGE_FILES_H_

#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "google/protobuf/struct.pb.h"
#include "insitu/v1/program.pb.h"

namespace insitu::cli {

// Binary, text or JSON.
absl::StatusOr<org::nd4j::ir::OpDescriptorList> ReadOpList(
    const std::string& file);

// A serialised onnx.ModelProto, which only the daemons check. A binary file
// keeps its bytes, and so its hash.
struct OnnxBytes {
  std::string bytes;
};

// Binary, or ONNX's text format.
absl::StatusOr<OnnxBytes> ReadOnnx(const std::string& file);

// A Program as binary, text or JSON, or else a model as for ReadOnnx.
absl::StatusOr<std::variant<v1::Program, OnnxBytes>> ReadRunnable(
    const std::string& file);

absl::StatusOr<google::protobuf::Struct> ReadJsonObject(
    const std::string& file);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_MESSAGE_FILES_H_
