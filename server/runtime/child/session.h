#ifndef SERVER_RUNTIME_CHILD_SESSION_H_
#define SERVER_RUNTIME_CHILD_SESSION_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "insitu/v1/model.pb.h"
#include "onnx/onnx_pb.h"
#include "server/runtime/named_values.h"

namespace Ort {  // NOLINT(readability-identifier-naming)
struct Session;
}  // namespace Ort

namespace insitu {

// A model that is ready to run. Both calls may throw what ONNX Runtime throws.
class Session {
 public:
  // `model` has passed ParseAndCheckModel.
  static absl::StatusOr<std::unique_ptr<Session>> Load(onnx::ModelProto model,
                                                       int threads);
  ~Session();

  const v1::ModelMetadata& metadata() const { return metadata_; }

  // No `output_names` means all.
  absl::StatusOr<NamedValues> Run(NamedValues inputs,
                                  std::vector<std::string> output_names) const;

 private:
  Session() = default;

  // Takes out of the graph the outputs that are only copies of inputs. Those
  // may be of any type, while ONNX Runtime knows few kinds of container.
  void ExtractCopies(onnx::GraphProto& graph);
  // Adds the outputs that ONNX Runtime computes to `values`.
  absl::Status Compute(const std::vector<const char*>& outputs,
                       std::map<std::string, Value>& values) const;

  v1::ModelMetadata metadata_;
  // The input that each such output is a copy of.
  std::map<std::string, std::string> copies_;
  // Null if all outputs are copies.
  std::unique_ptr<Ort::Session> ort_;
  std::vector<std::string> ort_inputs_;
  // As declared, or else as ONNX Runtime infers them.
  std::map<std::string, onnx::TypeProto> output_types_;
};

}  // namespace insitu

#endif  // SERVER_RUNTIME_CHILD_SESSION_H_
