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
#include "common/pki/principal.h"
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
// process serves one caller only, and one that has held a dataset's rows serves
// only that caller's work on that dataset.
class Runtime {
 public:
  // `threads` is how many score rows at once, and how many a named model runs
  // on.
  Runtime(const RuntimeLimits& limits, int threads);
  ~Runtime();

  // Fails unless the model is well formed and ONNX Runtime can load it.
  absl::StatusOr<v1::ModelMetadata> Inspect(const ModelFile& file,
                                            const Principal& caller,
                                            const StopToken& stop);
  // For a model whose outputs declare no types. Runs nothing.
  absl::StatusOr<std::vector<onnx::TypeProto>> InferTypes(
      const ModelFile& file, const Principal& caller, const StopToken& stop);

  enum class Threads : uint8_t { kOne, kAll };
  // No `output_names` means all.
  absl::StatusOr<NamedValues> Run(const ModelFile& file,
                                  const NamedValues& inputs,
                                  const std::vector<std::string>& output_names,
                                  Threads threads, const Principal& caller,
                                  const StopToken& stop);

  // The model for the graphs of `caller`, which no cache may hand to anyone
  // else. It must not be used once this has gone.
  ModelRef Bind(ModelFile file, Principal caller);
  ModelFactory Factory(Principal caller);

 private:
  class BoundModel;
  using Process = std::unique_ptr<RuntimeProcess>;
  // All that a process may ever have held.
  struct Tenant {
    Principal caller;
    std::string dataset;  // Empty for none.

    bool operator==(const Tenant&) const = default;
  };
  struct Idle {
    Tenant tenant;
    Process process;
  };

  absl::StatusOr<RuntimeAnswer> Call(const ModelFile& file,
                                     internal::RuntimeRequest request,
                                     std::vector<Value> values,
                                     const Tenant& tenant,
                                     const StopToken& stop);
  // Waits while too many are busy. Null means that the caller starts one.
  absl::StatusOr<Process> Acquire(const Tenant& tenant, const StopToken& stop);
  // Null for one that has ended.
  void Release(const Tenant& tenant, Process process);

  const RuntimeLimits limits_;
  const int threads_;
  absl::Mutex mutex_;
  // The last was used last, and so is the likeliest to have a model loaded.
  std::vector<Idle> idle_ ABSL_GUARDED_BY(mutex_);
  std::vector<Principal> busy_ ABSL_GUARDED_BY(mutex_);  // One for each call.
};

}  // namespace insitu

#endif  // SERVER_RUNTIME_RUNTIME_H_
