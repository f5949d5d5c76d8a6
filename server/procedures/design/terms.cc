#include "server/procedures/design/terms.h"

#include <algorithm>
#include <utility>

#include "common/base/errors.h"
#include "common/ops/categories.h"
#include "common/types/column_kinds.h"
#include "server/procedures/design/levels.h"

namespace insitu::procedures {
namespace {

// Coding a term looks at every subset of its factors.
constexpr size_t kMaxFactorsInTerm = 8;

absl::StatusOr<Factor> ReadBasis(const Input& input, const Option& option) {
  RETURN_IF_ERROR(option.CheckKeys({"columns", "label"}));
  Factor factor;
  ASSIGN_OR_RETURN(factor.basis, option["columns"].Texts());
  if (factor.basis.empty() || factor.basis.size() > kMaxDesignColumns) {
    return option["columns"].Error(
        absl::StrCat("must have from 1 to ", kMaxDesignColumns, " names"));
  }
  for (const std::string& name : factor.basis) {
    RETURN_IF_ERROR(input.Find(name).status());
  }
  ASSIGN_OR_RETURN(factor.label, option["label"].Text(factor.basis[0]));
  return factor;
}

absl::StatusOr<Factor> ReadFactor(const Input& input, const Option& option) {
  if (!option.is_text() && !option.is_map()) {
    return option.Error("must be a column's name, or a map with `column`");
  }
  if (option["columns"].given()) return ReadBasis(input, option);
  Factor factor;
  if (option.is_map()) {
    RETURN_IF_ERROR(option.CheckKeys(
        {"column", "label", "categorical", "levels", "reference"}));
  }
  ASSIGN_OR_RETURN(factor.column,
                   (option.is_map() ? option["column"] : option).Text());
  ASSIGN_OR_RETURN(const InputColumn column, input.Find(factor.column));
  if (IsInstant(column.kind)) {
    return PlanError("column `", column.name, "` holds ",
                     ContentOf(column.kind),
                     ", so it cannot be a term; use a difference in days");
  }

  ASSIGN_OR_RETURN(factor.levels, option["levels"].LevelNames());
  if (option["levels"].given() && factor.levels.empty()) {
    return option["levels"].Error("is empty");
  }
  if (option["reference"].given()) {
    ASSIGN_OR_RETURN(factor.reference, option["reference"].Level());
  }
  const bool is_coded = !factor.levels.empty() || factor.reference.has_value();
  const bool by_itself = column.levels != nullptr ||
                         column.kind == ColumnKind::kString ||
                         column.kind == ColumnKind::kBool;
  ASSIGN_OR_RETURN(factor.is_categorical,
                   option["categorical"].Flag(is_coded || by_itself));
  if (!factor.is_categorical &&
      (is_coded || column.kind == ColumnKind::kString)) {
    return option["categorical"].Error(
        "cannot be false for text, or with `levels` or `reference`");
  }
  ASSIGN_OR_RETURN(factor.label,
                   option["label"].Text(factor.is_categorical && !by_itself
                                            ? "C(" + factor.column + ")"
                                            : factor.column));
  if (factor.label.empty()) return option["label"].Error("is empty");
  return factor;
}

absl::Status SettleLevels(const InputColumn& column, const Levels& found,
                          Factor& factor) {
  if (found.names.empty()) {
    return DataError(
        "`", factor.label,
        "` has no levels: no row has every term, or no value is common enough "
        "for a site to release it");
  }
  ColumnSchema schema = {.name = column.name, .kind = column.kind};
  // A comparison that may be missing is held as 0, 1 or NaN.
  if (column.kind != ColumnKind::kString &&
      std::ranges::all_of(found.names, [](const std::string& name) {
        return name == "False" || name == "True";
      })) {
    schema.kind = ColumnKind::kBool;
  }
  const std::string reference =
      factor.reference.value_or(found.names[found.reference]);
  ASSIGN_OR_RETURN(const LevelsRef levels,
                   DeclareLevels(schema, found.names, &reference));
  factor.levels = levels->names;
  factor.reference = levels->names[levels->reference];
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Terms> ReadTerms(const ProcedureCall& call) {
  const Option option = call.options()["terms"];
  const std::vector<Option> items = option.Items();
  if (items.size() > kMaxDesignColumns) {
    return option.Error(
        absl::StrCat("may have at most ", kMaxDesignColumns, " terms"));
  }
  Terms read;
  for (const Option& item : items) {
    const std::vector<Option> factors = item.Items();
    if (factors.empty() || factors.size() > kMaxFactorsInTerm) {
      return item.Error(
          absl::StrCat("must have from 1 to ", kMaxFactorsInTerm, " factors"));
    }
    Term& term = read.terms.emplace_back();
    for (const Option& each : factors) {
      ASSIGN_OR_RETURN(Factor factor, ReadFactor(call.input(), each));
      const size_t position =
          std::ranges::find(read.factors, factor.label, &Factor::label) -
          read.factors.begin();
      if (position == read.factors.size()) {
        read.factors.push_back(std::move(factor));
      } else if (read.factors[position] != factor) {
        return PlanError("two different factors are called `", factor.label,
                         "`; give one another label");
      }
      if (std::ranges::count(term, position) == 0) term.push_back(position);
    }
  }
  return read;
}

absl::Status ResolveLevels(ProcedureCall& call, Lazy rows,
                           std::vector<Factor>& factors) {
  Strings unlisted;
  for (const Factor& factor : factors) {
    if (factor.is_categorical && factor.levels.empty()) {
      unlisted.push_back(factor.column);
    }
  }
  ASSIGN_OR_RETURN(const std::vector<Levels> found,
                   FindLevels(call, rows, unlisted));
  auto next = found.begin();
  for (Factor& factor : factors) {
    if (!factor.is_categorical) continue;
    ASSIGN_OR_RETURN(const InputColumn column,
                     call.input().Find(factor.column));
    const Levels levels =
        factor.levels.empty() ? *next++ : Levels{.names = factor.levels};
    RETURN_IF_ERROR(SettleLevels(column, levels, factor));
  }
  return absl::OkStatus();
}

}  // namespace insitu::procedures
