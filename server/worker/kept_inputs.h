#ifndef SERVER_WORKER_KEPT_INPUTS_H_
#define SERVER_WORKER_KEPT_INPUTS_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/worker/stage_answer.h"

namespace insitu {

using JobId = std::pair<std::string, uint64_t>;  // Session and job.

inline JobId JobOf(const v1::RunStage& request) {
  return {request.key().session(), request.key().job()};
}

// Inputs that jobs keep here between their steps. For one thread.
class KeptInputs {
 public:
  // The stage's models, and its inputs in order, from `sent` and from earlier
  // steps. A proposal's open inputs are empty.
  absl::StatusOr<StageValues> ValuesOf(const v1::RunStage& request,
                                       absl::Span<const Value> sent);
  void FreeAll(const JobId& job) { Free({job, 0}, {job, ~uint64_t{0}}); }

 private:
  using Key = std::pair<JobId, uint64_t>;

  absl::StatusOr<std::vector<Tensor>> Bind(const v1::RunStage& request,
                                           absl::Span<const Value> sent);
  absl::Status Keep(const Key& key, const Tensor& tensor);
  void Free(const Key& first, const Key& last);

  std::map<Key, Tensor> tensors_;
  int64_t bytes_ = 0;
};

}  // namespace insitu

#endif  // SERVER_WORKER_KEPT_INPUTS_H_
