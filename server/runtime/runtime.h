#ifndef SERVER_RUNTIME_RUNTIME_H_
#define SERVER_RUNTIME_RUNTIME_H_

#include <memory>
#include <string>
#include <string_view>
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
//
// Some of ONNX Runtime's kernels return memory that they never wrote. So a
// process that has held a dataset's rows serves that dataset alone, and never a
// caller.
class Runtime {
 public:
  // `threads` is how many score rows at once, and how many a named model runs
  // on.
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
  struct Idle {
    std::string dataset;  // Whose rows it has held; empty for none.
    Process process;
  };

  absl::StatusOr<RuntimeAnswer> Call(const ModelFile& file,
                                     internal::RuntimeRequest request,
                                     std::vector<Value> values,
                                     const StopToken& stop,
                                     std::string_view dataset = "");
  // Waits while too many are busy. Null means that the caller starts one.
  absl::StatusOr<Process> Acquire(std::string_view dataset,
                                  const StopToken& stop);
  // Null for one that has ended.
  void Release(std::string_view dataset, Process process);

  const RuntimeLimits limits_;
  const int threads_;
  absl::Mutex mutex_;
  // The last was used last, and so is the likeliest to have a model loaded.
  std::vector<Idle> idle_ ABSL_GUARDED_BY(mutex_);
  int free_places_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu

#endif  // SERVER_RUNTIME_RUNTIME_H_
