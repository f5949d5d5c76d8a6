#include "common/program/sink.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/base/errors.h"
#include "common/ops/movable.h"

namespace insitu {
namespace {

using Columns = std::vector<ColumnValues>;

// With Arrow's name for the type, so that a file keeps it.
absl::StatusOr<ColumnSchema> SchemaOfArray(std::string name, DType dtype) {
  ColumnSchema column = {.name = std::move(name),
                         .arrow_type = absl::StrCat(dtype)};
  if (dtype == DType::kBool) {
    column.kind = ColumnKind::kBool;
  } else if (dtype == DType::kString) {
    column.kind = ColumnKind::kString;
  } else if (IsInteger(dtype)) {
    column.kind = ColumnKind::kInteger;
  } else if (IsFloat(dtype)) {
    column.kind = ColumnKind::kFloat;
    column.arrow_type = dtype == DType::kFloat64 ? "double" : "float";
  } else {
    return PlanError("a column cannot hold ", dtype, " values");
  }
  return column;
}

absl::StatusOr<ColumnValues> ColumnOfVector(Lowering& lowering,
                                            const Expr& vector,
                                            std::string name) {
  RETURN_IF_ERROR(vector.status());
  const DType dtype = lowering.type(*vector).dtype;
  ASSIGN_OR_RETURN(ColumnSchema schema, SchemaOfArray(std::move(name), dtype));
  ASSIGN_OR_RETURN(
      const Operand values,
      dtype == DType::kUint64
          ? lowering.Emit("astype", {vector},
                          {{"dtype", DType::kInt64}, {"overflow", "error"}})
          : lowering.Cast(vector, DTypeOf(ExactForm(schema.kind))));
  ASSIGN_OR_RETURN(const Operand missing, lowering.Call("isnan", {values}));
  return ColumnValues{std::move(schema), values.value, missing.value};
}

absl::StatusOr<Columns> ColumnsOfArray(Lowering& lowering, ValueId array,
                                       Strings names) {
  ASSIGN_OR_RETURN(const Operand rows,
                   lowering.Call("pool.scatter", {Operand{array}}));
  const Shape shape = lowering.type(rows).shape;
  if (shape.size() > 2 || RowAxisOf(shape) != 0) {
    return PlanError(
        "only a vector, or a matrix with its rows in front, can "
        "become a table; this array's shape is ",
        ShapeText(shape));
  }
  const int64_t width = ElementCount(shape);
  if (names.empty() && shape.size() == 1) names = {"value"};
  if (names.empty()) {
    for (int64_t i = 0; i < width; ++i) names.push_back(absl::StrCat(i));
  }
  if (std::ssize(names) != width) {
    return PlanError("the array has ", width,
                     " column(s), but `columns` names ", names.size());
  }
  Columns columns;
  for (int64_t i = 0; i < width; ++i) {
    const Expr vector = shape.size() == 1
                            ? rows
                            : lowering.Call("take", {rows, lowering.Integer(i)},
                                            {{"axis", int64_t{1}}});
    ASSIGN_OR_RETURN(columns.emplace_back(),
                     ColumnOfVector(lowering, vector, names[i]));
  }
  return columns;
}

absl::Status CheckColumns(const Graph& graph, const Columns& columns) {
  if (columns.empty()) return PlanError("the table has no columns");
  std::set<std::string_view> names;
  for (const ColumnValues& column : columns) {
    if (!graph.IsMovable(column.values)) {
      return PlanError("a group sum is a finished result; compute it instead");
    }
    if (!names.insert(column.schema.name).second) {
      return PlanError("the table has two columns named `", column.schema.name,
                       "`");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status LowerSink(const v1::Sink& sink, Lowering& lowering,
                       LoweredProgram& program) {
  if (sink.kind_case() == v1::Sink::KIND_NOT_SET ||
      program.outputs.size() != 1 ||
      std::holds_alternative<ConstantSlot>(program.outputs[0])) {
    return PlanError("a sink needs a kind, and takes one array or table");
  }
  const Graph& graph = lowering.graph();
  for (ValueId value : program.OutputValues()) {
    if (graph.PlacementOf(value) == Placement::kSharded &&
        !graph.IsMovable(value)) {
      return PinnedRowsError();
    }
  }
  ProgramOutput& output = program.outputs[0];
  auto* array = std::get_if<ValueId>(&output);
  if (array != nullptr && sink.has_persist()) {
    if (!graph.IsMovable(*array)) return absl::OkStatus();
    program.persisted_row_axis = RowAxisOf(graph.type(*array).shape);
    ASSIGN_OR_RETURN(
        const Operand rows,
        MoveAxis(lowering, Operand{*array}, program.persisted_row_axis, 0));
    *array = rows.value;
    return absl::OkStatus();
  }
  if (array != nullptr) {
    ASSIGN_OR_RETURN(
        output, ColumnsOfArray(lowering, *array,
                               {sink.columns().begin(), sink.columns().end()}));
  }
  Columns& columns = std::get<Columns>(output);
  RETURN_IF_ERROR(CheckColumns(graph, columns));
  for (ColumnValues& column : columns) {
    ASSIGN_OR_RETURN(const Operand values,
                     lowering.Cast(Operand{column.values},
                                   DTypeOf(ExactForm(column.schema.kind))));
    column.values = values.value;
    if (!column.assigned) continue;
    ASSIGN_OR_RETURN(column.schema,
                     SchemaOfArray(column.schema.name, *column.assigned));
  }
  return absl::OkStatus();
}

}  // namespace insitu
