#include "server/coordinator/sink_runner.h"

#include <algorithm>
#include <utility>

#include "common/base/errors.h"
#include "common/ops/shape_rules.h"
#include "common/program/type_proto.h"
#include "server/coordinator/pass_runner.h"
#include "server/coordinator/pool_passes.h"

namespace insitu {
namespace {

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
