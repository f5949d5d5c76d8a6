#include "server/coordinator/pass_runner.h"

#include <numeric>
#include <utility>

#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "server/coordinator/gpu_report.h"
#include "server/coordinator/pool_passes.h"
#include "server/coordinator/profile/job_profiler.h"
#include "server/daemon/gpu_setup.h"
#include "server/engine/row_pass.h"

namespace insitu {
namespace {

// One partition of a pass over arrays and row numbers.
class ArrayPartition final : public PartitionSource {
 public:
  ArrayPartition(const RowPass& pass, absl::Span<const Tensor> values,
                 int64_t start, int64_t rows)
      : pass_(pass), values_(values), start_(start), rows_(rows) {}

  absl::StatusOr<std::optional<Partition>> Next() override {
    Partition partition = {.rows = std::exchange(rows_, 0)};
    if (partition.rows == 0) return std::nullopt;
    for (const Node* leaf : pass_.leaves()) {
      Tensor& part = partition.reads.emplace_back();
      if (!leaf->inputs.empty()) {
        ASSIGN_OR_RETURN(part, values_[leaf->inputs[0]]
                                   .Sliced(0, start_, partition.rows)
                                   .Contiguous());
        continue;
      }
      ASSIGN_OR_RETURN(part, Tensor::Allocate(DType::kInt64, {partition.rows}));
      auto* numbers = part.mutable_data<int64_t>();
      std::iota(numbers, numbers + partition.rows, start_);
    }
    return partition;
  }

 private:
  const RowPass& pass_;
  const absl::Span<const Tensor> values_;
  const int64_t start_;
  int64_t rows_;
};

// Does with each partition just what a pool worker would.
absl::Status RunPassHere(const PlannedJob& job, const PlannedPass& pass,
                         absl::Span<const Tensor> values, v1::RunReport& report,
                         Pool::Merge merge) {
  const Graph& graph = job.plan.program.graph;
  ASSIGN_OR_RETURN(const RowPass rows,
                   RowPass::Compile(graph, pass.stage.outputs));
  PassOptions options = {.stop = &job.context.stop};
  if (job.context.profiler != nullptr) {
    options.costs = &job.context.profiler->costs_here();
  }
  // What is persisted must have the same bits wherever it is computed.
  ASSIGN_OR_RETURN(
      GpuRequest on_gpu,
      GpuRequestFor(job.plan.sink ? v1::DEVICE_CPU : job.context.device));
  int64_t start = 0;
  for (int64_t length : pass.placement.partition_rows) {
    ArrayPartition partition(rows, values, start, length);
    start += length;
    ASSIGN_OR_RETURN(
        std::vector<PassOutput> results,
        GpuOf(job.context)
            .Run(rows, values, partition, length, options, on_gpu));
    std::vector<PartitionOutput> outputs;
    for (size_t i = 0; i < results.size(); ++i) {
      PartitionOutput& output = outputs.emplace_back(results[i].rows);
      if (results[i].combiner != nullptr) {
        ASSIGN_OR_RETURN(output.tensors, results[i].combiner->TakeState());
        continue;
      }
      ASSIGN_OR_RETURN(
          output.tensors.emplace_back(),
          JoinRows(graph.type(rows.outputs()[i]), results[i].blocks));
    }
    RETURN_IF_ERROR(merge(std::move(outputs)));
  }
  ReportGpuHere(job, pass.stage.nodes, on_gpu, report);
  if (job.context.profiler != nullptr) {
    job.context.profiler->RanOnGpuHere(on_gpu.nodes);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<PooledOutput>> RunPass(
    const PlannedJob& job, const PlannedPass& pass,
    absl::Span<const Tensor> values, v1::RunReport& report) {
  const Graph& graph = job.plan.program.graph;
  const std::vector<ValueId>& outputs = pass.stage.outputs;
  const PoolLimits& limits = job.context.pool_limits;
  std::vector<PooledOutput> totals;
  totals.reserve(outputs.size());
  for (ValueId output : outputs) totals.emplace_back(graph, output, false);
  int64_t gathered_bytes = 0;
  size_t merged = 0;
  auto add = [&](size_t i, const PartitionOutput& part) -> absl::Status {
    v1::StageResult::Output heading;
    heading.set_rows(part.rows);
    RETURN_IF_ERROR(totals[i].Add("", heading, part.tensors));
    if (!graph.IsMovable(outputs[i])) return absl::OkStatus();
    gathered_bytes += part.tensors[0].ByteSize();
    if (gathered_bytes <= limits.gather_bytes) return absl::OkStatus();
    return GatherError(
        absl::StrCat(SizeText(static_cast<double>(gathered_bytes)), " after ",
                     merged, " of ", pass.placement.partition_rows.size(),
                     " partitions"),
        limits);
  };
  // Kept apart, since only the pool's own errors already have a line.
  absl::Status unmerged;
  auto merge = [&](const std::vector<PartitionOutput>& parts) {
    ++merged;
    for (size_t i = 0; i < outputs.size() && unmerged.ok(); ++i) {
      unmerged =
          WithDetail(add(i, parts[i]),
                     {.instruction = graph.ProducerOf(outputs[i]).origin});
    }
    return unmerged;
  };
  absl::Status status;
  if (pass.placement.on_pool) {
    ASSIGN_OR_RETURN(Pool* const pool, PoolOf(job.context));
    JobContext context = job.context;
    context.on_gpu_use = [&](const std::string& worker, const v1::GpuUse* use) {
      return ReportGpuOfWorker(job, pass.stage.nodes, worker, use, report);
    };
    status = WithStackOfPass(
        pool->Run(BindPass(job, pass, values), context, report, merge), job,
        pass);
  } else {
    status =
        AtUsersLine(job.program, RunPassHere(job, pass, values, report, merge));
  }
  RETURN_IF_ERROR(AtUsersLine(job.program, unmerged));
  RETURN_IF_ERROR(status);
  return totals;
}

}  // namespace insitu
