// Ops on tables. All but `read` exist only until lowering.
#include "common/ops/table_ops.h"

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/categories.h"
#include "common/ops/lazy_table.h"
#include "common/ops/lowering.h"
#include "common/ops/times.h"

namespace insitu {
namespace {

absl::StatusOr<Operands> LowerTable(Lowering& lowering, const Operands&,
                                    const Attributes& attributes) {
  const auto* sites = attributes.Find<Strings>("sites");
  if (sites != nullptr && sites->empty()) return PlanError("`sites` is empty");
  ASSIGN_OR_RETURN(const Source source,
                   lowering.resolver()(attributes.Get<std::string>("dataset"),
                                       attributes.Get<Strings>("sites"),
                                       attributes.Get<Strings>("exclude")));
  return Single(AsOperand(LazyTable::Of(lowering.graph(), source)));
}

Expr Select(const TableCall& call) {
  return AsOperand(call.table.Select(call.attributes.Get<Strings>("columns")));
}

Expr ColumnOf(const TableCall& call) {
  return call.table.Values(call.lowering, call.name());
}

Expr CodesOf(const TableCall& call) {
  const std::string name = call.name();
  LazyTable table = call.table;
  if (const auto* levels = call.attributes.Find<Strings>("levels")) {
    if (levels->empty()) {
      return LevelCodes(call.lowering, ColumnOf(call), {}, name);
    }
    RETURN_IF_ERROR(table.Categorize(name, *levels, nullptr));
  }
  ASSIGN_OR_RETURN(const Operand values, table.Values(call.lowering, name));
  if (values.levels == nullptr) {
    return PlanError(
        "column `", name,
        "` has no declared levels; declare them with categorize()");
  }
  return LevelCodes(call.lowering, values, values.levels->names, name);
}

Expr ToArray(const TableCall& call) {
  return call.table.Matrix(call.lowering, call.table.ColumnNames());
}

Expr Filter(const TableCall& call) {
  return AsOperand(call.table.Filter(call.lowering, call.inputs[1]));
}

Expr Dropna(const TableCall& call) {
  return AsOperand(call.table.DropMissing(
      call.lowering, call.attributes.Get("columns", call.table.ColumnNames())));
}

// The op that gives a copy of the table, after `kChange`.
template <absl::Status (*kChange)(const TableCall&, LazyTable&)>
Expr Changed(const TableCall& call) {
  LazyTable table = call.table;
  RETURN_IF_ERROR(kChange(call, table));
  return AsOperand(std::move(table));
}

absl::Status Assign(const TableCall& call, LazyTable& table) {
  return table.Assign(call.lowering, call.name(), call.inputs[1]);
}

absl::Status Categorize(const TableCall& call, LazyTable& table) {
  return table.Categorize(call.name(), call.attributes.Get<Strings>("levels"),
                          call.attributes.Find<std::string>("reference"));
}

absl::Status DropColumns(const TableCall& call, LazyTable& table) {
  return table.Drop(call.attributes.Get<Strings>("columns"));
}

absl::Status RenameColumns(const TableCall& call, LazyTable& table) {
  return table.Rename(call.attributes.Get<Strings>("columns"),
                      call.attributes.Get<Strings>("names"));
}

// Whether the column holds what the operand does: text, numbers or times.
bool HoldsAlike(const ColumnSchema& column, const Lowering& lowering,
                const Operand& operand) {
  if (operand.time_kind) {
    return operand.time_kind != kDuration && IsInstant(column.kind);
  }
  const ColumnKind kind = KindOf(lowering.type(operand).dtype);
  if (kind == ColumnKind::kString || kind == ColumnKind::kBool) {
    return column.kind == kind;
  }
  return column.kind == ColumnKind::kInteger ||
         column.kind == ColumnKind::kFloat || column.kind == ColumnKind::kNull;
}

// Gives new values to the column `name`, or without one to every column that
// holds what the second input does. One of those that cannot be read fails only
// when it is used.
template <Expr (*kNewValues)(const TableCall&, const ColumnSchema&)>
absl::Status Rewrite(const TableCall& call, LazyTable& table) {
  const auto* name = call.attributes.Find<std::string>("name");
  if (name != nullptr) {
    ASSIGN_OR_RETURN(const ColumnSchema column, table.Describe(*name));
    ASSIGN_OR_RETURN(const Operand values, kNewValues(call, column));
    return table.Assign(call.lowering, *name, values);
  }
  for (const ColumnSchema& column : call.table.schema()) {
    if (!HoldsAlike(column, call.lowering, call.inputs[1])) continue;
    const Expr values = kNewValues(call, column);
    if (absl::IsFailedPrecondition(values.status())) {
      table.Spoil(column.name, values.status());
      continue;
    }
    RETURN_IF_ERROR(values.status());
    RETURN_IF_ERROR(table.Assign(call.lowering, column.name, *values));
  }
  return absl::OkStatus();
}

Expr FilledColumn(const TableCall& call, const ColumnSchema& column) {
  Lowering& lowering = call.lowering;
  const Operand& value = call.inputs[1];
  if (column.kind == ColumnKind::kNull) return value;
  if (column.kind != ColumnKind::kInteger || value.time_kind ||
      !IsSigned(lowering.type(value).dtype)) {
    return lowering.Call("column.fillna",
                         {call.table.Values(lowering, column.name), value});
  }
  // Integers stay exact.
  ASSIGN_OR_RETURN(
      Operand filled,
      lowering.Call("where", {call.table.Complete(lowering, {column.name}),
                              call.table.Exact(lowering, column.name), value}));
  ASSIGN_OR_RETURN(filled.levels, call.table.LevelsOf(column.name));
  return filled;
}

Expr ReplacedColumn(const TableCall& call, const ColumnSchema& column) {
  return call.lowering.Call("column.replace",
                            {call.table.Values(call.lowering, column.name),
                             call.inputs[1], call.inputs[2]});
}

Expr Count(const TableCall& call) {
  return call.lowering.Call("size", {call.table.Complete(call.lowering, {})});
}

}  // namespace

Expr AsOperand(absl::StatusOr<LazyTable> table) {
  RETURN_IF_ERROR(table.status());
  return Operand{.table = std::make_shared<const LazyTable>(*std::move(table))};
}

OpDef TableOp(std::string_view name, Expr (*apply)(const TableCall&),
              std::vector<AttributeSpec> attributes,
              std::vector<std::string_view> inputs) {
  auto lower = [=](Lowering& lowering, const Operands& in,
                   const Attributes& given) -> absl::StatusOr<Operands> {
    if (in[0].table->finished()) {
      return PlanError("a group sum is a finished result; compute it first");
    }
    return Single(apply({lowering, *in[0].table, in, given}));
  };
  return {.name = name,
          .inputs = std::move(inputs),
          .attributes = std::move(attributes),
          .takes_table = true,
          .lower = lower};
}

void DeclareTableOps(std::vector<OpDef>& ops) {
  const AttributeSpec dataset = {"dataset", AttributeType::kString, true};
  const AttributeSpec columns = {"columns", AttributeType::kStrings, true};
  const AttributeSpec any_columns = {"columns", AttributeType::kStrings};
  const AttributeSpec name = {"name", AttributeType::kString, true};
  const AttributeSpec any_name = {"name", AttributeType::kString};
  ops.push_back({
      .name = "table",
      .inputs = {},
      .attributes = {dataset,
                     {"sites", AttributeType::kStrings},
                     {"exclude", AttributeType::kStrings}},
      .lower = LowerTable,
  });
  ops.push_back(TableOp("table.select", Select, {columns}));
  ops.push_back(TableOp("table.column", ColumnOf, {name}));
  ops.push_back(TableOp("table.to_array", ToArray));
  ops.push_back(TableOp("table.filter", Filter, {}, {"table", "mask"}));
  ops.push_back(TableOp("table.dropna", Dropna, {any_columns}));
  ops.push_back(
      TableOp("table.assign", Changed<Assign>, {name}, {"table", "values"}));
  ops.push_back(TableOp("table.categorize", Changed<Categorize>,
                        {name,
                         {"levels", AttributeType::kStrings, true},
                         {"reference", AttributeType::kString}}));
  ops.push_back(TableOp("table.codes", CodesOf,
                        {name, {"levels", AttributeType::kStrings}}));
  ops.push_back(TableOp("table.drop", Changed<DropColumns>, {columns}));
  ops.push_back(TableOp("table.rename", Changed<RenameColumns>,
                        {columns, {"names", AttributeType::kStrings, true}}));
  ops.push_back(TableOp("table.fillna", Changed<Rewrite<FilledColumn>>,
                        {any_name}, {"table", "value"}));
  ops.push_back(TableOp("table.replace", Changed<Rewrite<ReplacedColumn>>,
                        {any_name}, {"table", "old", "new"}));
  ops.push_back(TableOp("table.count", Count));
  ops.push_back({
      .name = "read",
      .inputs = {},
      .attributes = {dataset, {"form", AttributeType::kString, true}, columns},
      .lower = [](Lowering&, const Operands&,
                  const Attributes&) -> absl::StatusOr<Operands> {
        return PlanError("belongs in stages; programs use `table`");
      },
      .reads_dataset = true,
  });
  DeclareGroupOps(ops);
}

}  // namespace insitu
