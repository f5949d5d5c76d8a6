#ifndef SERVER_WORKER_POOL_TASK_RUNNER_H_
#define SERVER_WORKER_POOL_TASK_RUNNER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/lru_cache.h"
#include "server/data/pool/pool_files.h"
#include "server/engine/gpu/gpu.h"
#include "server/runtime/runtime.h"
#include "server/worker/pool/block_store.h"
#include "server/worker/pool/pool_stage.h"

namespace insitu {

struct TaskCall {
  const internal::PoolTask& task;
  const std::string& analyst;
  // For the operands that name no block.
  absl::Span<const Tensor> values;
  const StopToken& stop;
  // If set, the sink `write` appends to this, and does not finish it.
  TableWriter* writer = nullptr;
  bool profile = false;  // Fill in the reply's costs.
  v1::Device device = v1::DEVICE_UNSPECIFIED;
};

struct TaskResult {
  internal::PoolReply reply;  // Its outputs, or else the missing blocks.
  std::vector<Value> values;
};

// Runs tasks, which may come from anyone. Thread-safe.
class TaskRunner {
 public:
  TaskRunner(BlockStore& store, PoolFiles& files, Runtime& runtime, Gpu& gpu);

  // Blocks. The attached blocks must be in the store.
  absl::StatusOr<TaskResult> Run(const TaskCall& call);

 private:
  absl::StatusOr<std::shared_ptr<const PoolStage>> Compile(
      const TaskCall& call);
  absl::StatusOr<ModelRef> BindModel(const internal::PoolTask::Model& model,
                                     const std::string& analyst);

  BlockStore& store_;
  PoolFiles& files_;
  Runtime& runtime_;
  Gpu& gpu_;
  LruCache<PoolStage> stages_;
};

// Fails for another kind of value.
absl::StatusOr<std::vector<Tensor>> TensorsOfTask(
    absl::Span<const Value> values);

}  // namespace insitu

#endif  // SERVER_WORKER_POOL_TASK_RUNNER_H_
