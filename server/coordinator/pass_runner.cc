#include "server/coordinator/pass_runner.h"

#include <numeric>
#include <utility>

#include "common/base/errors.h"
#include "common/ops/shape_rules.h"
#include "common/program/diagnostics.h"
#include "common/program/type_proto.h"
#include "server/coordinator/gpu_report.h"
#include "server/coordinator/pool/pool.h"
#include "server/coordinator/profile/job_profiler.h"
#include "server/daemon/gpu_setup.h"
#include "server/engine/row_pass.h"

namespace insitu {
namespace {

absl::StatusOr<Pool*> PoolOf(const JobContext& context) {
  if (context.pool != nullptr) return context.pool;
  return absl::UnavailableError("there is no pool");
}

PoolLeaf LeafOf(const Node& node, absl::Span<const Tensor> values,
                const Constants& constants) {
  PoolLeaf leaf = {.read = node.read};
  if (!node.inputs.empty()) leaf.array = values[node.inputs[0]];
  const auto fingerprint = node.attributes.Get<std::string>("data");
  for (const auto& [id, data] : constants.pool_data) {
    if (data->fingerprint == fingerprint) leaf.data = data;
  }
  return leaf;
}

PoolPass BindPass(const PlannedJob& job, const PlannedPass& pass,
                  absl::Span<const Tensor> values) {
  const Graph& graph = job.plan.program.graph;
  PoolPass bound = {.stage = pass.stage.proto,
                    .partition_rows = pass.placement.partition_rows};
  for (ValueId input : pass.stage.inputs) bound.inputs.push_back(values[input]);
  for (const auto& [id, model] : pass.stage.models) {
    bound.models.push_back(model);
  }
  for (NodeId id : pass.stage.nodes) {
    const Node& node = graph.nodes()[id];
    bound.lines.push_back(LocationText(job.program, node.origin));
    if (node.IsLeaf()) {
      bound.leaves.push_back(LeafOf(node, values, job.constants));
    }
  }
  return bound;
}

// The pool's errors have a line, and may have a position in the stage.
absl::Status WithStackOfPass(const absl::Status& status, const PlannedJob& job,
                             const PlannedPass& pass) {
  if (status.ok()) return status;
  const std::vector<NodeId>& nodes = pass.stage.nodes;
  const int64_t position = DetailOf(status).instruction.value_or(kNone);
  if (position < 0 || position >= std::ssize(nodes)) return status;
  return WithStack(status, job.program,
                   job.plan.program.graph.nodes()[nodes[position]].origin);
}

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

std::vector<ColumnSchema> SchemaOf(const ProgramOutput& output) {
  std::vector<ColumnSchema> schema;
  if (const auto* columns = std::get_if<std::vector<ColumnValues>>(&output)) {
    for (const ColumnValues& column : *columns) schema.push_back(column.schema);
  }
  return schema;
}

absl::StatusOr<Table> TableWithoutRows(
    const std::vector<ColumnSchema>& schema) {
  Table table;
  for (const ColumnSchema& described : schema) {
    Column& column = table.columns.emplace_back(described);
    ASSIGN_OR_RETURN(column.values,
                     Tensor::Allocate(DTypeOf(ExactForm(described.kind)), {0}));
    ASSIGN_OR_RETURN(column.missing, Tensor::Allocate(DType::kBool, {0}));
  }
  return table;
}

PoolDataInfo DescribePersisted(const PlannedJob& job) {
  const LoweredProgram& program = job.plan.program;
  PoolDataInfo described = {};
  described.name = "the persisted table";
  described.columns = SchemaOf(program.outputs[0]);
  if (const auto* array = std::get_if<ValueId>(program.outputs.data())) {
    described.name = "the persisted array";
    described.row = program.graph.type(*array);
    described.row->shape.erase(described.row->shape.begin());
    described.row_axis = program.persisted_row_axis;
  }
  return described;
}

// A value that is to be persisted, and is not the pool's, goes to the client.
absl::StatusOr<Value> ComputeHere(const PlannedJob& job,
                                  absl::Span<const Tensor> values,
                                  v1::RunReport& report) {
  ASSIGN_OR_RETURN(std::vector<PooledOutput> totals,
                   RunPass(job, *job.plan.sink, values, report));
  ASSIGN_OR_RETURN(const PooledOutput::Result result, totals[0].Finish());
  Ints axes = AllAxes(result.values[0].rank());
  std::rotate(axes.begin(), axes.begin() + 1,
              axes.begin() + 1 + job.plan.program.persisted_row_axis);
  return result.values[0].Permuted(axes);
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

absl::StatusOr<std::vector<Value>> RunSink(const PlannedJob& job,
                                           absl::Span<const Tensor> values,
                                           v1::RunReport& report) {
  const v1::Sink& sink = job.program.sink();
  std::vector<Value> results;
  if (!job.plan.sink->placement.on_pool) {
    ASSIGN_OR_RETURN(results.emplace_back(), ComputeHere(job, values, report));
    return results;
  }
  ASSIGN_OR_RETURN(Pool* const pool, PoolOf(job.context));
  PoolPass pass = BindPass(job, *job.plan.sink, values);
  const std::vector<ColumnSchema> schema =
      SchemaOf(job.plan.program.outputs[0]);
  if (sink.has_export_task()) {
    ASSIGN_OR_RETURN(results.emplace_back(), pool->Export(pass, schema));
    ASSIGN_OR_RETURN(results.emplace_back(), TableWithoutRows(schema));
    const auto files =
        std::ranges::find(job.constants.pool_data, pass.leaves[0].data,
                          &PoolDataById::value_type::second);
    results.emplace_back(Tensor::Scalar(files->first));
    return results;
  }
  if (sink.has_write_parquet()) {
    const absl::StatusOr<int64_t> rows =
        pool->Write(pass, schema, sink.write_parquet(), job.context, report);
    RETURN_IF_ERROR(WithStackOfPass(rows.status(), job, *job.plan.sink));
    results.emplace_back(Tensor::Scalar(*rows));
  } else {
    absl::StatusOr<PoolDataRef> data = pool->Persist(
        std::move(pass), DescribePersisted(job), job.context, report);
    RETURN_IF_ERROR(WithStackOfPass(data.status(), job, *job.plan.sink));
    RETURN_IF_ERROR(job.context.stop.Check());
    RETURN_IF_ERROR(job.context.keep(sink.persist().id(), *std::move(data)));
    results.emplace_back(Optional{std::make_shared<onnx::TypeProto>(
        ToTypeProto(TensorType{DType::kBool}))});
  }
  report.set_rounds(report.rounds() + 1);
  return results;
}

}  // namespace insitu
