#ifndef SERVER_RUNTIME_RUNTIME_H_
#define SERVER_RUNTIME_RUNTIME_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/base/stop_token.h"
#include "common/ops/model.h"
#include "insitu/v1/model.pb.h"
#include "server/runtime/model_file.h"
#include "server/runtime/named_values.h"
#include "server/runtime/runtime_limits.h"

namespace insitu {

namespace internal {
class RuntimeRequest;
}  // namespace internal
class RuntimeProcess;
struct RuntimeAnswer;

// ONNX Runtime and libonnx, in child processes that start on first use. Each
// call has a process to itself, which is killed if the call is stopped or
// passes a limit, so no model can crash, hang or exhaust the daemon.
// Thread-safe; calls block.
class Runtime {
 public:
  // Keeps up to `threads` processes ready. A named model runs on that many.
  Runtime(const RuntimeLimits& limits, int threads);
  ~Runtime();

  // Fails unless the model is well formed and ONNX Runtime can load it.
  absl::StatusOr<v1::ModelMetadata> Inspect(const ModelFile& file,
                                            const StopToken& stop);
  // For a model whose outputs declare no types. Runs nothing.
  absl::StatusOr<std::vector<onnx::TypeProto>> InferTypes(
      const ModelFile& file, const StopToken& stop);

  enum class Threads : uint8_t { kOne, kAll };
  // No `output_names` means all.
  absl::StatusOr<NamedValues> Run(const ModelFile& file,
                                  const NamedValues& inputs,
                                  const std::vector<std::string>& output_names,
                                  Threads threads, const StopToken& stop);

  // The model for graphs. It must not be used once this has gone.
  ModelRef Bind(ModelFile file);
  ModelFactory Factory();

 private:
  class BoundModel;
  using Process = std::unique_ptr<RuntimeProcess>;

  absl::StatusOr<RuntimeAnswer> Call(const ModelFile& file,
                                     internal::RuntimeRequest request,
                                     std::vector<Value> values,
                                     const StopToken& stop);
  // Waits while too many are busy. Null means that the caller starts one.
  absl::StatusOr<Process> Acquire(const StopToken& stop);
  // Null for one that has ended.
  void Release(Process process);

  const RuntimeLimits limits_;
  const int threads_;
  absl::Mutex mutex_;
  // The last was used last, and so is the likeliest to have a model loaded.
  std::vector<Process> idle_ ABSL_GUARDED_BY(mutex_);
  int free_places_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu

#endif  // SERVER_RUNTIME_RUNTIME_H_
