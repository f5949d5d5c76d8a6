#include "server/coordinator/debug/inspection.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/ops/shape_rules.h"
#include "common/program/diagnostics.h"
#include "common/program/value_codec.h"

namespace insitu {
namespace {

using procedures::Lazy;

constexpr int64_t kDefaultRowsShown = 10;

// Otherwise the error is about more than one question, and asking on is futile.
bool IsAboutOneQuestion(const absl::Status& error) {
  return absl::IsPermissionDenied(error) || absl::IsInvalidArgument(error) ||
         absl::IsFailedPrecondition(error) || absl::IsResourceExhausted(error);
}

Lazy AsFloat64(Lazy x) {
  return procedures::Call("astype", {x}, {{"dtype", DType::kFloat64}});
}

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
    if (!request_.rows_only()) {
      RETURN_IF_ERROR(AddStatistics());
    }
    if (const absl::Status rows = AddRowsShown(); !rows.ok()) {
      if (!IsAboutOneQuestion(rows)) return rows;
      result_.clear_rows();
      *result_.mutable_rows_error() = ToProto(rows);
    }
    return std::move(result_);
  }

 private:
  // Statistics that a site releases or refuses together.
  using Group = std::vector<std::pair<std::string, Lazy>>;

  bool is_at_sites() const { return !described_.policies.empty(); }
  bool is_local() const {
    return described_.value.placement() == "coordinator";
  }
  int row_axis() const {
    return is_local() || described_.is_table
               ? 0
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

  bool MayHaveExtremes() const {
    return !described_.is_masked &&
           std::ranges::all_of(described_.policies, [](const auto& policy) {
             return policy.mode() == "public" ||
                    std::ranges::count(policy.allow(), kExtremesPermission) > 0;
           });
  }

  std::vector<Group> Questions() {
    using procedures::Call;
    if (described_.is_table) {
      if (is_local()) return {};
      return {{{"count", Call("table.count", {x_})}}};
    }
    if (described_.type.rank() == 0) return {};
    auto counted = [](const char* name, Lazy flags) {
      return Group{{name, Call("count_nonzero", {flags})}};
    };
    std::vector<Group> groups = {{{"count", Call("size", {x_})}}};
    if (described_.type.dtype == DType::kString) {
      groups.push_back(counted("nan", Call("isnan", {x_})));
      return groups;
    }
    const Lazy x = AsFloat64(x_);
    const Lazy zero = procedures::WeakScalar(x, 0);
    const Lazy nan =
        procedures::WeakScalar(x, std::numeric_limits<double>::quiet_NaN());
    const Lazy finite = Call("where", {Call("isfinite", {x}), x, nan});
    groups.push_back(counted("nan", Call("isnan", {x})));
    groups.push_back(counted("inf", Call("isinf", {x})));
    groups.push_back(counted("negative", Call("less", {x, zero})));
    groups.push_back(counted("zero", Call("equal", {x, zero})));
    groups.push_back({{"mean", Call("nanmean", {finite})},
                      {"std", Call("nanstd", {finite})}});
    if (MayHaveExtremes()) {
      groups.push_back({{"min", Call("nanmin", {finite})},
                        {"max", Call("nanmax", {finite})}});
    } else if (!described_.is_masked) {
      result_.add_notes(
          "min and max need the permission `extremes` at every site");
    }
    return groups;
  }

  absl::Status Ask(const Group& group, const std::string& site) {
    std::vector<Lazy> outputs;
    for (const auto& [name, value] : group) outputs.push_back(AsFloat64(value));
    const auto values = prober_.Run(recording_, outputs, site);
    if (!values.ok() && !IsAboutOneQuestion(values.status())) {
      return values.status();
    }
    for (size_t i = 0; i < group.size(); ++i) {
      v1::Inspection::Statistic& statistic = *result_.add_statistics();
      statistic.set_name(group[i].first);
      statistic.set_site(site);
      if (values.ok()) {
        statistic.set_number(*(*values)[i].As<Tensor>()->data<double>());
      } else {
        *statistic.mutable_error() = ToProto(values.status());
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddStatistics() {
    const std::vector<Group> groups = Questions();
    for (const Group& group : groups) RETURN_IF_ERROR(Ask(group, ""));
    if (described_.is_masked) {
      result_.add_notes(
          "secure aggregation hides each site's part, and min and max");
    } else if (described_.value.sites_size() > 1) {
      for (const std::string& site : described_.value.sites()) {
        for (const Group& group : groups) RETURN_IF_ERROR(Ask(group, site));
      }
    }
    return absl::OkStatus();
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

  absl::Status AddRowsShown() {
    if (!request_.rows_only()) {
      RETURN_IF_ERROR(CheckRowsArePublic());
    }
    const int64_t count =
        request_.rows() > 0 ? request_.rows() : kDefaultRowsShown;
    Lazy wanted = x_;
    // A site's rows cannot be picked by position, nor can a table's.
    if (!is_local() && !is_at_sites() && !described_.is_table) {
      wanted = procedures::Call(
          "slice", {x_}, {{"axis", int64_t{row_axis()}}, {"stop", count}});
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
  Lazy flags = {&recording, *breakpoint.inputs().rbegin()};
  if (when.empty()) {
    // A boolean column's missing cell is NaN, which any() takes for true.
    flags = Call("equal", {flags, procedures::WeakScalar(flags, 1)});
  } else {
    ASSIGN_OR_RETURN(const auto all, prober.Describe(recording, {flags.id}));
    if (all[0].is_table || all[0].type.dtype == DType::kString) return false;
    flags = when == "nonfinite"
                ? Call("logical_not", {Call("isfinite", {flags})})
                : Call("is" + when, {flags});
  }
  ASSIGN_OR_RETURN(const std::vector<Value> values,
                   prober.Run(recording, {Call("any", {flags})}));
  return *values[0].As<Tensor>()->data<bool>();
}

absl::StatusOr<v1::Inspection> InspectValue(
    Prober& prober, const v1::DebugRequest::Inspect& request,
    const std::string& location) {
  return Inspector(prober, request, location).Run();
}

}  // namespace insitu
