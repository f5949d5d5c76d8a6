#include "common/types/column.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/types/column_kinds.h"
#include "common/types/column_spelling.h"

namespace insitu {
namespace {

constexpr std::array<std::string_view, 5> kFormNames = {
    "matrix", "vector", "integers", "strings", "complete"};
constexpr size_t kMaxColumnsListed = 20;

bool CanRead(ColumnKind kind, ReadForm form) {
  if (kind == ColumnKind::kUnsupported) return false;
  if (kind == ColumnKind::kNull) return true;
  switch (form) {
    case ReadForm::kMatrix:
    case ReadForm::kVector:
      return HoldsNumbers(kind);
    case ReadForm::kIntegers:
      return kind != ColumnKind::kFloat && kind != ColumnKind::kString;
    case ReadForm::kStrings:
      return kind == ColumnKind::kString;
    case ReadForm::kComplete:
      return true;
  }
  return false;
}

}  // namespace

std::string_view ContentOf(ColumnKind kind) {
  switch (kind) {
    case ColumnKind::kNull:
      return "only missing cells";
    case ColumnKind::kBool:
      return "booleans";
    case ColumnKind::kInteger:
      return "integers";
    case ColumnKind::kFloat:
      return "numbers";
    case ColumnKind::kString:
      return "text";
    case ColumnKind::kDate:
      return "dates";
    case ColumnKind::kTimestamp:
      return "timestamps";
    case ColumnKind::kUnsupported:
      break;
  }
  return "a type that is not supported";
}

std::string_view NameOf(ReadForm form) {
  return kFormNames[static_cast<int>(form)];
}

absl::StatusOr<ReadForm> ReadFormFromName(std::string_view name) {
  const auto* found = std::ranges::find(kFormNames, name);
  if (found == kFormNames.end()) {
    return PlanError("form must be one of ", absl::StrJoin(kFormNames, ", "));
  }
  return static_cast<ReadForm>(found - kFormNames.begin());
}

ReadForm ExactForm(ColumnKind kind) {
  if (kind == ColumnKind::kString) return ReadForm::kStrings;
  if (kind == ColumnKind::kFloat || kind == ColumnKind::kNull) {
    return ReadForm::kVector;
  }
  return ReadForm::kIntegers;
}

DType DTypeOf(ReadForm form) {
  switch (form) {
    case ReadForm::kIntegers:
      return DType::kInt64;
    case ReadForm::kStrings:
      return DType::kString;
    case ReadForm::kComplete:
      return DType::kBool;
    case ReadForm::kMatrix:
    case ReadForm::kVector:
      break;
  }
  return DType::kFloat64;
}

absl::StatusOr<const ColumnSchema*> FindColumn(
    absl::Span<const ColumnSchema> schema, std::string_view name) {
  const auto* found = std::ranges::find(schema, name, &ColumnSchema::name);
  if (found != schema.end()) return found;
  const std::string plain = PlainSpelling(name);
  std::vector<std::string_view> names;
  for (const ColumnSchema& column : schema) {
    if (PlainSpelling(column.name) == plain) {
      return DataError("there is no column `", name, "`; did you mean `",
                       column.name, "`?");
    }
    if (names.size() < kMaxColumnsListed) names.push_back(column.name);
  }
  return DataError("there is no column `", name, "`; the columns are ",
                   absl::StrJoin(names, ", "),
                   names.size() < schema.size() ? ", ..." : "");
}

absl::Status CheckRead(absl::Span<const ColumnSchema> schema,
                       const ColumnRead& read) {
  if (read.form != ReadForm::kMatrix && read.form != ReadForm::kComplete &&
      read.columns.size() != 1) {
    return PlanError("the form `", NameOf(read.form), "` takes one column");
  }
  for (const std::string& name : read.columns) {
    ASSIGN_OR_RETURN(const ColumnSchema* column, FindColumn(schema, name));
    if (CanRead(column->kind, read.form)) continue;
    return DataError(
        "column `", name, "` holds ", ContentOf(column->kind), " (",
        column->arrow_type, ") and cannot be read",
        DTypeOf(read.form) == DType::kFloat64 ? " as numbers" : " that way");
  }
  return absl::OkStatus();
}

}  // namespace insitu
