#include "server/runtime/model_file.h"

#include <algorithm>

#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "common/program/onnx_limits.h"

namespace insitu {

ModelFile ModelFile::Of(const Tensor& bytes) {
  return {
      .id = Sha256Hex({bytes.data<char>(), static_cast<size_t>(bytes.size())}),
      .size = bytes.size(),
      .read = [bytes] { return bytes; }};
}

absl::StatusOr<ModelFile> ModelFile::CopyOf(std::string_view bytes) {
  ASSIGN_OR_RETURN(Tensor copy,
                   Tensor::Allocate(DType::kUint8, {std::ssize(bytes)}));
  std::ranges::copy(bytes, copy.mutable_data<char>());
  return Of(copy);
}

absl::StatusOr<Tensor> ReceiveModelFile(
    const v1::LoadModelRequest& first,
    absl::FunctionRef<bool(v1::LoadModelRequest&)> read) {
  const uint64_t size = first.size() > 0 ? first.size() : first.chunk().size();
  if (size > kMaxModelBytes) {
    return PlanError(
        "the model's file is larger than 2 GiB, which is ONNX's limit");
  }
  ASSIGN_OR_RETURN(Tensor file, Tensor::Allocate(DType::kUint8,
                                                 {static_cast<int64_t>(size)}));
  uint64_t received = 0;
  v1::LoadModelRequest later;
  for (const auto* message = &first; message != nullptr;
       message = read(later) ? &later : nullptr) {
    if (message->chunk().size() > size - received) {
      return PlanError("the model's chunks exceed its `size`, ", size,
                       " bytes");
    }
    std::ranges::copy(message->chunk(), file.mutable_data<char>() + received);
    received += message->chunk().size();
  }
  if (received == size) return file;
  return PlanError("the model's stream ended after ", received, " of its ",
                   size, " bytes");
}

}  // namespace insitu
