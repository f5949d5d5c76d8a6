#include "common/ops/lazy_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/ops/movable.h"
#include "common/ops/pooled_schema.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

ColumnKind KindOf(DType dtype) {
  if (dtype == DType::kBool) return ColumnKind::kBool;
  if (dtype == DType::kString) return ColumnKind::kString;
  if (IsInteger(dtype)) return ColumnKind::kInteger;
  return IsFloat(dtype) ? ColumnKind::kFloat : ColumnKind::kUnsupported;
}

}  // namespace

LazyTable LazyTable::Of(Graph& graph, const Source& source) {
  LazyTable table;
  table.root_row_set_ = graph.AddSource(source);
  table.dataset_ = source.dataset;
  for (const Source::Site& site : source.sites) table.sites_.push_back(site.name);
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
  for (size_t i = 0; i < schema_.size(); ++i) {
    columns.push_back({.schema = schema_[i], .levels = finished() ? nullptr : origins_[i].levels});
  }
  return columns;
}

absl::StatusOr<size_t> LazyTable::Find(const std::string& name) const {
  const absl::StatusOr<const ColumnSchema*> column = FindColumn(schema_, name);
  if (!column.ok()) {
    return WithDetail(
        WithPrefix(column.status(),
                   absl::StrCat("`", dataset_, sites_.empty() ? "`" : "` at ",
                                absl::StrJoin(sites_, ", "))),
        {.sites = sites_});
  }
  const size_t index = *column - schema_.data();
  RETURN_IF_ERROR(origins_[index].problem);
  return index;
}

absl::StatusOr<ColumnSchema> LazyTable::Describe(
    const std::string& name) const {
  ASSIGN_OR_RETURN(const size_t index, Find(name));
  return schema_[index];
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

absl::StatusOr<LazyTable> LazyTable::Assign(Lowering& lowering,
                                            const std::string& name,
                                            const Operand& values) const {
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

  LazyTable assigned = *this;
  const auto index = static_cast<size_t>(
      std::ranges::find(schema_, name, &ColumnSchema::name) - schema_.begin());
  assigned.schema_.resize(std::max(index + 1, schema_.size()));
  assigned.origins_.resize(assigned.schema_.size());
  // A selection may hold a name twice.
  for (size_t i = index; i < assigned.schema_.size(); ++i) {
    if (i != index && schema_[i].name != name) continue;
    assigned.schema_[i] = {.name = name, .kind = KindOf(dtype)};
    assigned.origins_[i] = {column.value, masks_.size()};
  }
  return assigned;
}

Expr LazyTable::ApplyFilters(Lowering& lowering, ValueId value,
                             size_t first) const {
  Expr result = Operand{value};
  for (size_t i = first; i < masks_.size(); ++i) {
    result = lowering.Emit("compress", {result, Operand{masks_[i]}},
                           {{"axis", int64_t{0}}});
  }
  return result;
}

Expr LazyTable::Read(Lowering& lowering, ReadForm form, Strings names) const {
  Graph& graph = lowering.graph();
  ColumnRead read = {form, std::move(names)};
  if (pool_data_.empty()) {
    ASSIGN_OR_RETURN(const ValueId value,
                     graph.AddRead(root_row_set_, std::move(read)));
    return ApplyFilters(lowering, value, 0);
  }
  RETURN_IF_ERROR(
      WithPrefix(CheckRead(schema_, read), absl::StrCat("`", dataset_, "`")));
  return ApplyFilters(
      lowering, ReadPoolColumns(graph, root_row_set_, pool_data_, read), 0);
}

Expr LazyTable::ReadOne(Lowering& lowering, const std::string& name,
                        ReadForm form) const {
  ASSIGN_OR_RETURN(const size_t index, Find(name));
  const Origin& origin = origins_[index];
  if (origin.computed == kNone) return Read(lowering, form, {name});
  RETURN_IF_ERROR(CheckRead({schema_[index]}, {form, {name}}));
  const Expr values =
      ApplyFilters(lowering, origin.computed, origin.filters_applied);
  if (form == ReadForm::kIntegers &&
      lowering.graph().type(origin.computed).dtype == DType::kUint64) {
    return lowering.Emit("astype", {values},
                         {{"dtype", DType::kInt64}, {"overflow", "error"}});
  }
  ASSIGN_OR_RETURN(Operand column, lowering.Cast(values, DTypeOf(form)));
  lowering.graph().NameColumn(column.value, name);
  return column;
}

Expr LazyTable::Vector(Lowering& lowering, const std::string& name) const {
  return ReadOne(lowering, name, ReadForm::kVector);
}

Expr LazyTable::Exact(Lowering& lowering, const std::string& name) const {
  ASSIGN_OR_RETURN(const ColumnSchema column, Describe(name));
  return ReadOne(lowering, name, ExactForm(column.kind));
}

Expr LazyTable::Matrix(Lowering& lowering, const Strings& names) const {
  // Neighbouring columns of the file are read, and cached, as one matrix.
  Operands parts;
  Strings stored;
  auto read_stored = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(parts.emplace_back(), Read(lowering, ReadForm::kMatrix,
                                                std::exchange(stored, {})));
    return absl::OkStatus();
  };
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(const size_t index, Find(name));
    if (origins_[index].computed == kNone) {
      stored.push_back(name);
      continue;
    }
    if (!stored.empty()) {
      RETURN_IF_ERROR(read_stored());
    }
    ASSIGN_OR_RETURN(parts.emplace_back(),
                     lowering.Call("expand_dims", {Vector(lowering, name)},
                                   {{"axis", Ints{1}}}));
  }
  if (!stored.empty() || parts.empty()) {
    RETURN_IF_ERROR(read_stored());
  }
  if (parts.size() > 1) {
    ASSIGN_OR_RETURN(
        parts, lowering.EmitAll("concatenate", parts, {{"axis", int64_t{1}}}));
  }
  return parts[0];
}

Expr LazyTable::Complete(Lowering& lowering, const Strings& names) const {
  Strings stored;
  Strings computed;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(const size_t index, Find(name));
    (origins_[index].computed == kNone ? stored : computed).push_back(name);
  }
  // So that the order of the names does not make another row set.
  std::ranges::sort(stored);
  std::ranges::sort(computed);
  Expr complete = Read(lowering, ReadForm::kComplete, std::move(stored));
  for (const std::string& name : computed) {
    const Expr missing = lowering.Call("isnan", {Exact(lowering, name)});
    complete = lowering.Call(
        "logical_and", {complete, lowering.Call("logical_not", {missing})});
  }
  return complete;
}

absl::StatusOr<std::vector<ColumnValues>> LazyTable::Materialize(
    Lowering& lowering) const {
  if (finished()) return finished_columns_;
  std::vector<ColumnValues> columns;
  for (const ColumnSchema& column : schema_) {
    ASSIGN_OR_RETURN(const Operand values, Exact(lowering, column.name));
    ASSIGN_OR_RETURN(
        const Operand missing,
        lowering.Call("logical_not", {Complete(lowering, {column.name})}));
    columns.push_back({column, values.value, missing.value});
    const ValueId computed = origins_[columns.size() - 1].computed;
    if (computed == kNone) continue;
    columns.back().assigned = lowering.graph().type(computed).dtype;
  }
  return columns;
}

}  // namespace insitu
