#include "server/runtime/runtime.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/base/errors.h"
#include "server/runtime/process.h"

namespace insitu {
namespace {

// Beside those that score rows, so that slow models leave room for others.
constexpr int kSpareProcesses = 16;
// Beyond those, for callers who have no busy process.
constexpr int kProcessesForNewcomers = 8;
// Spare ones among those that stay ready: for callers, and for other datasets.
constexpr int kSpareIdleProcesses = 4;
// Each loaded model has threads of its own.
constexpr int kMaxThreadsPerModel = 16;

}  // namespace

Runtime::Runtime(const RuntimeLimits& limits, int threads)
    : limits_(limits), threads_(threads) {}

Runtime::~Runtime() = default;

absl::StatusOr<Runtime::Process> Runtime::Acquire(const Tenant& tenant,
                                                  const StopToken& stop) {
  absl::MutexLock lock(mutex_);
  auto has_place = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    const bool is_newcomer = std::ranges::count(busy_, tenant.caller) == 0;
    return std::ssize(busy_) < threads_ + kSpareProcesses +
                                   (is_newcomer ? kProcessesForNewcomers : 0);
  };
  while (!mutex_.AwaitWithTimeout(absl::Condition(&has_place),
                                  absl::Milliseconds(kStopCheckMilliseconds))) {
    RETURN_IF_ERROR(stop.Check());
  }
  busy_.push_back(tenant.caller);
  auto last =
      std::ranges::find(idle_.rbegin(), idle_.rend(), tenant, &Idle::tenant);
  if (last == idle_.rend()) return nullptr;
  Process process = std::move(last->process);
  idle_.erase(std::next(last).base());
  return process;
}

void Runtime::Release(const Tenant& tenant, Process process) {
  Process oldest;  // It is waited for outside the lock.
  absl::MutexLock lock(mutex_);
  busy_.erase(std::ranges::find(busy_, tenant.caller));
  if (process != nullptr) idle_.push_back({tenant, std::move(process)});
  if (std::ssize(idle_) > threads_ + kSpareIdleProcesses) {
    oldest = std::move(idle_.front().process);
    idle_.erase(idle_.begin());
  }
}

absl::StatusOr<RuntimeAnswer> Runtime::Call(const ModelFile& file,
                                            internal::RuntimeRequest request,
                                            std::vector<Value> values,
                                            const Tenant& tenant,
                                            const StopToken& stop) {
  RETURN_IF_ERROR(stop.Check());
  ASSIGN_OR_RETURN(Process process, Acquire(tenant, stop));
  Process reusable;
  const absl::Cleanup release = [&] { Release(tenant, std::move(reusable)); };
  if (process == nullptr || !process->IsAlive()) {
    ASSIGN_OR_RETURN(process, RuntimeProcess::Start(limits_));
  }
  request.set_model(file.id);
  ASSIGN_OR_RETURN(RuntimeAnswer answer, process->Call(request, values, stop));
  if (answer.reply.needs_file()) {
    request.set_has_file(true);
    ASSIGN_OR_RETURN(values.emplace_back(), file.read());
    ASSIGN_OR_RETURN(answer, process->Call(request, values, stop));
  }
  reusable = std::move(process);
  if (!answer.reply.has_error()) return answer;
  // The process chooses no code: some are trusted to carry a fixed text.
  return WithDetail(PlanError(answer.reply.error().message()),
                    {.rule = answer.reply.error().rule()});
}

absl::StatusOr<v1::ModelMetadata> Runtime::Inspect(const ModelFile& file,
                                                   const Principal& caller,
                                                   const StopToken& stop) {
  internal::RuntimeRequest request;
  request.set_task(internal::RuntimeRequest::INSPECT);
  request.set_threads(std::min(threads_, kMaxThreadsPerModel));
  ASSIGN_OR_RETURN(RuntimeAnswer answer,
                   Call(file, std::move(request), {}, {caller}, stop));
  v1::ModelMetadata metadata = std::move(*answer.reply.mutable_metadata());
  metadata.set_sha256(file.id);
  metadata.set_size(file.size);
  return metadata;
}

absl::StatusOr<std::vector<onnx::TypeProto>> Runtime::InferTypes(
    const ModelFile& file, const Principal& caller, const StopToken& stop) {
  internal::RuntimeRequest request;
  request.set_task(internal::RuntimeRequest::INFER_TYPES);
  ASSIGN_OR_RETURN(const RuntimeAnswer answer,
                   Call(file, std::move(request), {}, {caller}, stop));
  return std::vector(answer.reply.types().begin(), answer.reply.types().end());
}

absl::StatusOr<NamedValues> Runtime::Run(
    const ModelFile& file, const NamedValues& inputs,
    const std::vector<std::string>& output_names, Threads threads,
    const Principal& caller, const StopToken& stop) {
  internal::RuntimeRequest request;
  request.set_task(internal::RuntimeRequest::RUN);
  request.set_threads(
      threads == Threads::kAll ? std::min(threads_, kMaxThreadsPerModel) : 1);
  request.mutable_input_names()->Assign(inputs.names.begin(),
                                        inputs.names.end());
  request.mutable_output_names()->Assign(output_names.begin(),
                                         output_names.end());
  ASSIGN_OR_RETURN(RuntimeAnswer answer, Call(file, std::move(request),
                                              inputs.values, {caller}, stop));
  const auto& names = answer.reply.output_names();
  if (names.size() != std::ssize(answer.values)) {
    return absl::InternalError("the runtime's outputs lack their names");
  }
  return NamedValues{{names.begin(), names.end()}, std::move(answer.values)};
}

ModelFactory Runtime::Factory(Principal caller) {
  return [this, caller = std::move(caller)](
             const std::string& onnx) -> absl::StatusOr<ModelRef> {
    ASSIGN_OR_RETURN(ModelFile file, ModelFile::CopyOf(onnx));
    return Bind(std::move(file), caller);
  };
}

}  // namespace insitu
