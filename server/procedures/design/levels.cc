#include "server/procedures/design/levels.h"

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/ops/categories.h"
#include "common/ops/op_def.h"
#include "common/types/column_kinds.h"

namespace insitu::procedures {
namespace {

Lazy CountsByValue(Lazy table, const std::string& column) {
  std::string key = column;
  // The counts beside the keys have these names.
  if (column == "count_low" || column == "count_high" || column == "partial") {
    key = "level";
    table = WithColumn(table, key, ColumnOf(table, column));
  }
  return Call("table.group_sum", {table},
              {{"keys", Strings{key}}, {"columns", Strings{}}});
}

// The keys of a group sum are sorted already.
Strings KeyNames(const Tensor& keys) {
  Strings names;
  for (int64_t i = 0; i < keys.size(); ++i) {
    if (keys.dtype() == DType::kString) {
      names.push_back(keys.data<std::string>()[i]);
    } else if (keys.dtype() == DType::kInt64) {
      names.push_back(absl::StrCat(keys.data<int64_t>()[i]));
    } else {
      names.push_back(NumberName(keys.data<double>()[i]));
    }
  }
  return names;
}

}  // namespace

absl::StatusOr<std::vector<Levels>> FindLevels(ProcedureCall& call, Lazy table,
                                               const Strings& columns) {
  std::vector<Levels> levels(columns.size());
  std::vector<size_t> positions;
  Strings undeclared;
  std::vector<Lazy> counts;
  for (size_t i = 0; i < columns.size(); ++i) {
    ASSIGN_OR_RETURN(const InputColumn column, call.input().Find(columns[i]));
    if (column.levels != nullptr) {
      levels[i] = *column.levels;
    } else if (column.kind == ColumnKind::kBool) {
      levels[i].names = {"False", "True"};
    } else if (IsInstant(column.kind)) {
      return PlanError("column `", column.name, "` holds ",
                       ContentOf(column.kind), ", which cannot be levels");
    } else {
      positions.push_back(i);
      undeclared.push_back(column.name);
      counts.push_back(CountsByValue(table, column.name));
    }
  }
  if (counts.empty()) return levels;

  const std::string subject =
      absl::StrCat("the levels of `", absl::StrJoin(undeclared, "`, `"), "`");
  const std::string remedy =
      "Declare them, with categorize() on the table or C(x, levels=[...]) in a "
      "formula.";
  if (call.input().secure_aggregation) {
    return PlanError(subject, " cannot be found under secure aggregation. ",
                     remedy);
  }
  const Step step = call.Declare("levels", counts, StepRows::kAuxiliary);
  call.MoreStepsFollow(absl::StrCat("The later stages depend on ", subject,
                                    ", which come from the data. ", remedy));
  const absl::StatusOr<StepResult> found = call.Run(step);
  if (DetailOf(found.status()).rule == kCellsRule) {
    return WithPrefix(found.status(), absl::StrCat("finding ", subject));
  }
  RETURN_IF_ERROR(found.status());
  for (int i = 0; i < std::ssize(positions); ++i) {
    ASSIGN_OR_RETURN(const Tensor keys,
                     found->table(i).columns[0].values.Contiguous());
    levels[positions[i]].names = KeyNames(keys);
  }
  return levels;
}

}  // namespace insitu::procedures
