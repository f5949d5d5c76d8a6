#ifndef SERVER_RUNTIME_CHILD_MODEL_CHECK_H_
#define SERVER_RUNTIME_CHILD_MODEL_CHECK_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"

namespace insitu {

// Parses a file from anyone. The model that it returns refers to no other file,
// has only ops of ONNX's two domains, and has its local functions inlined.
absl::StatusOr<onnx::ModelProto> ParseAndCheckModel(std::string_view file);

}  // namespace insitu

#endif  // SERVER_RUNTIME_CHILD_MODEL_CHECK_H_
