#include "common/ops/lazy_table.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/ops/categories.h"
#include "common/ops/movable.h"
#include "common/ops/pooled_schema.h"
#include "common/ops/shape_rules.h"
#include "common/types/column_spelling.h"

namespace insitu {

LazyTable LazyTable::Of(Graph& graph, const Source& source) {
  LazyTable table;
  table.root_row_set_ = graph.AddSource(source);
  table.dataset_ = source.dataset;
  for (const Source::Site& site : source.sites)
    table.sites_.push_back(site.name);
  for (PooledColumn& column : PoolSchemas(source)) {
    table.schema_.push_back(std::move(column.schema));
    table.origins_.push_back({.problem = std::move(column.problem)});
  }
  return table;
}

LazyTable LazyTable::OnPool(Graph& graph, const PoolDataInfo& data) {
  LazyTable table;
  table.root_row_set_ = graph.AddMovableRows(data.rows);
  table.dataset_ = data.name;
  table.pool_data_ = data.fingerprint;
  table.schema_ = data.columns;
  table.origins_.resize(data.columns.size());
  return table;
}

LazyTable LazyTable::Finished(std::vector<ColumnValues> columns) {
  LazyTable table;
  for (const ColumnValues& column : columns) {
    table.schema_.push_back(column.schema);
  }
  table.finished_columns_ = std::move(columns);
  return table;
}

Strings LazyTable::ColumnNames() const {
  Strings names;
  for (const ColumnSchema& column : schema_) names.push_back(column.name);
  return names;
}

std::vector<ColumnValues> LazyTable::Outline() const {
  std::vector<ColumnValues> columns;
  columns.reserve(schema_.size());
  for (size_t i = 0; i < schema_.size(); ++i) {
    columns.push_back({.schema = schema_[i],
                       .levels = finished() ? finished_columns_[i].levels
                                            : origins_[i].levels});
  }
  return columns;
}

absl::StatusOr<size_t> LazyTable::Position(const std::string& name) const {
  const absl::StatusOr<const ColumnSchema*> column = FindColumn(schema_, name);
  if (!column.ok()) {
    const bool can_rename =
        !sites_.empty() && FindSpelling(ColumnNames(), name).has_value();
    return WithDetail(
        WithPrefix(
            DataError(
                column.status().message(),
                can_rename
                    ? " A site's operator can change a name under `rename`"
                    : ""),
            absl::StrCat("`", dataset_, sites_.empty() ? "`" : "` at ",
                         absl::StrJoin(sites_, ", "))),
        {.sites = sites_});
  }
  return *column - schema_.data();
}

absl::StatusOr<size_t> LazyTable::Find(const std::string& name) const {
  ASSIGN_OR_RETURN(const size_t index, Position(name));
  RETURN_IF_ERROR(origins_[index].problem);
  return index;
}

absl::StatusOr<ColumnSchema> LazyTable::Describe(
    const std::string& name) const {
  ASSIGN_OR_RETURN(const size_t index, Find(name));
  return schema_[index];
}

absl::StatusOr<LevelsRef> LazyTable::LevelsOf(const std::string& name) const {
  ASSIGN_OR_RETURN(const size_t index, Find(name));
  return origins_[index].levels;
}

absl::StatusOr<LazyTable> LazyTable::Select(const Strings& names) const {
  LazyTable selected = *this;
  selected.schema_.clear();
  selected.origins_.clear();
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(const size_t index, Find(name));
    selected.schema_.push_back(schema_[index]);
    selected.origins_.push_back(origins_[index]);
  }
  return selected;
}

absl::Status LazyTable::CheckSameRows(Lowering& lowering,
                                      const Operand& vector) const {
  ASSIGN_OR_RETURN(const Operand all_rows, Complete(lowering, {}));
  const Shape expected = lowering.type(all_rows).shape;
  const Shape shape = lowering.type(vector).shape;
  if (shape.size() != 1) {
    return PlanError("needs one value for each row, not an array of shape ",
                     ShapeText(shape));
  }
  if (shape == expected) return absl::OkStatus();
  return MismatchError(expected[0], shape[0], expected, shape);
}

