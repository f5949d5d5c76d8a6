#include "server/procedures/summaries/numeric_input.h"

#include <set>
#include <string>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/types/column_kinds.h"

namespace insitu::procedures {
namespace {

Strings ColumnsOfNumbers(ProcedureCall& call) {
  Strings names;
  Strings others;
  for (const InputColumn& column : call.input().columns) {
    const bool holds_numbers = HoldsNumbers(column.kind);
    (holds_numbers && column.levels == nullptr ? names : others)
        .push_back(column.name);
  }
  if (!others.empty()) {
    call.Warn(
        absl::StrCat("Left out, since they are categorical or hold no "
                     "numbers: `",
                     absl::StrJoin(others, "`, `"), "`."));
  }
  return names;
}

}  // namespace

absl::StatusOr<Strings> ReadColumnNames(const Input& input,
                                        const Option& option) {
  ASSIGN_OR_RETURN(Strings names, option.Texts());
  std::set<std::string> seen;
  for (const std::string& name : names) {
    RETURN_IF_ERROR(input.Find(name).status());
    if (seen.insert(name).second) continue;
    return option.Error(absl::StrCat("names `", name, "` twice"));
  }
  return names;
}

absl::StatusOr<NumericInput> ReadNumericInput(ProcedureCall& call,
                                              int64_t most_columns) {
  const Input& input = call.input();
  const Option chosen = call.options()["columns"];
  NumericInput numbers;
  if (!chosen.given()) {
    numbers.names = ColumnsOfNumbers(call);
  } else if (input.is_table) {
    ASSIGN_OR_RETURN(numbers.names, ReadColumnNames(input, chosen));
  } else {
    return chosen.Error("is for a table; slice a matrix instead");
  }
  if (numbers.names.empty() || numbers.width() > most_columns) {
    return PlanError("takes from 1 to ", most_columns,
                     " columns of numbers, and not ", numbers.width());
  }
  if (input.is_table) {
    numbers.matrix = MatrixOf(input.value, numbers.names);
    numbers.complete =
        MatrixOf(CompleteRows(input.value, numbers.names), numbers.names);
    return numbers;
  }
  numbers.matrix = Call("astype", {input.value}, {{"dtype", DType::kFloat64}});
  const Lazy is_complete =
      Call("all", {IsPresent(numbers.matrix)}, {{"axis", Ints{1}}});
  numbers.complete = Call("compress", {numbers.matrix, is_complete});
  return numbers;
}

Lazy CountRows(Lazy array) {
  return Call("size", {array}, {{"axis", Ints{0}}});
}

Lazy IsPresent(Lazy values) {
  return Call("logical_not", {Call("isnan", {values})});
}

}  // namespace insitu::procedures
