#include "common/ops/movable_slices.h"

#include <algorithm>
#include <functional>

#include "common/base/errors.h"
#include "common/ops/movable.h"

namespace insitu {
namespace {

// By rows and not by bytes, so that X[:n] and y[:n] go the same way.
constexpr int64_t kMostRowsMadeLocal = 1024;
// The plan holds a byte for each.
constexpr int64_t kMostMaskedRows = 1 << 27;

}  // namespace

Expr SliceRows(Lowering& lowering, const Operand& x, const SliceRange& range) {
  Graph& graph = lowering.graph();
  const Shape shape = lowering.type(x).shape;
  const int64_t axis = RowAxisOf(shape);
  const int64_t stop = range.start + range.count * range.step;
  const bool are_few = range.count <= kMostRowsMadeLocal;
  if (const Node& producer = graph.ProducerOf(x.value);
      are_few && producer.IsLeaf() && !producer.inputs.empty()) {
    return lowering.Emit("slice", {Operand{producer.inputs[0]}},
                         {{"axis", axis},
                          {"start", range.start},
                          {"stop", stop},
                          {"step", range.step}});
  }
  const Expr offsets = lowering.Call(
      "subtract", {Operand{graph.AddPartition(RowSetOf(shape[axis]),
                                              {DType::kInt64, {}}, {})},
                   lowering.Integer(range.start)});
  Expr mask = lowering.Call(
      "logical_and",
      {lowering.Call("greater_equal", {offsets, lowering.Integer(0)}),
       lowering.Call("less", {offsets, lowering.Integer(stop - range.start)})});
  if (range.step > 1) {
    const Expr phase =
        lowering.Call("remainder", {offsets, lowering.Integer(range.step)});
    mask = lowering.Call("logical_and",
                         {mask, lowering.Call("logical_not", {phase})});
  }
  ASSIGN_OR_RETURN(const Operand kept,
                   lowering.Emit("compress", {x, mask}, {{"axis", axis}}));
  return are_few ? Operand{graph.AddGather(kept.value, range.count)} : kept;
}

std::optional<Expr> TakeRisingRows(Lowering& lowering, const Operand& x,
                                   const Operand& indices) {
  Graph& graph = lowering.graph();
  const Shape shape = lowering.type(x).shape;
  const int64_t axis = RowAxisOf(shape);
  const int64_t rows = KnownLength(graph, shape[axis]).value_or(0);
  const TensorType type = lowering.type(indices);
  if (type.dtype != DType::kInt64 || type.rank() != 1 ||
      rows > kMostMaskedRows) {
    return std::nullopt;
  }
  const std::optional<Tensor> given = lowering.ValueOf(indices);
  if (!given) return std::nullopt;
  const auto picked = given->elements<int64_t>();
  if (picked.empty() || picked.front() < 0 || picked.back() >= rows ||
      std::ranges::adjacent_find(picked, std::greater_equal()) !=
          picked.end()) {
    return std::nullopt;
  }
  absl::StatusOr<Tensor> mask = Tensor::Zeros(DType::kBool, {rows});
  if (!mask.ok()) return mask.status();
  for (const int64_t row : picked) mask->mutable_data<bool>()[row] = true;
  Expr kept = lowering.Emit(
      "compress",
      {x, Scatter(lowering, lowering.Literal(*mask), 0, RowSetOf(shape[axis]))},
      {{"axis", axis}});
  if (!kept.ok() || std::ssize(picked) > kMostRowsMadeLocal) return kept;
  return Operand{graph.AddGather(kept->value, std::ssize(picked))};
}

}  // namespace insitu
