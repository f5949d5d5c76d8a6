#include "server/coordinator/debug/inspection.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/ops/shape_rules.h"
#include "common/program/diagnostics.h"
#include "common/program/value_codec.h"
#include "server/coordinator/debug/statistics.h"

namespace insitu {
namespace {

using procedures::Lazy;

constexpr int64_t kDefaultRowsShown = 10;
constexpr int64_t kMaxCellsFetched = 4'000'000;

Value FirstRowsOf(Value value, int axis, int64_t count) {
  auto cut = [count](Tensor& tensor, int along) {
    if (along >= tensor.rank()) return;
    tensor = tensor.Sliced(along, 0, std::min(count, tensor.dim(along)));
  };
  if (auto* tensor = std::get_if<Tensor>(&value)) cut(*tensor, axis);
  if (auto* table = std::get_if<Table>(&value)) {
    for (Column& column : table->columns) {
      cut(column.values, 0);
      cut(column.missing, 0);
    }
  }
  return value;
}

// The value if it is of numbers; of a table, its columns that are.
std::vector<Lazy> NumbersIn(Lazy x, const Prober::Described& described) {
  if (!described.is_table) {
    if (described.is_time || described.type.dtype == DType::kString) return {};
    return {x};
  }
  std::vector<Lazy> columns;
  for (const v1::ColumnSchema& column : described.value.columns()) {
    if (column.kind() == v1::COLUMN_KIND_FLOAT ||
        column.kind() == v1::COLUMN_KIND_INTEGER ||
        column.kind() == v1::COLUMN_KIND_BOOL ||
        column.kind() == v1::COLUMN_KIND_NULL) {
      columns.push_back(procedures::ColumnOf(x, column.name()));
    }
  }
  return columns;
}

// For a table of groups, whose columns no op takes.
absl::StatusOr<bool> HasCell(const Table& table, const std::string& when) {
  for (const Column& column : table.columns) {
    if (column.values.dtype() != DType::kFloat64) continue;
    ASSIGN_OR_RETURN(const Tensor cells, column.values.Contiguous());
    for (const double cell : cells.elements<double>()) {
      if (std::isnan(cell) && when != "inf") return true;
      if (std::isinf(cell) && when != "nan") return true;
    }
  }
  return false;
}

class Inspector {
 public:
  Inspector(Prober& prober, const v1::DebugRequest::Inspect& request,
            const std::string& location)
      : prober_(prober),
        request_(request),
        recording_(prober.Record(location)),
        x_{&recording_, request.value()} {}

  absl::StatusOr<v1::Inspection> Run() && {
    RETURN_IF_ERROR(Describe());
    if (!request_.column().empty()) {
      ASSIGN_OR_RETURN(x_, ChosenColumn());
      RETURN_IF_ERROR(Describe());
    }
    *result_.mutable_value() = described_.value;
    result_.mutable_value()->set_id(request_.value());
    prober_.TakeWarnings();
    if (!request_.rows_only()) {
      RETURN_IF_ERROR(AddStatistics(prober_, recording_, described_, result_));
    }
    if (absl::Status rows = AddRowsShown(); !rows.ok()) {
      if (!IsAboutOneQuestion(rows)) return rows;
      result_.clear_rows();
      *result_.mutable_rows_error() = ToProto(rows);
    }
    for (std::string& warning : prober_.TakeWarnings()) {
      result_.add_notes(std::move(warning));
    }
    return std::move(result_);
  }

 private:
  bool is_local() const {
    return described_.value.placement() == "coordinator";
  }
  int row_axis() const {
    return is_local() || described_.is_table ? 0
                                             : RowAxisOf(described_.type.shape);
  }

  absl::Status Describe() {
    ASSIGN_OR_RETURN(auto all, prober_.Describe(recording_, {x_.id}));
    described_ = std::move(all[0]);
    return absl::OkStatus();
  }

  absl::StatusOr<Lazy> ChosenColumn() const {
    if (described_.is_table) return procedures::ColumnOf(x_, request_.column());
    const int64_t axis = row_axis() == 1 ? 0 : 1;
    int64_t column = 0;
    if (described_.type.rank() != 2 ||
        !absl::SimpleAtoi(request_.column(), &column) || column < 0 ||
        column >= described_.type.shape[axis]) {
      return PlanError(described_.value.type(), " has no column `",
                       request_.column(), "`; a matrix's count from 0");
    }
    return procedures::Call(
        "take", {x_, procedures::Literal(x_, Tensor::Scalar(column))},
        {{"axis", axis}});
  }

