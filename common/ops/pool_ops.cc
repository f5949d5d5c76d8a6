// The ops with which movable data enters a program.
#include <algorithm>

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/lazy_table.h"
#include "common/ops/movable.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

absl::StatusOr<Operands> LowerScatter(Lowering& lowering, const Operands& in,
                                      const Attributes&) {
  Graph& graph = lowering.graph();
  if (graph.IsMovable(in[0].value)) return in;
  const TensorType type = lowering.type(in[0]);
  if (RowAxisOf(type.shape) >= 0) return PinnedRowsError();
  if (type.rank() == 0)
    return PlanError("needs an array with at least one axis");
  if (std::ranges::count(type.shape, kUnknownDim) > 0) {
    return PlanError(
        "the array's length depends on the data; compute it first");
  }
  return Single(
      Scatter(lowering, in[0], 0, graph.AddMovableRows({type.shape[0]})));
}

absl::StatusOr<Operands> LowerPoolData(Lowering& lowering, const Operands&,
                                       const Attributes& attributes) {
  const auto found = lowering.pool_data().find(attributes.Get<int64_t>("id"));
  if (found == lowering.pool_data().end()) {
    return PlanError("names an id that is not listed in `pool_data`");
  }
  const PoolDataInfo& data = *found->second;
  Graph& graph = lowering.graph();
  if (!data.row) {
    return Single(Operand{.table = std::make_shared<const LazyTable>(
                              LazyTable::OnPool(graph, data))});
  }
  const ValueId rows =
      graph.AddPartition(graph.AddMovableRows(data.rows), *data.row,
                         {.attributes = {{"data", data.fingerprint}}});
  return Single(MoveAxis(lowering, Operand{rows}, 0, data.row_axis));
}

absl::Status CheckRandomShape(const Ints& shape) {
  if (std::ranges::any_of(shape, [](int64_t dim) { return dim < 0; })) {
    return PlanError("an array cannot have a negative length");
  }
  return CheckShapeLimits(shape);
}

absl::StatusOr<Operands> LowerRandom(Lowering& lowering, const Operands&,
                                     const Attributes& attributes) {
  const auto shape = attributes.Get<Ints>("shape");
  if (shape.empty()) return PlanError("needs a shape with at least one axis");
  RETURN_IF_ERROR(CheckRandomShape(shape));
  Graph& graph = lowering.graph();
  const ValueId positions = graph.AddPartition(graph.AddMovableRows({shape[0]}),
                                               {DType::kInt64, {}}, {});
  Attributes of_rows = attributes;
  of_rows.Set("shape", Ints(shape.begin() + 1, shape.end()));
  return lowering.EmitAll("pool.philox", {Operand{positions}}, of_rows);
}

absl::StatusOr<TensorTypes> InferPhilox(const OpCall& call) {
  const TensorType& positions = call.inputs[0];
  if (positions.dtype != DType::kInt64 || positions.rank() != 1) {
    return PlanError("takes a vector of int64 row numbers");
  }
  if (call.attributes.Get<int64_t>("seed") < 0) {
    return PlanError("`seed` must not be negative");
  }
  const auto row = call.attributes.Get<Ints>("shape");
  RETURN_IF_ERROR(CheckRandomShape(row));
  TensorType result = {DType::kFloat64, positions.shape};
  result.shape.insert(result.shape.end(), row.begin(), row.end());
  return TensorTypes{std::move(result)};
}

absl::StatusOr<Operands> ForPlannerOnly(Lowering&, const Operands&,
                                        const Attributes&) {
  return PlanError("belongs in plans; programs use `pool.scatter`");
}

}  // namespace

void DeclarePoolOps(std::vector<OpDef>& ops) {
  const AttributeSpec seed = {"seed", AttributeType::kInt, true};
  const AttributeSpec normal = {"normal", AttributeType::kBool};
  ops.push_back({.name = "pool.scatter", .lower = LowerScatter});
  ops.push_back({
      .name = "pool.data",
      .inputs = {},
      .attributes = {{"id", AttributeType::kInt, true}},
      .lower = LowerPoolData,
  });
  ops.push_back({
      .name = "pool.random",
      .inputs = {},
      .attributes = {{"shape", AttributeType::kInts, true}, seed, normal},
      .lower = LowerRandom,
  });
  ops.push_back({
      .name = "pool.philox",
      .inputs = {"row_numbers"},
      .attributes = {{"shape", AttributeType::kInts}, seed, normal},
      .infer = InferPhilox,
      .axis_rule = [](const OpCall&, int,
                      int) { return AxisRule{AxisRule::Kind::kKeep, {0}, 0}; },
  });
  ops.push_back({
      .name = "pool.partition",
      .inputs = {},
      .attributes = {{"data", AttributeType::kString},
                     {"form", AttributeType::kString},
                     {"columns", AttributeType::kStrings}},
      .lower = ForPlannerOnly,
      .reads_partition = true,
  });
  ops.push_back({.name = "pool.gather", .lower = ForPlannerOnly});
}

}  // namespace insitu
