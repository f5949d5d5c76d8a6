#include "server/worker/site.h"

#include <algorithm>

#include "common/approvals/approval_hash.h"
#include "common/base/errors.h"
#include "common/net/link.h"
#include "server/daemon/gpu_setup.h"
#include "server/engine/local_values.h"
#include "server/worker/profile_gate.h"
#include "server/worker/stage_outline.h"

namespace insitu {
namespace {

constexpr size_t kStageCacheBytes = 32 << 20;
constexpr FairPool::Limits kTaskLimits = {.threads = 8,
                                          .spare_threads = 8,
                                          .waiting_per_owner = 256,
                                          .waiting = 1024};
constexpr size_t kMaxQueuedPartitions = 4096;

// The refusals to mask that are certain before a pass. A proposal has no secure
// run, so there it goes by which datasets require masks.
absl::Status CheckMasksAhead(const Aggregator& aggregator,
                             const v1::RunStage& request,
                             const CompiledStage& stage,
                             const OpenDatasets& datasets) {
  std::vector<Release> planned(stage.output_count);
  for (const CompiledStage::Pass& pass : stage.passes) {
    for (size_t i = 0; i < pass.positions.size(); ++i) {
      const Node& node = stage.graph.ProducerOf(pass.rows.outputs()[i]);
      const Release release = {.dataset = pass.dataset,
                               .additive = node.ReducesRows() && node.disclosure
                                               ? node.disclosure->additive
                                               : AdditiveForm::kNone,
                               .op = node.op->name,
                               .instruction = node.origin};
      if (datasets.at(pass.dataset).policy.secure_aggregation) {
        RETURN_IF_ERROR(CheckIsSum(release));
      }
      for (int position : pass.positions[i]) planned[position] = release;
    }
  }
  return aggregator.CheckCanMask(request, planned);
}

}  // namespace

absl::Status BusyError() {
  return absl::ResourceExhaustedError("the worker's queue is full; try again");
}

Site::Site(const WorkerConfig& config)
    : name_(config.name),
      policy_(config.policy),
      audit_(config),
      aggregator_(config.name, config.network.security.identity),
      approvals_(config.state),
      datasets_(config.datasets),
      // A pool worker has a Site only for direct calls.
      gpu_(config.pool ? GpuConfig() : config.gpu),
      inputs_(InputCache::Create(config.cache_bytes)),
      store_(config.state / "models", config.model_store_bytes),
      runtime_(config.runtime, config.threads),
      models_(store_, runtime_),
      stages_(kStageCacheBytes),
      partitions_(config.threads, kMaxQueuedPartitions),
      tasks_(kTaskLimits),
      calls_(kTaskLimits) {}

absl::Status Site::OpenState() {
  RETURN_IF_ERROR(store_.Open());
  return audit_.Open();
}

absl::StatusOr<std::shared_ptr<const CompiledStage>> Site::Compile(
    const v1::RunStage& request, const OpenDatasets& datasets,
    const StopToken& stop) {
  std::string key = StageCacheKey(request);
  if (auto cached = stages_.Find(key)) return cached;
  Schemas schemas;
  for (const auto& [name, dataset] : datasets) {
    schemas[name] = dataset.data->columns();
  }
  std::vector<ModelRef> models;
  for (const std::string& id : request.stage().models()) {
    std::optional<ModelFile> file = store_.Find(id, request.analyst());
    if (!file)
      return absl::AbortedError("a model has just left the worker's store");
    models.push_back(runtime_.Bind(*std::move(file), {request.analyst()}));
  }
  auto compiled = CompileStage(request.stage(), name_, schemas, models, stop);
  RETURN_IF_ERROR(AsRefusalIfAboutRows(compiled.status()));
  stages_.Insert(std::move(key), *compiled,
                 (*compiled)->graph.nodes().size() * kBytesPerNode);
  return compiled;
}

absl::StatusOr<OpenDatasets> Site::OpenDatasetsOf(const v1::RunStage& request) {
  if (request.protocol_version() != kProtocolVersion) {
    return absl::UnimplementedError(
        absl::StrCat("the worker speaks protocol version ", kProtocolVersion,
                     ", not ", request.protocol_version()));
  }
  OpenDatasets datasets;
  for (const auto& [name, version] : request.dataset_versions()) {
    ASSIGN_OR_RETURN(datasets[name],
                     datasets_.Open(name, version, request.analyst()));
  }
  return datasets;
}

absl::Status Site::CheckApproval(const v1::RunStage& request,
                                 absl::Span<const Tensor> inputs,
                                 const OpenDatasets& datasets,
                                 const StopToken& stop) {
  ASSIGN_OR_RETURN(const std::string hash, ApprovalHash(request, inputs));
  if (approvals_.IsApproved(hash)) return absl::OkStatus();
  // The operator is spared a stage that could not run anyway, where that shows
  // without parsing a model.
  if (!request.stage().models().empty()) {
    RETURN_IF_ERROR(CheckSiteCounts(request.secure_run()));
    return approvals_.Refuse(hash, request, inputs, {}, datasets);
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<const CompiledStage> stage,
                   Compile(request, datasets, stop));
  std::vector<TensorType> types(stage->output_count);
  for (const CompiledStage::Pass& pass : stage->passes) {
    for (size_t i = 0; i < pass.positions.size(); ++i) {
      const ValueId output = pass.rows.outputs()[i];
      // With the true number of rows, a refusal would tell of it.
      RETURN_IF_ERROR(CheckBeforeRunning(stage->graph, output,
                                         /*dataset_rows=*/0,
                                         datasets.at(pass.dataset).policy));
      for (int position : pass.positions[i]) {
        types[position] = stage->graph.type(output);
      }
    }
  }
  RETURN_IF_ERROR(CheckMasksAhead(aggregator_, request, *stage, datasets));
  return approvals_.Refuse(hash, request, inputs, types, datasets);
}

absl::StatusOr<OpenDatasets> Site::Admit(const v1::RunStage& request,
                                         absl::Span<const Tensor> inputs,
                                         const StopToken& stop) {
  RETURN_IF_ERROR(stop.Check());
  ASSIGN_OR_RETURN(OpenDatasets datasets, OpenDatasetsOf(request));
  RETURN_IF_ERROR(AsRefusalIfAboutRows(CheckNotForPool(request.stage())));
  bool allows_models = false;
  bool needs_masks = false;
  bool needs_approval = false;
  for (const auto& [name, dataset] : datasets) {
    allows_models |= AllowsModels(dataset.policy);
    needs_masks |= dataset.policy.secure_aggregation;
    needs_approval |= dataset.policy.mode == Policy::Mode::kApproved;
  }
  const bool has_models = !request.stage().models().empty();
  if (has_models && !allows_models) {
    return ModelsRefusal(FirstToRunModel(request.stage()));
  }
  if (has_models || needs_masks) {
    RETURN_IF_ERROR(CheckOutline(request, name_, datasets));
  }
  if (needs_approval) {
    RETURN_IF_ERROR(CheckApproval(request, inputs, datasets, stop));
  }
  return datasets;
}

absl::StatusOr<Strings> Site::AdmitModels(const v1::RunStage& request,
                                          absl::Span<const Tensor> inputs,
                                          absl::Span<const Tensor> attached,
                                          const StopToken& stop) {
  const auto& wanted = request.stage().models();
  if (request.propose() || (wanted.empty() && attached.empty())) {
    return Strings();
  }
  RETURN_IF_ERROR(Admit(request, inputs, stop).status());
  // This also marks them as used, so that they do not make room for each other.
  auto find_missing = [&] {
    Strings missing;
    for (const std::string& id : wanted) {
      if (!store_.Find(id, request.analyst())) missing.push_back(id);
    }
    return missing;
  };
  Strings missing = find_missing();
  if (attached.empty()) return missing;
  for (const Tensor& bytes : attached) {
    const ModelFile file = ModelFile::Of(bytes);
    if (std::ranges::count(wanted, file.id) == 0) {
      return PlanError("an attached model is not one of the stage's");
    }
    RETURN_IF_ERROR(store_.AddSent(file, request.analyst()));
  }
  if (find_missing().empty()) return Strings();
  return absl::ResourceExhaustedError(
      "the stage's models do not fit in the worker's store together "
      "(model_store_mb)");
}

absl::StatusOr<std::vector<Release>> Site::RunStage(
    const v1::RunStage& request, absl::Span<const Tensor> inputs,
    const StopToken& stop, v1::StageResult& notes) {
  ASSIGN_OR_RETURN(OpenDatasets datasets, Admit(request, inputs, stop));
  if (request.propose()) return std::vector<Release>();
  ASSIGN_OR_RETURN(const std::shared_ptr<const CompiledStage> stage,
                   Compile(request, datasets, stop));
  RETURN_IF_ERROR(CheckInputs(*stage, inputs));
  for (const CompiledStage::Pass& pass : stage->passes) {
    const OpenDataset& dataset = datasets[pass.dataset];
    if (pass.rows.first_model() != nullptr && !AllowsModels(dataset.policy)) {
      return ModelsRefusal(pass.rows.first_model()->origin);
    }
    for (ValueId output : pass.rows.outputs()) {
      RETURN_IF_ERROR(CheckBeforeRunning(stage->graph, output,
                                         dataset.data->rows(), dataset.policy));
    }
  }
  // Without one, CheckOutline has refused what needs masks.
  if (request.has_secure_run()) {
    RETURN_IF_ERROR(CheckMasksAhead(aggregator_, request, *stage, datasets));
  }

  const std::vector<Tensor> locals = BindValues(stage->graph, inputs);
  std::vector<Release> releases(stage->output_count);
  PassCosts measured;
  ASSIGN_OR_RETURN(GpuRequest on_gpu, GpuRequestFor(request.device()));
  for (const CompiledStage::Pass& pass : stage->passes) {
    const OpenDataset& dataset = datasets[pass.dataset];
    ASSIGN_OR_RETURN(const std::unique_ptr<PartitionSource> source,
                     inputs_->Read(dataset.data, pass.rows.reads()));
    ASSIGN_OR_RETURN(
        std::vector<PassOutput> results,
        gpu_.Run(pass.rows, locals, *source, dataset.data->rows(),
                 {.support_threshold = SupportThreshold(dataset.policy),
                  .pool = &partitions_,
                  .stop = &stop,
                  .costs = request.profile() ? &measured : nullptr},
                 on_gpu));
    for (size_t i = 0; i < results.size(); ++i) {
      ASSIGN_OR_RETURN(const Release release,
                       Gate(stage->graph, pass.rows.outputs()[i],
                            std::move(results[i]), dataset.policy));
      for (int position : pass.positions[i]) releases[position] = release;
    }
  }
  RETURN_IF_ERROR(aggregator_.Mask(request, inputs, releases));
  for (const Release& release : releases) {
    RETURN_IF_ERROR(CheckMasked(release, datasets[release.dataset].policy));
  }
  if (request.profile()) {
    *notes.mutable_costs() =
        GateCosts(*stage, datasets, releases, measured.Take());
  }
  // The choice by size would tell of the rows that masks hide.
  *notes.mutable_gpu() = std::ranges::any_of(releases, &Release::masked)
                             ? v1::GpuUse()
                             : GpuUseOf(on_gpu);
  return releases;
}

}  // namespace insitu
