#ifndef SERVER_RUNTIME_CHILD_ARRAY_SESSION_H_
#define SERVER_RUNTIME_CHILD_ARRAY_SESSION_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "common/ops/model.h"
#include "onnx/onnx_pb.h"
#include "server/runtime/child/session.h"

namespace insitu {

// A model that is ready to be applied to arrays of given types, as a graph's
// node does. A ZipMap's output is the matrix that it was made from. Both calls
// may throw what ONNX Runtime throws.
class ArraySession {
 public:
  // `model` has passed ParseAndCheckModel. Any row axis is RowDim(0), and
  // `row_by_row` needs one. The contract is that of Model::Infer.
  static absl::StatusOr<std::unique_ptr<ArraySession>> Load(
      onnx::ModelProto model, const ModelUse& use);

  const ModelTypes& types() const { return types_; }

  absl::StatusOr<std::vector<Value>> Run(std::vector<Value> inputs) const;

 private:
  ArraySession() = default;

  absl::StatusOr<std::vector<Value>> RunRowByRow(
      const std::vector<Value>& inputs) const;

  std::unique_ptr<Session> session_;
  bool row_by_row_ = false;
  TensorTypes given_;
  // What the session takes and gives. Row by row, that is for one row.
  TensorTypes fed_;
  TensorTypes fetched_;
  ModelTypes types_;
};

}  // namespace insitu

#endif  // SERVER_RUNTIME_CHILD_ARRAY_SESSION_H_
