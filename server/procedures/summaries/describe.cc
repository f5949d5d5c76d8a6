#include "server/procedures/summaries/describe.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/base/errors.h"
#include "server/procedures/design/levels.h"
#include "server/procedures/summaries/description.h"
#include "server/procedures/summaries/numeric_input.h"
#include "server/procedures/summaries/order_statistics.h"

namespace insitu::procedures {
namespace {

using ColumnRole = DescribedColumn::Kind;

constexpr size_t kMaxDescribedColumns = 500;
constexpr size_t kMaxShownLevels = 100;

// Whether sites found the rows too few, and nothing else is wrong. A status has
// the first site's code and rule, and a line for each site.
bool IsRefusedAsTooFew(const absl::Status& status) {
  if (!absl::IsPermissionDenied(status)) return false;
  const Strings lines = absl::StrSplit(status.message(), '\n');
  return std::ranges::all_of(lines, [](const std::string& line) {
    return absl::StrContains(line, " (min_rows). ") ||
           absl::StrContains(line, " (cells). ");
  });
}

bool HasKnownLevels(const InputColumn& column) {
  return column.levels != nullptr || column.kind == ColumnKind::kBool;
}

ColumnRole RoleOf(const InputColumn& column, bool is_categorical) {
  if (HasKnownLevels(column) || column.kind == ColumnKind::kString) {
    return ColumnRole::kCategories;
  }
  if (column.kind != ColumnKind::kInteger &&
      column.kind != ColumnKind::kFloat) {
    return ColumnRole::kPresence;
  }
  return is_categorical ? ColumnRole::kCategories : ColumnRole::kNumbers;
}

class Describer {
 public:
  explicit Describer(ProcedureCall& call)
      : call_(call), table_(call.input().value) {}

  absl::StatusOr<Results> Run() {
    RETURN_IF_ERROR(ChooseColumns());
    RETURN_IF_ERROR(FindAllLevels());
    RETURN_IF_ERROR(DeclareTallies());
    OrderStatistics order_statistics(call_, description_);
    RETURN_IF_ERROR(order_statistics.Declare(table_, groups_));
    RETURN_IF_ERROR(RunTallies());
    RETURN_IF_ERROR(order_statistics.Run());
    return TablesOf(description_);
  }

 private:
  // A column's part of the step for all, and its own step.
  struct Part {
    DescribedColumn* column;
    Tally tally;
    Step alone;
  };

  absl::Status ChooseColumns() {
    const Input& input = call_.input();
    const Option options = call_.options();
    ASSIGN_OR_RETURN(const Strings categorical,
                     ReadColumnNames(input, options["categorical"]));
    ASSIGN_OR_RETURN(Strings names, ReadColumnNames(input, options["columns"]));
    if (options["by"].given()) {
      ASSIGN_OR_RETURN(const std::string name, options["by"].Text());
      ASSIGN_OR_RETURN(const InputColumn column, input.Find(name));
      by_ = {.column = column, .kind = ColumnRole::kCategories};
    }
    const bool takes_all = !options["columns"].given();
    for (const InputColumn& column : input.columns) {
      if (!takes_all || (by_ && by_->column.name == column.name)) continue;
      if (column.kind == ColumnKind::kUnsupported) {
        Omit(column.name, "column", "its type is not supported");
      } else if (std::ranges::count(names, column.name) == 0) {
        names.push_back(column.name);
      }
    }
    if (names.size() > kMaxDescribedColumns) {
      return PlanError("takes at most ", kMaxDescribedColumns,
                       " columns; choose some with `columns`");
    }
    for (const std::string& name : names) {
      ASSIGN_OR_RETURN(const InputColumn column, input.Find(name));
      description_.columns.push_back(
          {column, RoleOf(column, std::ranges::count(categorical, name) > 0)});
    }
    if (takes_all && !names.empty()) {
      // A site may hide a column, which looks the same as lacking it.
      const std::vector<Lazy> blanked = CallWithOutputs(
          2, "table.blank_unreadable", {table_}, {{"columns", names}});
      table_ = blanked[0];
      problems_ = blanked[1];
    }
    return absl::OkStatus();
  }

  void Omit(std::string column, std::string what, std::string_view reason) {
    description_.omitted.push_back(
        {std::move(column), std::move(what), std::string(reason)});
  }

  void LeaveOut(DescribedColumn& column, std::string_view reason) {
    column.is_left_out = true;
    column.tallies.clear();
    Omit(column.column.name, by_ && &column == &*by_ ? "groups" : "column",
         reason);
  }

  absl::Status FindAllLevels() {
    std::vector<DescribedColumn*> wanted;
    auto consider = [&](DescribedColumn& column) {
      if (column.kind != ColumnRole::kCategories) return;
      if (HasKnownLevels(column.column) || !call_.input().secure_aggregation) {
        return wanted.push_back(&column);
      }
      LeaveOut(column,
               "its levels cannot be found under secure aggregation; declare "
               "them with categorize()");
    };
    if (by_) consider(*by_);
    std::ranges::for_each(description_.columns, consider);
    if (absl::Status all = FindLevelsOf(wanted); !IsRefusedAsTooFew(all)) {
      return all;
    }
    for (DescribedColumn* column : wanted) {
      const absl::Status own = FindLevelsOf({column});
      if (IsRefusedAsTooFew(own)) {
        LeaveOut(*column, own.message());
      } else {
        RETURN_IF_ERROR(own);
      }
    }
    return absl::OkStatus();
  }

