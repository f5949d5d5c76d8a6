#include "server/procedures/procedure.h"

#include <algorithm>

#include "common/base/errors.h"
#include "common/types/column_kinds.h"

namespace insitu::procedures {

absl::StatusOr<InputColumn> Input::Find(const std::string& name) const {
  std::vector<ColumnSchema> schema;
  schema.reserve(columns.size());
  for (const InputColumn& column : columns) {
    schema.push_back({column.name, column.kind});
  }
  ASSIGN_OR_RETURN(const ColumnSchema* found, FindColumn(schema, name));
  return columns[found - schema.data()];
}

absl::StatusOr<std::string> Input::NumericColumn(const Option& option) const {
  ASSIGN_OR_RETURN(std::string name, option.Text());
  ASSIGN_OR_RETURN(const InputColumn column, Find(name));
  if (column.kind == ColumnKind::kString || IsInstant(column.kind)) {
    return option.Error(absl::StrCat(
        "needs numbers, but `", name, "` holds ", ContentOf(column.kind),
        "; derive a column of numbers from it, as by a comparison with one "
        "level. A site can list words for a missing value under `missing`"));
  }
  return name;
}

Strings Input::SitesWithout(std::string_view permission) const {
  Strings names;
  for (const SitePolicy& policy : sites) {
    if (policy.is_public || std::ranges::count(policy.allow, permission) > 0) {
      continue;
    }
    names.push_back(policy.site);
  }
  return names;
}

const Tensor& StepResult::tensor(int output) const {
  return std::get<Tensor>(values[output]);
}

const Table& StepResult::table(int output) const {
  return std::get<Table>(values[output]);
}

double StepResult::Number(int output) const {
  const Tensor& number = tensor(output);
  return number.dtype() == DType::kInt64
             ? static_cast<double>(*number.data<int64_t>())
             : *number.data<double>();
}

}  // namespace insitu::procedures
