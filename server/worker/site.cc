#include "server/worker/site.h"

#include "common/base/errors.h"
#include "common/net/link.h"
#include "server/engine/local_values.h"

namespace insitu {
namespace {

constexpr size_t kStageCacheBytes = 32 << 20;
constexpr int kConcurrentTasks = 8;
constexpr size_t kMaxQueuedTasks = 256;
constexpr size_t kMaxQueuedPartitions = 4096;

absl::Status CheckInputs(const CompiledStage& stage,
                         absl::Span<const Tensor> inputs) {
  if (inputs.size() != stage.input_types.size()) {
    return PlanError("the stage has ", stage.input_types.size(),
                     " input(s), not ", inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType given = {inputs[i].dtype(), inputs[i].shape()};
    if (given == stage.input_types[i]) continue;
    return PlanError("an input is ", TypeText(given), ", but the stage says ",
                     TypeText(stage.input_types[i]));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status BusyError() {
  return absl::ResourceExhaustedError("the worker's queue is full; try again");
}

Site::Site(const WorkerConfig& config)
    : name_(config.name),
      datasets_(config.datasets),
      inputs_(InputCache::Create(config.cache_bytes)),
      stages_(kStageCacheBytes),
      partitions_(config.threads, kMaxQueuedPartitions),
      tasks_(kConcurrentTasks, kMaxQueuedTasks) {}

absl::StatusOr<std::shared_ptr<const CompiledStage>> Site::Compile(
    const v1::RunStage& request, const OpenDatasets& datasets) {
  std::string key = StageCacheKey(request);
  if (auto cached = stages_.Find(key)) return cached;
  Schemas schemas;
  for (const auto& [name, dataset] : datasets) {
    schemas[name] = dataset.data->columns();
  }
  auto compiled = CompileStage(request.stage(), name_, schemas);
  RETURN_IF_ERROR(AsRefusalIfAboutRows(compiled.status()));
  stages_.Insert(std::move(key), *compiled,
                 (*compiled)->graph.nodes().size() * kBytesPerNode);
  return compiled;
}

absl::StatusOr<std::vector<Release>> Site::RunStage(
    const v1::RunStage& request, absl::Span<const Tensor> inputs,
    const StopToken& stop) {
  if (request.protocol_version() != kProtocolVersion) {
    return absl::UnimplementedError(
        absl::StrCat("the worker speaks protocol version ", kProtocolVersion,
                     ", not ", request.protocol_version()));
  }
  RETURN_IF_ERROR(stop.Check());
  OpenDatasets datasets;
  for (const auto& [name, version] : request.dataset_versions()) {
    ASSIGN_OR_RETURN(datasets[name], datasets_.Open(name, version));
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<const CompiledStage> stage,
                   Compile(request, datasets));
  RETURN_IF_ERROR(CheckInputs(*stage, inputs));
  for (const CompiledStage::Pass& pass : stage->passes) {
    const OpenDataset& dataset = datasets[pass.dataset];
    for (ValueId output : pass.rows.outputs()) {
      RETURN_IF_ERROR(CheckBeforeRunning(stage->graph, output,
                                         dataset.data->rows(), dataset.policy));
    }
  }

  const std::vector<Tensor> locals = BindValues(stage->graph, inputs);
  std::vector<Release> releases(stage->output_count);
  for (const CompiledStage::Pass& pass : stage->passes) {
    const OpenDataset& dataset = datasets[pass.dataset];
    ASSIGN_OR_RETURN(const std::unique_ptr<PartitionSource> source,
                     inputs_->Read(dataset.data, pass.rows.reads()));
    ASSIGN_OR_RETURN(
        std::vector<PassOutput> results,
        pass.rows.Run(locals, *source,
                      {SupportThreshold(dataset.policy), &partitions_, &stop}));
    for (size_t i = 0; i < results.size(); ++i) {
      ASSIGN_OR_RETURN(const Release release,
                       Gate(stage->graph, pass.rows.outputs()[i],
                            std::move(results[i]), dataset.policy));
      for (int position : pass.positions[i]) releases[position] = release;
    }
  }
  return releases;
}

}  // namespace insitu
