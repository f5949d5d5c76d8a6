// All of Session but Connect, which is the only part that needs gRPC.
#include "insitu/session.h"

#include <algorithm>

#include "absl/log/log.h"
#include "absl/strings/match.h"
#include "client/cpp/lazy/access.h"
#include "client/cpp/lazy/conversions.h"
#include "client/cpp/lazy/read_file.h"
#include "client/cpp/lazy/recording.h"
#include "common/base/errors.h"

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

absl::StatusOr<std::vector<insitu::Value>> RunOn(
    internal::Executor& executor, absl::Span<const internal::Output> outputs,
    const RunOptions& options, Line line) {
  ASSIGN_OR_RETURN(const internal::Job job, internal::WriteJob(outputs));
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
  return std::move(results->values);
}

absl::StatusOr<v1::ExplainResponse> ExplainOn(
    internal::Executor& executor, absl::Span<const internal::Output> outputs,
    bool types_only, Line line) {
  ASSIGN_OR_RETURN(const internal::Job job, internal::WriteJob(outputs));
  auto response = executor.Explain(job, types_only, {});
  if (!response.ok()) return AskedAt(response.status(), job.program, line);
  return response;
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
  const auto* computed = values[0].As<insitu::Table>();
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

absl::StatusOr<std::string> Session::Explain(const std::vector<Array>& arrays,
                                             Line line) const {
  ASSIGN_OR_RETURN(
      const v1::ExplainResponse response,
      ExplainOn(*executor_, OutputsOfAll(arrays), /*types_only=*/false, line));
  return response.text();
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

}  // namespace insitu::sdk
