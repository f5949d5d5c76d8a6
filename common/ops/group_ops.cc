// Statistics by group. If every key has levels, the groups are cells, which
// secure aggregation can pool. Otherwise sites release the keys that they may.
#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/categories.h"
#include "common/ops/cells.h"
#include "common/ops/table_ops.h"

namespace insitu {
namespace {

using ResultColumns = std::vector<ColumnValues>;

struct GroupKey {
  ColumnSchema schema;
  Operand values;  // Integers, float64 or text, as a column of that kind has.
  LevelsRef levels;
};
using GroupKeys = std::vector<GroupKey>;

// What a table's groups are made from.
struct Grouping {
  LazyTable table;  // The rows that have every key.
  GroupKeys keys;
};

absl::StatusOr<Grouping> GroupingOf(const TableCall& call) {
  const auto names = call.attributes.Get<Strings>("keys");
  if (names.empty()) return PlanError("needs at least one key");
  ASSIGN_OR_RETURN(LazyTable table,
                   call.table.DropMissing(call.lowering, names));
  GroupKeys keys;
  for (const std::string& name : names) {
    GroupKey& key = keys.emplace_back();
    ASSIGN_OR_RETURN(key.schema, table.Describe(name));
    ASSIGN_OR_RETURN(key.values, table.Exact(call.lowering, name));
    ASSIGN_OR_RETURN(key.levels, table.LevelsOf(name));
  }
  return Grouping{std::move(table), std::move(keys)};
}

LevelsRef TruthLevels() {
  return std::make_shared<const Levels>(Levels{{"False", "True"}});
}

bool IsDeclared(const GroupKey& key) { return key.levels != nullptr; }

void DeclareBooleans(GroupKeys& keys) {
  for (GroupKey& key : keys) {
    if (IsDeclared(key) || key.schema.kind != ColumnKind::kBool) continue;
    key.levels = TruthLevels();
  }
}

Expr CodesOfKey(Lowering& lowering, const GroupKey& key) {
  return LevelCodes(lowering, key.values, key.levels->names, key.schema.name);
}

// The key's level in each of `cells` cells, where it changes every `run`.
absl::StatusOr<ColumnValues> LevelColumn(Lowering& lowering,
                                         const GroupKey& key, int64_t cells,
                                         int64_t run) {
  const Strings& names = key.levels->names;
  ColumnValues column = {.schema = {key.schema.name, key.schema.kind},
                         .levels = key.levels};
  ASSIGN_OR_RETURN(const Tensor levels,
                   LevelValues(names, key.schema.kind == ColumnKind::kString));
  std::vector<int64_t> positions(cells);
  for (int64_t cell = 0; cell < cells; ++cell) {
    positions[cell] = cell / run % std::ssize(names);
  }
  if (column.schema.kind == ColumnKind::kInteger &&
      !std::ranges::all_of(levels.elements<double>(),
                           [](double x) { return x == std::trunc(x); })) {
    column.schema.kind = ColumnKind::kFloat;
  }
  const Expr taken =
      lowering.Call("take",
                    {lowering.Literal(levels),
                     lowering.Literal(Tensor::Vector<int64_t>(positions))},
                    {{"axis", int64_t{0}}});
  ASSIGN_OR_RETURN(
      const Operand values,
      lowering.Cast(taken, DTypeOf(ExactForm(column.schema.kind))));
  column.values = values.value;
  return column;
}

// A cell for each combination of levels, with the last key changing fastest.
struct CellGrid {
  Operand cell;  // Of each row.
  Attributes attributes;
  ResultColumns key_columns;
};

absl::StatusOr<CellGrid> GridOf(Lowering& lowering, const GroupKeys& keys) {
  int64_t cells = 1;
  Expr cell = Operand{};
  for (const GroupKey& key : keys) {
    const int64_t levels = std::ssize(key.levels->names);
    cells *= levels;
    if (cells > kMaxCells) {
      return PlanError("the keys' levels make more than ", kMaxCells,
                       " groups");
    }
    const Expr codes = CodesOfKey(lowering, key);
    cell =
        &key == keys.data()
            ? codes
            : lowering.Call(
                  "add",
                  {lowering.Call("multiply", {cell, lowering.Integer(levels)}),
                   codes});
  }
  RETURN_IF_ERROR(cell.status());
  CellGrid grid = {*cell, {{"cells", cells}}};
  int64_t run = cells;
  for (const GroupKey& key : keys) {
    run /= std::ssize(key.levels->names);
    ASSIGN_OR_RETURN(grid.key_columns.emplace_back(),
                     LevelColumn(lowering, key, cells, run));
  }
  return grid;
}

// Applies `group_sum` or `group_moments`. Puts its keys in `columns`, and
// returns its other outputs.
absl::StatusOr<Operands> ReduceByKey(Lowering& lowering, std::string_view op,
                                     const GroupKeys& keys,
                                     const Operands& values,
                                     ResultColumns& columns) {
  Operands inputs;
  std::vector<size_t> places;
  for (const GroupKey& key : keys) {
    // Its codes check the levels, and put the groups in their order.
    if (IsDeclared(key)) {
      ASSIGN_OR_RETURN(inputs.emplace_back(), CodesOfKey(lowering, key));
    }
    places.push_back(inputs.size());
    inputs.push_back(key.values);
  }
  const int64_t key_count = std::ssize(inputs);
  inputs.insert(inputs.end(), values.begin(), values.end());
  ASSIGN_OR_RETURN(const Operands outputs,
                   lowering.EmitAll(op, inputs, {{"key_count", key_count}}));
  for (size_t i = 0; i < keys.size(); ++i) {
    columns.push_back({.schema = keys[i].schema,
                       .values = outputs[places[i]].value,
                       .levels = keys[i].levels});
  }
  return Operands(outputs.begin() + key_count, outputs.end());
}

absl::Status AddResultColumn(Lowering& lowering, std::string name,
                             const Expr& values, ResultColumns& columns) {
  RETURN_IF_ERROR(values.status());
  columns.push_back(
      {{std::move(name), KindOf(lowering.type(*values).dtype)}, values->value});
  return absl::OkStatus();
}

absl::Status AddCountColumns(Lowering& lowering,
                             absl::Span<const Operand> counts,
                             ResultColumns& columns) {
  for (size_t i = 0; i < kCountColumns.size(); ++i) {
    RETURN_IF_ERROR(AddResultColumn(
        lowering, std::string(kCountColumns[i].first), counts[i], columns));
  }
  return absl::OkStatus();
}

Expr MatrixColumn(Lowering& lowering, const Operand& matrix, size_t column) {
  return lowering.Call("take",
                       {matrix, lowering.Integer(static_cast<int64_t>(column))},
                       {{"axis", int64_t{1}}});
}

// `cells.sum` of the matrix, skipping NaN.
absl::StatusOr<Operands> SumInGrid(Lowering& lowering, const CellGrid& grid,
                                   const Operand& matrix) {
  ASSIGN_OR_RETURN(const Operand addends,
                   lowering.Call("column.fillna", {matrix, lowering.Float(0)}));
  return lowering.EmitAll("cells.sum", {grid.cell, addends}, grid.attributes);
}

// A column to add up: exact, with zero for missing.
Expr ExactAddend(Lowering& lowering, const LazyTable& table,
                 const std::string& name) {
  ASSIGN_OR_RETURN(const ColumnSchema column, table.Describe(name));
  RETURN_IF_ERROR(CheckRead({column}, {ReadForm::kVector, {name}}));
  ASSIGN_OR_RETURN(Operand values, table.Exact(lowering, name));
  if (!IsFloat(lowering.type(values).dtype)) return values;
  return lowering.Call(
      "where", {lowering.Call("isnan", {values}), lowering.Integer(0), values});
}

// Puts the keys in `columns`. Returns a sum for each name, then kCountColumns.
absl::StatusOr<Operands> SumsOfGroups(Lowering& lowering, Grouping groups,
                                      const Strings& names,
                                      ResultColumns& columns) {
  if (std::ranges::any_of(groups.keys, IsDeclared))
    DeclareBooleans(groups.keys);
  Operands parts;
  if (!std::ranges::all_of(groups.keys, IsDeclared)) {
    for (const std::string& name : names) {
      ASSIGN_OR_RETURN(parts.emplace_back(),
                       ExactAddend(lowering, groups.table, name));
    }
    return ReduceByKey(lowering, "group_sum", groups.keys, parts, columns);
  }
  ASSIGN_OR_RETURN(const CellGrid grid, GridOf(lowering, groups.keys));
  ASSIGN_OR_RETURN(const Operand matrix, groups.table.Matrix(lowering, names));
  ASSIGN_OR_RETURN(const Operands sums, SumInGrid(lowering, grid, matrix));
  columns = grid.key_columns;
  for (size_t i = 0; i < names.size(); ++i) {
    // A zero may be all that is left of withheld sums.
    const Expr sum = MatrixColumn(lowering, sums[0], i);
    const Expr is_unknown = lowering.Call(
        "logical_and",
        {sums.back(), lowering.Call("equal", {sum, lowering.Float(0)})});
    ASSIGN_OR_RETURN(
        parts.emplace_back(),
        lowering.Call("where", {is_unknown, lowering.Float(NAN), sum}));
  }
  parts.insert(parts.end(), sums.begin() + 1, sums.end());
  return parts;
}

Expr GroupSum(const TableCall& call) {
  Lowering& lowering = call.lowering;
  const auto names = call.attributes.Get<Strings>("columns");
  ASSIGN_OR_RETURN(Grouping groups, GroupingOf(call));
  ResultColumns columns;
  ASSIGN_OR_RETURN(const Operands parts,
                   SumsOfGroups(lowering, std::move(groups), names, columns));
  for (size_t i = 0; i < names.size(); ++i) {
    RETURN_IF_ERROR(AddResultColumn(lowering, names[i], parts[i], columns));
  }
  RETURN_IF_ERROR(AddCountColumns(
      lowering, absl::MakeConstSpan(parts).subspan(names.size()), columns));
  absl::flat_hash_set<std::string_view> taken;
  for (const ColumnValues& column : columns) {
    if (taken.insert(column.schema.name).second) continue;
    return PlanError("the result would have two columns named `",
                     column.schema.name,
                     "`; give one another name with assign()");
  }
  return AsOperand(LazyTable::Finished(std::move(columns)));
}

// What `group_moments` gives after its keys, but by cell.
absl::StatusOr<Operands> MomentsInGrid(Lowering& lowering, const CellGrid& grid,
                                       const Operands& values) {
  Operands parts;
  if (values.empty()) {
    ASSIGN_OR_RETURN(
        parts, lowering.EmitAll("cells.count", {grid.cell}, grid.attributes));
  } else {
    ASSIGN_OR_RETURN(const OpDef* stack, FindOp("column_stack"));
    ASSIGN_OR_RETURN(const Operands matrix, lowering.Apply(*stack, values, {}));
    ASSIGN_OR_RETURN(const Operands sums, SumInGrid(lowering, grid, matrix[0]));
    // These are partial wherever the sums are.
    ASSIGN_OR_RETURN(const Operands moments,
                     lowering.EmitAll("cells.moments", {grid.cell, matrix[0]},
                                      grid.attributes));
    for (const Operand& part : {sums[0], moments[0], moments[1], moments[2]}) {
      for (size_t i = 0; i < values.size(); ++i) {
        ASSIGN_OR_RETURN(parts.emplace_back(), MatrixColumn(lowering, part, i));
      }
    }
    parts.insert(parts.end(), moments.begin() + 3, moments.end());
  }
  const Operand& high = parts[parts.size() - 2];
  ASSIGN_OR_RETURN(const Operand none_unlisted,
                   lowering.Call("multiply", {high, lowering.Integer(0)}));
  parts.push_back(none_unlisted);
  return parts;
}

Expr StatisticsOfGroups(Lowering& lowering, GroupKeys keys,
                        const Strings& names, const Operands& values) {
  DeclareBooleans(keys);
  ResultColumns columns;
  Operands parts;
  if (std::ranges::all_of(keys, IsDeclared)) {
    ASSIGN_OR_RETURN(const CellGrid grid, GridOf(lowering, keys));
    ASSIGN_OR_RETURN(parts, MomentsInGrid(lowering, grid, values));
    columns = grid.key_columns;
  } else {
    ASSIGN_OR_RETURN(
        parts, ReduceByKey(lowering, "group_moments", keys, values, columns));
  }
  const size_t width = names.size();
  for (size_t i = 0; i < width; ++i) {
    for (const auto& [suffix, part] :
         {std::pair{".sum", i}, std::pair{".count", width + i},
          std::pair{".deviations", 3 * width + i}}) {
      RETURN_IF_ERROR(
          AddResultColumn(lowering, names[i] + suffix, parts[part], columns));
    }
  }
  RETURN_IF_ERROR(AddCountColumns(
      lowering, absl::MakeConstSpan(parts).subspan(4 * width), columns));
  RETURN_IF_ERROR(
      AddResultColumn(lowering, "unlisted_high", parts.back(), columns));
  return AsOperand(LazyTable::Finished(std::move(columns)));
}

Expr GroupStatistics(const TableCall& call) {
  const auto names = call.attributes.Get<Strings>("columns");
  ASSIGN_OR_RETURN(const Grouping groups, GroupingOf(call));
  Operands values;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(values.emplace_back(),
                     groups.table.Vector(call.lowering, name));
  }
  return StatisticsOfGroups(call.lowering, groups.keys, names, values);
}

absl::StatusOr<Operands> LowerCounts(Lowering& lowering, const Operands& inputs,
                                     const Attributes&) {
  GroupKeys keys;
  for (const Operand& x : inputs) {
    const TensorType type = lowering.type(x);
    if (type.rank() != 1) return PlanError("takes vectors");
    GroupKey& key = keys.emplace_back(SchemaOfVector(lowering, x), x, x.levels);
    key.schema.kind = KindOf(type.dtype);
    if (key.schema.kind == ColumnKind::kUnsupported) {
      return PlanError("cannot count ", type.dtype, " values");
    }
    if (x.boolean_column && !IsDeclared(key)) key.levels = TruthLevels();
    if (type.dtype == DType::kUint64) {
      ASSIGN_OR_RETURN(key.values, lowering.Emit("astype", {x},
                                                 {{"dtype", DType::kInt64},
                                                  {"overflow", "error"}}));
    }
    ASSIGN_OR_RETURN(
        key.values,
        lowering.Cast(key.values, DTypeOf(ExactForm(key.schema.kind))));
  }
  return Single(StatisticsOfGroups(lowering, std::move(keys), {}, {}));
}

}  // namespace

void DeclareGroupOps(std::vector<OpDef>& ops) {
  const std::vector<AttributeSpec> attributes = {
      {"keys", AttributeType::kStrings, true},
      {"columns", AttributeType::kStrings, true}};
  ops.push_back(TableOp("table.group_sum", GroupSum, attributes));
  ops.push_back(TableOp("table.group_stats", GroupStatistics, attributes));
  ops.push_back({.name = "column.counts",
                 .inputs = {"keys"},
                 .variadic_inputs = true,
                 .lower = LowerCounts});
}

}  // namespace insitu
