#ifndef SERVER_WORKER_APPROVAL_DESK_H_
#define SERVER_WORKER_APPROVAL_DESK_H_

#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "common/ops/op_def.h"
#include "common/types/tensor.h"
#include "insitu/v1/link.pb.h"
#include "server/worker/dataset_registry.h"

namespace insitu {

// The worker's side of `insitu approve`. Thread-safe; calls block on the disk.
class ApprovalDesk {
 public:
  explicit ApprovalDesk(std::filesystem::path state)
      : state_(std::move(state)) {}

  // `hash` is the site's own ApprovalHash of a stage.
  bool IsApproved(const std::string& hash) const;

  // Lists the stage for the operator, if it can, and returns its refusal.
  absl::Status Refuse(const std::string& hash, const v1::RunStage& request,
                      absl::Span<const Tensor> inputs,
                      absl::Span<const TensorType> output_types,
                      const OpenDatasets& datasets);

 private:
  absl::Status List(const std::string& hash, const v1::RunStage& request,
                    absl::Span<const Tensor> inputs,
                    absl::Span<const TensorType> output_types,
                    const OpenDatasets& datasets);

  const std::filesystem::path state_;
  absl::Mutex listing_;
};

}  // namespace insitu

#endif  // SERVER_WORKER_APPROVAL_DESK_H_
