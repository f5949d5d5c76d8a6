// The ONNX ops that ONNX Runtime runs, as libonnx's schemas describe them.
#ifndef SERVER_CATALOGUE_ONNX_SCHEMAS_H_
#define SERVER_CATALOGUE_ONNX_SCHEMAS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "insitu/v1/worker.pb.h"

namespace onnx {
class OpSchema;
}  // namespace onnx

namespace insitu {

struct OnnxOp {
  const onnx::OpSchema* schema = nullptr;
  int64_t opset = 0;
};

// `domain` is one of ONNX's two, or empty for either. True also for an op that
// does not run.
bool IsOnnxOp(std::string_view name, std::string_view domain);

// Opset 0 means the newest in which the op runs.
absl::StatusOr<OnnxOp> FindOnnxOp(std::string_view name,
                                  std::string_view domain, int64_t opset);

// In order of name, each in its newest form that runs.
std::vector<const onnx::OpSchema*> OnnxOpsOf(std::string_view domain);

// Attributes that an ArgDescriptor cannot hold are left out.
org::nd4j::ir::OpDescriptor DescriptorOf(const onnx::OpSchema& schema);
v1::DescribeOpResponse DescriptionOf(const onnx::OpSchema& schema);

}  // namespace insitu

#endif  // SERVER_CATALOGUE_ONNX_SCHEMAS_H_