  absl::Status FindLevelsOf(const std::vector<DescribedColumn*>& columns) {
    Strings names;
    for (const DescribedColumn* each : columns) {
      names.push_back(each->column.name);
    }
    ASSIGN_OR_RETURN(std::vector<Levels> levels,
                     FindLevels(call_, table_, names));
    for (size_t i = 0; i < columns.size(); ++i) {
      columns[i]->levels = std::move(levels[i].names);
      if (columns[i]->levels.size() <= kMaxShownLevels) continue;
      const std::string problem =
          absl::StrCat("has more than ", kMaxShownLevels, " levels");
      if (by_ && columns[i] == &*by_) {
        return PlanError("`", names[i], "` ", problem, "; make fewer groups");
      }
      LeaveOut(*columns[i], "it " + problem);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Categories> LevelsAsCategories(
      const DescribedColumn& column) const {
    return CategoriesOf(table_, column.column, column.levels,
                        HasKnownLevels(column.column));
  }

  absl::StatusOr<Tally> TallyOf(const DescribedColumn& column) const {
    const std::string& name = column.column.name;
    if (column.kind == ColumnRole::kNumbers) {
      return Tally::OfNumbers(groups_, ColumnOf(table_, name));
    }
    ASSIGN_OR_RETURN(const Categories categories,
                     column.kind == ColumnRole::kPresence
                         ? PresenceOf(table_, name)
                         : LevelsAsCategories(column));
    return Tally::OfCategories(groups_, categories);
  }

  absl::Status DeclareTallies() {
    const Categories everyone = groups_ = OneCategory(table_);
    if (by_ && !by_->is_left_out) {
      description_.has_groups = true;
      description_.group_levels = by_->levels;
      ASSIGN_OR_RETURN(groups_, LevelsAsCategories(*by_));
    }
    sizes_ = Tally::OfCategories(groups_, everyone);
    std::vector<Lazy> outputs = sizes_->outputs();
    if (problems_) outputs.push_back(*problems_);
    sizes_step_ = call_.Declare("groups", outputs);
    outputs.clear();
    for (DescribedColumn& column : description_.columns) {
      if (column.is_left_out) continue;
      ASSIGN_OR_RETURN(Tally tally, TallyOf(column));
      outputs.insert(outputs.end(), tally.outputs().begin(),
                     tally.outputs().end());
      parts_.push_back({&column, std::move(tally)});
    }
    if (parts_.size() > 1) together_ = call_.Declare("all columns", outputs);
    for (Part& part : parts_) {
      part.alone = call_.Declare("column " + part.column->column.name,
                                 part.tally.outputs());
    }
    // It covers no rows, so that only what is no matter of rows can fail it.
    const Lazy nobody = Call("less", {everyone.codes, WeakScalar(table_, 0)});
    roll_call_ = call_.Declare(
        "roll call", {CountRows(Call("compress", {everyone.codes, nobody}))},
        StepRows::kAuxiliary);
    return absl::OkStatus();
  }

  // Empty if the sites found the rows too few, and then `refusal` says so.
  absl::StatusOr<std::optional<StepResult>> Try(Step step,
                                                std::string& refusal) {
    absl::StatusOr<StepResult> result = call_.Run(step);
    if (result.ok()) return *std::move(result);
    if (!IsRefusedAsTooFew(result.status())) return result.status();
    refusal = result.status().message();
    return std::nullopt;
  }

  absl::Status RunTallies() {
    call_.ExpectRuns(2);
    std::string refusal;
    ASSIGN_OR_RETURN(const std::optional<StepResult> sizes,
                     Try(sizes_step_, refusal));
    if (sizes) {
      description_.sizes = sizes_->Read(*sizes, 0);
      RETURN_IF_ERROR(RunColumns(refusal));
      if (problems_) LeaveOutUnreadable(sizes->tensor(2));
    } else {
      Omit("", "everything", refusal);
    }
    // A refusal ends a round early, and so may hide that another site is gone.
    return refusal.empty() ? absl::OkStatus() : call_.Run(roll_call_).status();
  }

  absl::Status RunColumns(std::string& refusal) {
    if (together_) {
      ASSIGN_OR_RETURN(const std::optional<StepResult> all,
                       Try(*together_, refusal));
      int first = 0;
      for (size_t i = 0; all && i < parts_.size(); ++i) {
        parts_[i].column->tallies = parts_[i].tally.Read(*all, first);
        first += static_cast<int>(parts_[i].tally.outputs().size());
      }
      if (all) return absl::OkStatus();
    }
    call_.ExpectRuns(static_cast<int>(parts_.size()) + 1);
    for (const Part& part : parts_) {
      ASSIGN_OR_RETURN(const std::optional<StepResult> own,
                       Try(part.alone, refusal));
      if (own) {
        part.column->tallies = part.tally.Read(*own, 0);
      } else {
        LeaveOut(*part.column, refusal);
      }
    }
    return absl::OkStatus();
  }

  void LeaveOutUnreadable(const Tensor& problems) {
    for (size_t i = 0; i < description_.columns.size(); ++i) {
      const std::string& problem = problems.data<std::string>()[i];
      DescribedColumn& column = description_.columns[i];
      if (!problem.empty() && !column.is_left_out) LeaveOut(column, problem);
    }
  }

  ProcedureCall& call_;
  Lazy table_;
  // For each column, why it cannot be read. Only if none was asked for by name.
  std::optional<Lazy> problems_;
  std::optional<DescribedColumn> by_;
  Description description_;
  Categories groups_;
  std::optional<Tally> sizes_;
  std::vector<Part> parts_;
  Step sizes_step_;
  std::optional<Step> together_;
  Step roll_call_;
};

}  // namespace

absl::StatusOr<Results> RunDescribe(ProcedureCall& call) {
  return Describer(call).Run();
}

}  // namespace insitu::procedures