absl::StatusOr<LazyTable> LazyTable::Filter(Lowering& lowering,
                                            const Expr& mask) const {
  RETURN_IF_ERROR(mask.status());
  RETURN_IF_ERROR(CheckSameRows(lowering, *mask));
  // As in pandas, a missing boolean does not select its row.
  ASSIGN_OR_RETURN(const Operand selected,
                   mask->boolean_column
                       ? lowering.Call("equal", {mask, lowering.Integer(1)})
                       : mask);
  LazyTable filtered = *this;
  filtered.masks_.push_back(selected.value);
  RETURN_IF_ERROR(filtered.Complete(lowering, {}).status());
  return filtered;
}

absl::StatusOr<LazyTable> LazyTable::DropMissing(Lowering& lowering,
                                                 const Strings& names) const {
  return Filter(lowering, Complete(lowering, names));
}

absl::Status LazyTable::Assign(Lowering& lowering, const std::string& name,
                               const Operand& values) {
  Operand column = values;
  if (lowering.type(values).rank() == 0) {
    ASSIGN_OR_RETURN(column, lowering.Emit("broadcast_like",
                                           {values, Complete(lowering, {})}));
  }
  RETURN_IF_ERROR(CheckSameRows(lowering, column));
  const DType dtype = lowering.type(column).dtype;
  if (KindOf(dtype) == ColumnKind::kUnsupported) {
    return PlanError("a column cannot hold ", dtype, " values");
  }
  lowering.graph().NameColumn(column.value, name);

  if (std::ranges::count(schema_, name, &ColumnSchema::name) == 0) {
    schema_.push_back({.name = name});
    origins_.emplace_back();
  }
  // A selection may hold a name twice.
  for (size_t i = 0; i < schema_.size(); ++i) {
    if (schema_[i].name != name) continue;
    schema_[i] = {.name = name,
                  .kind = values.time_kind.value_or(KindOf(dtype))};
    origins_[i] = {.computed = column.value,
                   .filters_applied = masks_.size(),
                   .levels = values.levels};
  }
  return absl::OkStatus();
}

absl::Status LazyTable::Categorize(const std::string& name,
                                   const Strings& levels,
                                   const std::string* reference) {
  ASSIGN_OR_RETURN(ColumnSchema column, Describe(name));
  // With only missing cells, the levels alone say what the column holds.
  if (column.kind == ColumnKind::kNull) {
    column.kind = LevelValues(levels, /*as_text=*/false).ok()
                      ? ColumnKind::kFloat
                      : ColumnKind::kString;
  }
  ASSIGN_OR_RETURN(const LevelsRef declared,
                   DeclareLevels(column, levels, reference));
  for (size_t i = 0; i < schema_.size(); ++i) {
    if (schema_[i].name != name) continue;
    schema_[i] = column;
    origins_[i].levels = declared;
  }
  return absl::OkStatus();
}

absl::Status LazyTable::Drop(const Strings& names) {
  for (const std::string& name : names) {
    RETURN_IF_ERROR(Position(name).status());
  }
  for (auto i = std::ssize(schema_) - 1; i >= 0; --i) {
    if (std::ranges::count(names, schema_[i].name) == 0) continue;
    schema_.erase(schema_.begin() + i);
    origins_.erase(origins_.begin() + i);
  }
  return absl::OkStatus();
}

absl::Status LazyTable::Rename(const Strings& names, const Strings& new_names) {
  if (names.size() != new_names.size()) {
    return PlanError("needs one new name for each column");
  }
  for (const std::string& name : names) {
    RETURN_IF_ERROR(Position(name).status());
  }
  absl::flat_hash_set<std::string> taken;
  for (size_t i = 0; i < schema_.size(); ++i) {
    std::string& name = schema_[i].name;
    if (auto old = std::ranges::find(names, name); old != names.end()) {
      if (!origins_[i].stored_name) origins_[i].stored_name = name;
      name = new_names[old - names.begin()];
    }
    if (taken.insert(name).second) continue;
    return PlanError("the table would have two columns named `", name, "`");
  }
  return absl::OkStatus();
}

void LazyTable::Spoil(const std::string& name, const absl::Status& problem) {
  for (size_t i = 0; i < schema_.size(); ++i) {
    if (schema_[i].name == name) origins_[i].problem = problem;
  }
}

}  // namespace insitu
