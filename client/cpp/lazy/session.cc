// All of Session but Connect, which is the only part that needs gRPC.
#include "insitu/session.h"

#include <algorithm>

#include "absl/log/log.h"
#include "absl/strings/match.h"
#include "client/cpp/lazy/access.h"
#include "client/cpp/lazy/conversions.h"
#include "client/cpp/lazy/procedure_reports.h"
#include "client/cpp/lazy/read_file.h"
#include "client/cpp/lazy/recording.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"

namespace insitu::sdk {
namespace {

using internal::Access;
using internal::AtLine;
using internal::ToPublic;

std::vector<internal::Output> OutputsOfAll(const std::vector<Array>& arrays) {
  std::vector<internal::Output> outputs;
  outputs.reserve(arrays.size());
  for (const Array& array : arrays) outputs.push_back(Access::OutputOf(array));
  return outputs;
}

// Adds the caller's line, where the error has none or only that of an op.
absl::Status AskedAt(const absl::Status& error, const v1::Program& program,
                     Line line) {
  const bool names_an_op = std::ranges::any_of(
      program.debug_info().files(), [&](const std::string& file) {
        return absl::StrContains(error.message(), file + ":");
      });
  if (!names_an_op) return AtLine(error, line);
  const std::string place = absl::StrCat(line.file_name(), ":", line.line());
  if (absl::StrContains(error.message(), place + ":")) return error;
  return WithDetail(
      {error.code(),
       absl::StrCat(error.message(), "\nThe result was asked for at ", place,
                    ".")},
      DetailOf(error));
}

absl::StatusOr<internal::JobResults> RunJob(internal::Executor& executor,
                                            const internal::Job& job,
                                            const RunOptions& options,
                                            Line line) {
  absl::StatusOr<internal::JobResults> results = executor.Run(job, options);
  if (!results.ok()) return AskedAt(results.status(), job.program, line);
  if (options.report != nullptr) {
    *options.report = ToPublic(results->report);
  } else {
    for (const std::string& warning : results->report.warnings()) {
      LOG(WARNING).AtLocation(line.file_name(), static_cast<int>(line.line()))
          << warning;
    }
  }
  return results;
}

absl::StatusOr<std::vector<insitu::Value>> RunOn(
    internal::Executor& executor, absl::Span<const internal::Output> outputs,
    const RunOptions& options, Line line) {
  ASSIGN_OR_RETURN(const internal::Job job, internal::WriteJob(outputs));
  ASSIGN_OR_RETURN(auto results, RunJob(executor, job, options, line));
  return std::move(results.values);
}

// Gives what reads the value from then on.
absl::StatusOr<internal::Output> PersistOn(internal::Executor& executor,
                                           const internal::Output& output,
                                           const RunOptions& options,
                                           Line line) {
  if (output.node != nullptr && output.node->constant) return output;
  ASSIGN_OR_RETURN(internal::Job job, internal::WriteJob({output}));
  job.persisted = std::make_shared<const internal::PoolData>();
  ASSIGN_OR_RETURN(const auto results, RunJob(executor, job, options, line));
  const auto* returned = results.values[0].As<insitu::Tensor>();
  if (returned == nullptr) {
    return internal::Output{internal::RecordPoolData(job.persisted, line)};
  }
  // The pool did not compute it, so it has not been kept.
  ASSIGN_OR_RETURN(const Tensor tensor, ToPublic(*returned));
  const Operand value(tensor, line);
  return Access::OutputOf(tensor.shape().empty() ? Array(value)
                                                 : Scatter(value));
}

absl::StatusOr<int64_t> WriteOn(internal::Executor& executor,
                                const internal::Output& output,
                                const std::string& path,
                                const WriteOptions& write,
                                const RunOptions& options, Line line) {
  ASSIGN_OR_RETURN(internal::Job job, internal::WriteJob({output}));
  v1::Sink& sink = *job.program.mutable_sink();
  RETURN_IF_ERROR(AtLine(internal::CheckUtf8(path), line));
  sink.mutable_write_parquet()->set_path(path);
  sink.mutable_write_parquet()->set_overwrite(write.overwrite);
  for (const std::string& name : write.columns) {
    RETURN_IF_ERROR(AtLine(internal::CheckUtf8(name), line));
    sink.add_columns(name);
  }
  ASSIGN_OR_RETURN(const auto results, RunJob(executor, job, options, line));
  const auto* rows = results.values[0].As<insitu::Tensor>();
  if (rows == nullptr) return absl::InternalError("the result is no count");
  ASSIGN_OR_RETURN(const Tensor count, ToPublic(*rows));
  return count.Item<int64_t>();
}

absl::StatusOr<v1::ExplainResponse> ExplainOn(
    internal::Executor& executor, absl::Span<const internal::Output> outputs,
    bool types_only, Line line) {
  ASSIGN_OR_RETURN(const internal::Job job, internal::WriteJob(outputs));
  auto response = executor.Explain(job, types_only, {});
  if (!response.ok()) return AskedAt(response.status(), job.program, line);
  return response;
}

absl::StatusOr<std::vector<Column>> ToColumns(const insitu::Value& value) {
  const auto* computed = value.As<insitu::Table>();
  if (computed == nullptr) return absl::InternalError("the result is no table");
  std::vector<Column> columns;
  for (const insitu::Column& given : computed->columns) {
    Column& column = columns.emplace_back();
    column.name = given.schema.name;
    ASSIGN_OR_RETURN(column.values, ToPublic(given.values));
    ASSIGN_OR_RETURN(column.missing, ToPublic(given.missing));
  }
  return columns;
}

absl::StatusOr<ProcedureResult> RunProcedureOn(internal::Executor& executor,
                                               const Procedure& procedure,
                                               const internal::Output& input,
                                               const RunOptions& options,
                                               Line line) {
  ASSIGN_OR_RETURN(const internal::Job job,
                   internal::WriteProcedureJob(procedure, input, line));
  ASSIGN_OR_RETURN(const auto results, RunJob(executor, job, options, line));
  ProcedureResult result = {.report = ToPublic(results.report)};
  ASSIGN_OR_RETURN(result.manifest, internal::ManifestJson(results.report));
  for (int i = 0; i < std::ssize(results.values); ++i) {
    ASSIGN_OR_RETURN(result.tables[results.report.procedure().result_names(i)],
                     ToColumns(results.values[i]));
  }
  return result;
}

absl::StatusOr<DryRun> ListStagesOn(internal::Executor& executor,
                                    const Procedure& procedure,
                                    const internal::Output& input, Line line) {
  ASSIGN_OR_RETURN(internal::Job job,
                   internal::WriteProcedureJob(procedure, input, line));
  job.procedure->set_dry_run(true);
  ASSIGN_OR_RETURN(const auto results, RunJob(executor, job, {}, line));
  return internal::ToDryRun(results.report.procedure());
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> Session::ComputeAll(
    const std::vector<Array>& arrays, const RunOptions& options,
    Line line) const {
  ASSIGN_OR_RETURN(const std::vector<insitu::Value> values,
                   RunOn(*executor_, OutputsOfAll(arrays), options, line));
  std::vector<Tensor> tensors;
  for (const insitu::Value& value : values) {
    const auto* tensor = value.As<insitu::Tensor>();
    if (tensor == nullptr) {
      return AtLine(PlanError("the result is a table, not an array"), line);
    }
    ASSIGN_OR_RETURN(tensors.emplace_back(), ToPublic(*tensor));
  }
  return tensors;
}

absl::StatusOr<Tensor> Session::Compute(const Array& array,
                                        const RunOptions& options,
                                        Line line) const {
  ASSIGN_OR_RETURN(const std::vector<Tensor> tensors,
                   ComputeAll({array}, options, line));
  return tensors[0];
}

absl::StatusOr<std::vector<Column>> Session::Compute(const Table& table,
                                                     const RunOptions& options,
                                                     Line line) const {
  ASSIGN_OR_RETURN(const std::vector<insitu::Value> values,
                   RunOn(*executor_, {Access::OutputOf(table)}, options, line));
  return ToColumns(values[0]);
}

absl::StatusOr<ProcedureResult> Session::Run(const Procedure& procedure,
                                             const Table& table,
                                             const RunOptions& options,
                                             Line line) const {
  return RunProcedureOn(*executor_, procedure, Access::OutputOf(table), options,
                        line);
}

absl::StatusOr<ProcedureResult> Session::Run(const Procedure& procedure,
                                             const Array& matrix,
                                             const RunOptions& options,
                                             Line line) const {
  return RunProcedureOn(*executor_, procedure, Access::OutputOf(matrix),
                        options, line);
}

absl::StatusOr<DryRun> Session::ListStages(const Procedure& procedure,
                                           const Table& table,
                                           Line line) const {
  return ListStagesOn(*executor_, procedure, Access::OutputOf(table), line);
}

absl::StatusOr<DryRun> Session::ListStages(const Procedure& procedure,
                                           const Array& matrix,
                                           Line line) const {
  return ListStagesOn(*executor_, procedure, Access::OutputOf(matrix), line);
}

absl::StatusOr<Array> Session::Persist(const Array& array,
                                       const RunOptions& options,
                                       Line line) const {
  ASSIGN_OR_RETURN(
      internal::Output kept,
      PersistOn(*executor_, Access::OutputOf(array), options, line));
  return Access::Make<Array>(std::move(kept));
}

absl::StatusOr<Table> Session::Persist(const Table& table,
                                       const RunOptions& options,
                                       Line line) const {
  ASSIGN_OR_RETURN(
      internal::Output kept,
      PersistOn(*executor_, Access::OutputOf(table), options, line));
  return Access::Make<Table>(std::move(kept));
}

absl::StatusOr<int64_t> Session::WriteParquet(const Array& array,
                                              const std::string& path,
                                              const WriteOptions& write,
                                              const RunOptions& options,
                                              Line line) const {
  return WriteOn(*executor_, Access::OutputOf(array), path, write, options,
                 line);
}

absl::StatusOr<int64_t> Session::WriteParquet(const Table& table,
                                              const std::string& path,
                                              const WriteOptions& write,
                                              const RunOptions& options,
                                              Line line) const {
  const Table chosen =
      write.columns.empty() ? table : table.Select(write.columns, line);
  return WriteOn(*executor_, Access::OutputOf(chosen), path,
                 {.overwrite = write.overwrite}, options, line);
}

absl::StatusOr<std::string> Session::Explain(const std::vector<Array>& arrays,
                                             Line line) const {
  ASSIGN_OR_RETURN(
      const v1::ExplainResponse response,
      ExplainOn(*executor_, OutputsOfAll(arrays), /*types_only=*/false, line));
  return response.text();
}

absl::StatusOr<Explanation> Session::Explain(const std::vector<Array>& arrays,
                                             const ExplainOptions& options,
                                             Line line) const {
  if (options.analyze && options.stacks) {
    return AtLine(PlanError("Explain takes either analyze or stacks"), line);
  }
  ASSIGN_OR_RETURN(internal::Job job, internal::WriteJob(OutputsOfAll(arrays)));
  job.explains_stacks = options.stacks;
  job.profile = options.analyze;
  if (options.analyze) {
    ASSIGN_OR_RETURN(const auto results,
                     RunJob(*executor_, job, options.run, line));
    const v1::Profile& profile = results.report.profile();
    return Explanation{profile.text(), profile.dot(), profile.trace()};
  }
  const auto plan = executor_->Explain(job, /*types_only=*/false, options.run);
  if (!plan.ok()) return AskedAt(plan.status(), job.program, line);
  return Explanation{plan->text(), plan->dot(), ""};
}

absl::StatusOr<Type> Session::TypeOf(const Array& array, Line line) const {
  ASSIGN_OR_RETURN(const v1::ExplainResponse response,
                   ExplainOn(*executor_, {Access::OutputOf(array)},
                             /*types_only=*/true, line));
  return ToPublic(response.outputs(0).type());
}

absl::StatusOr<Strings> Session::ColumnsOf(const Table& table,
                                           Line line) const {
  ASSIGN_OR_RETURN(const v1::ExplainResponse response,
                   ExplainOn(*executor_, {Access::OutputOf(table)},
                             /*types_only=*/true, line));
  Strings names;
  for (const v1::ColumnSchema& column : response.outputs(0).columns()) {
    names.push_back(column.name());
  }
  return names;
}

absl::StatusOr<Model> Session::LoadModel(const std::filesystem::path& file,
                                         Line line) const {
  ASSIGN_OR_RETURN(std::string onnx, AtLine(internal::ReadFile(file), line));
  return LoadModelFromBytes(std::move(onnx), line);
}

absl::StatusOr<Model> Session::LoadModelFromBytes(std::string onnx,
                                                  Line line) const {
  ASSIGN_OR_RETURN(const auto file,
                   AtLine(executor_->LoadModel(std::move(onnx), {}), line));
  return Access::MakeModel(file, ToPublic(file->metadata));
}

std::string RuleOf(const absl::Status& status) { return DetailOf(status).rule; }
Strings SitesOf(const absl::Status& status) { return DetailOf(status).sites; }

std::vector<StackFrame> StackOf(const absl::Status& status) {
  std::vector<StackFrame> stack;
  for (const v1::StackFrame& frame : StackIn(status)) {
    stack.push_back({frame.file(), frame.line(), frame.column(),
                     frame.function(), frame.code()});
  }
  return stack;
}

}  // namespace insitu::sdk