  // Spares the sites' audit logs a refusal that the analyst did not ask for.
  absl::Status CheckRowsArePublic() const {
    Strings closed;
    for (int i = 0; i < described_.value.sites_size(); ++i) {
      if (described_.policies[i].mode() != "public" || described_.is_masked) {
        closed.push_back(described_.value.sites(i));
      }
    }
    if (closed.empty()) return absl::OkStatus();
    return WithDetail(absl::PermissionDeniedError(absl::StrCat(
                          "rows do not leave ", absl::StrJoin(closed, ", "))),
                      {.rule = std::string(kShapeRule), .sites = closed});
  }

  // All rows pass through the coordinator, however few are shown.
  absl::Status CheckIsSmall() {
    const bool is_table = described_.is_table;
    ASSIGN_OR_RETURN(
        const std::vector<Value> size,
        prober_.Run(recording_, {procedures::Call(
                                    is_table ? "table.count" : "size", {x_})}));
    const int64_t width = std::max(described_.value.columns_size(), 1);
    if (*size[0].As<Tensor>()->data<int64_t>() <= kMaxCellsFetched / width) {
      return absl::OkStatus();
    }
    return absl::ResourceExhaustedError(absl::StrCat(
        "it has over ", kMaxCellsFetched,
        " cells, and its first rows cannot be fetched without the rest; ask "
        "for one column, or filter it in the program"));
  }

  absl::Status AddRowsShown() {
    const absl::Status is_public = CheckRowsArePublic();
    if (!request_.rows_only()) {
      RETURN_IF_ERROR(is_public);
    }
    const int64_t count =
        request_.rows() > 0 ? request_.rows() : kDefaultRowsShown;
    Lazy wanted = x_;
    if (described_.value.placement() == "pool" && !described_.is_table &&
        !described_.is_time) {
      wanted = procedures::Call(
          "slice", {x_}, {{"axis", int64_t{row_axis()}}, {"stop", count}});
    } else if (!is_local() && is_public.ok()) {
      RETURN_IF_ERROR(CheckIsSmall());
    }
    ASSIGN_OR_RETURN(std::vector<Value> values,
                     prober_.Run(recording_, {wanted}));
    ValueWriter writer;
    RETURN_IF_ERROR(
        writer.Add(FirstRowsOf(std::move(values[0]), row_axis(), count),
                   *result_.mutable_rows()));
    if (!writer.has_chunks()) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        "these rows take over 1 MiB; ask for fewer, or for one column");
  }

  Prober& prober_;
  const v1::DebugRequest::Inspect& request_;
  StepRecording recording_;
  Lazy x_;
  Prober::Described described_;
  v1::Inspection result_;
};

}  // namespace

absl::StatusOr<bool> ConditionHolds(Prober& prober,
                                    const v1::Instruction& breakpoint,
                                    const std::string& when) {
  using procedures::Call;
  StepRecording recording = prober.Record(breakpoint.location());
  const Lazy x = {&recording, *breakpoint.inputs().rbegin()};
  std::vector<Lazy> tests;
  if (when.empty()) {
    // A boolean column's missing cell is NaN, which any() takes for true.
    tests = {Call("any", {Call("equal", {x, procedures::WeakScalar(x, 1)})})};
  } else {
    ASSIGN_OR_RETURN(const auto all, prober.Describe(recording, {x.id}));
    if (all[0].is_table && all[0].value.placement() == "coordinator") {
      ASSIGN_OR_RETURN(const auto whole, prober.Run(recording, {x}));
      return HasCell(*whole[0].As<Table>(), when);
    }
    for (const Lazy numbers : NumbersIn(x, all[0])) {
      const Lazy flags =
          when == "nonfinite"
              ? Call("logical_not", {Call("isfinite", {numbers})})
              : Call("is" + when, {numbers});
      tests.push_back(Call("any", {flags}));
    }
  }
  if (tests.empty()) return false;
  ASSIGN_OR_RETURN(const std::vector<Value> values,
                   prober.Run(recording, tests));
  return std::ranges::any_of(values, [](const Value& value) {
    return *value.As<Tensor>()->data<bool>();
  });
}

absl::StatusOr<v1::Inspection> InspectValue(
    Prober& prober, const v1::DebugRequest::Inspect& request,
    const std::string& location) {
  return Inspector(prober, request, location).Run();
}

}  // namespace insitu
