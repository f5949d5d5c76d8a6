#ifndef SERVER_WORKER_SITE_H_
#define SERVER_WORKER_SITE_H_

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/lru_cache.h"
#include "common/base/stop_token.h"
#include "common/base/thread_pool.h"
#include "insitu/v1/link.pb.h"
#include "server/daemon/call_quota.h"
#include "server/daemon/fair_pool.h"
#include "server/daemon/work_gate.h"
#include "server/data/input_cache.h"
#include "server/engine/gpu/gpu.h"
#include "server/runtime/runtime.h"
#include "server/worker/aggregator.h"
#include "server/worker/approval_desk.h"
#include "server/worker/compiled_stage.h"
#include "server/worker/config.h"
#include "server/worker/dataset_registry.h"
#include "server/worker/model_host.h"
#include "server/worker/model_store.h"
#include "server/worker/release_gate.h"
#include "server/worker/site_audit.h"

namespace insitu {

// A site's data and the means to compute on it, apart from any connection.
// Thread-safe.
class Site {
 public:
  // Blocks while it inspects the datasets.
  explicit Site(const WorkerConfig& config);

  // Reads what earlier runs stored. Call it first.
  absl::Status OpenState();

  const std::string& name() const { return name_; }
  DatasetRegistry& datasets() { return datasets_; }
  Runtime& runtime() { return runtime_; }
  ModelHost& models() { return models_; }
  SiteAudit& audit() { return audit_; }
  Aggregator& aggregator() { return aggregator_; }
  // The site's own block, which direct calls pass.
  const Policy& policy() const { return policy_; }
  // For a coordinator's work. It is not gRPC's, and apart from the threads that
  // run partitions, so that a task may wait for those.
  FairPool& tasks() { return tasks_; }
  // For direct calls, so that slow ones hold up no stage.
  FairPool& calls() { return calls_; }
  CallQuota& call_quota() { return call_quota_; }
  // For stages and calls alike.
  WorkGate& work() { return work_; }
  // The open links that coordinators have dialled.
  std::atomic<int>& accepted_links() { return accepted_links_; }

  // Comes before RunStage. Stores the `attached` files, and returns the ids of
  // the stage's models that the site still lacks. It first refuses what it can
  // without them, so that none is sent, stored or parsed in vain.
  absl::StatusOr<Strings> AdmitModels(const v1::RunStage& request,
                                      absl::Span<const Tensor> inputs,
                                      absl::Span<const Tensor> attached,
                                      const StopToken& stop);

  // Checks, runs and gates a stage: all of its outputs leave, or none. Blocks.
  // A proposal runs nothing, and has no outputs even if it is not refused.
  // `notes` gets what may leave of the profile, and of the GPU's part.
  absl::StatusOr<std::vector<Release>> RunStage(const v1::RunStage& request,
                                                absl::Span<const Tensor> inputs,
                                                const StopToken& stop,
                                                v1::StageResult& notes);

 private:
  absl::StatusOr<OpenDatasets> OpenDatasetsOf(const v1::RunStage& request);
  // The checks that need neither a model nor a row.
  absl::StatusOr<OpenDatasets> Admit(const v1::RunStage& request,
                                     absl::Span<const Tensor> inputs,
                                     const StopToken& stop);
  absl::Status CheckApproval(const v1::RunStage& request,
                             absl::Span<const Tensor> inputs,
                             const OpenDatasets& datasets,
                             const StopToken& stop);
  absl::StatusOr<std::shared_ptr<const CompiledStage>> Compile(
      const v1::RunStage& request, const OpenDatasets& datasets,
      const StopToken& stop);

  const std::string name_;
  const Policy policy_;
  SiteAudit audit_;
  Aggregator aggregator_;
  ApprovalDesk approvals_;
  DatasetRegistry datasets_;
  Gpu gpu_;
  const std::unique_ptr<InputCache> inputs_;
  ModelStore store_;
  Runtime runtime_;
  ModelHost models_;
  LruCache<CompiledStage> stages_;
  CallQuota call_quota_;
  WorkGate work_{"the worker"};
  std::atomic<int> accepted_links_ = 0;
  ThreadPool partitions_;
  FairPool tasks_;
  FairPool calls_;
};

// The answer when tasks() or calls() is full.
absl::Status BusyError();

}  // namespace insitu

#endif  // SERVER_WORKER_SITE_H_
