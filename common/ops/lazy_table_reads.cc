// The part of LazyTable that gives its columns' values.
#include <algorithm>
#include <utility>

#include "common/base/errors.h"
#include "common/ops/lazy_table.h"
#include "common/ops/movable.h"
#include "common/ops/times.h"

namespace insitu {

bool LazyTable::IsComputedTime(size_t index) const {
  const ColumnKind kind = schema_[index].kind;
  return origins_[index].computed != kNone &&
         (IsInstant(kind) || kind == kDuration);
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
  if (!pool_data_.empty()) {
    RETURN_IF_ERROR(
        WithPrefix(CheckRead(schema_, read), absl::StrCat("`", dataset_, "`")));
  }
  for (std::string& name : read.columns) {
    ASSIGN_OR_RETURN(const size_t index, Find(name));
    name = origins_[index].stored_name.value_or(name);
  }
  if (pool_data_.empty()) {
    ASSIGN_OR_RETURN(const ValueId value,
                     graph.AddRead(root_row_set_, std::move(read)));
    return ApplyFilters(lowering, value, 0);
  }
  return ApplyFilters(
      lowering, ReadPoolColumns(graph, root_row_set_, pool_data_, read), 0);
}

Expr LazyTable::ReadOne(Lowering& lowering, const std::string& name,
                        ReadForm form) const {
  ASSIGN_OR_RETURN(const size_t index, Find(name));
  const Origin& origin = origins_[index];
  if (origin.computed == kNone) return Read(lowering, form, {name});
  if (IsComputedTime(index)) {
    const ColumnKind kind = schema_[index].kind;
    if (kind == kDuration || form != ReadForm::kIntegers) {
      return WithPrefix(NotANumberError(kind),
                        absl::StrCat("column `", name, "`"));
    }
    ASSIGN_OR_RETURN(const Operand instants, Values(lowering, name));
    return IntegersOfInstants(lowering, instants);
  }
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

Expr LazyTable::Values(Lowering& lowering, const std::string& name) const {
  ASSIGN_OR_RETURN(const size_t index, Find(name));
  const ColumnSchema& column = schema_[index];
  const Origin& origin = origins_[index];
  Operand values;
  if (IsComputedTime(index)) {
    ASSIGN_OR_RETURN(values, ApplyFilters(lowering, origin.computed,
                                          origin.filters_applied));
    values.time_kind = column.kind;
  } else if (IsInstant(column.kind)) {
    return InstantsOfIntegers(lowering, Exact(lowering, name),
                              Complete(lowering, {name}), column.kind);
  } else if (column.kind == ColumnKind::kString) {
    ASSIGN_OR_RETURN(values, Exact(lowering, name));
    if (!column.arrow_type.empty()) values.text_column = name;
  } else {
    ASSIGN_OR_RETURN(values, Vector(lowering, name));
    values.boolean_column = column.kind == ColumnKind::kBool;
  }
  values.levels = origin.levels;
  return values;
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
    ASSIGN_OR_RETURN(const size_t index, Find(name));
    const Expr missing =
        lowering.Call("isnan", {IsComputedTime(index) ? Values(lowering, name)
                                                      : Exact(lowering, name)});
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
    if (computed == kNone || IsInstant(column.kind)) continue;
    columns.back().assigned = lowering.graph().type(computed).dtype;
  }
  return columns;
}

}  // namespace insitu
