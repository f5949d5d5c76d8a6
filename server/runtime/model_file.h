#ifndef SERVER_RUNTIME_MODEL_FILE_H_
#define SERVER_RUNTIME_MODEL_FILE_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/types/tensor.h"
#include "insitu/v1/model.pb.h"

namespace insitu {

// An ONNX file. To a daemon it is only bytes: the runtime's process parses it.
struct ModelFile {
  // `bytes` is a contiguous uint8 vector.
  static ModelFile Of(const Tensor& bytes);
  static absl::StatusOr<ModelFile> CopyOf(std::string_view bytes);

  std::string id;  // Its SHA-256, in lower-case hexadecimal.
  int64_t size = 0;
  // Thread-safe. Called only for a process that has not loaded the model.
  std::function<absl::StatusOr<Tensor>()> read;
};

// Joins the chunks of a LoadModel stream. `read` gives the messages after the
// first, and returns false at their end.
absl::StatusOr<Tensor> ReceiveModelFile(
    const v1::LoadModelRequest& first,
    absl::FunctionRef<bool(v1::LoadModelRequest&)> read);

}  // namespace insitu

#endif  // SERVER_RUNTIME_MODEL_FILE_H_
