#ifndef COMMON_OPS_MODEL_H_
#define COMMON_OPS_MODEL_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/stop_token.h"
#include "common/ops/op_def.h"
#include "common/types/tensor.h"

namespace insitu {

// How a graph's node uses a model.
struct ModelUse {
  // In the model's order. Each may have a row axis, all of one row set.
  absl::Span<const TensorType> inputs;
  // Runs the model on one row at a time, which needs no proof.
  bool row_by_row = false;
  // When it runs on a site's rows, their dataset.
  std::string_view dataset;
};

struct ModelTypes {
  // If an input has a row axis, each of these has one, and no unknown length.
  TensorTypes outputs;
  // What one row takes in the widest value inside the model.
  int64_t row_bytes = 0;
};

// An ONNX model, as graphs see it. Immutable and thread-safe; calls block.
class Model {
 public:
  virtual ~Model() = default;

  // The SHA-256 of its file, in hexadecimal.
  virtual const std::string& id() const = 0;
  // Its file, as uint8.
  virtual absl::StatusOr<Tensor> Bytes() const = 0;

  // With a row axis, fails unless each row of the outputs is proved to depend
  // on that row of the inputs alone. The error names the node at fault.
  virtual absl::StatusOr<ModelTypes> Infer(const ModelUse& use,
                                           const StopToken& stop) const = 0;
  // `inputs` have the types of `use`, with one or more rows. The outputs have
  // those that Infer gives. An error's text may quote the inputs.
  virtual absl::StatusOr<std::vector<Tensor>> Run(
      const ModelUse& use, absl::Span<const Tensor> inputs,
      const StopToken& stop) const = 0;
};

using ModelRef = std::shared_ptr<const Model>;
// Makes a model of a serialised onnx.ModelProto.
using ModelFactory = std::function<absl::StatusOr<ModelRef>(std::string onnx)>;

}  // namespace insitu

#endif  // COMMON_OPS_MODEL_H_
