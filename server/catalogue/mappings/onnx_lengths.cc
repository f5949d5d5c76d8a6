#include "server/catalogue/mappings/onnx_lengths.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "server/catalogue/mappings/recipes.h"

namespace insitu::native {

std::optional<Ints> LengthsOf(const Call& c, size_t input) {
  const TensorType type = c.type(input);
  if (type.rank() > 1 ||
      (type.dtype != DType::kInt64 && type.dtype != DType::kInt32))
    return std::nullopt;
  std::optional<Ints> known =
      recipes::KnownIntegers(c.lowering, c.in[input], kMaxRank);
  // KnownIntegers gives this for the lowest integer too.
  if (known && std::ranges::count(*known, kRowCount + 1) > 0)
    return std::nullopt;
  return known;
}

Expr WithLengths(const Call& c, Expr result, std::optional<Ints> lengths) {
  if (!result.ok() || !lengths) return result;
  const TensorType type = c.lowering.type(*result);
  auto fits = [&](int64_t length) {
    return type.dtype == DType::kInt64 ||
           (type.dtype == DType::kInt32 &&
            (length == kRowCount || std::in_range<int32_t>(length)));
  };
  if (type.rank() > 1 || lengths->size() > kMaxRank ||
      !std::ranges::all_of(*lengths, fits))
    return result;
  if (std::ranges::count(*lengths, kRowCount) > 0) {
    result->lengths = std::move(lengths);
    return result;
  }
  if (type.dtype == DType::kInt64)
    return c.lowering.Literal(Tensor::Of<int64_t>(type.shape, *lengths));
  const std::vector<int32_t> narrow(lengths->begin(), lengths->end());
  return c.lowering.Literal(Tensor::Of<int32_t>(type.shape, narrow));
}

bool CountsRowsOf(const Call& c, const Operand& lengths, const TensorType& x) {
  const Graph& graph = c.lowering.graph();
  const int row_axis = RowAxisOf(x.shape);
  std::vector<ValueId> pending = {lengths.value};
  absl::flat_hash_set<NodeId> seen = {kNone};
  while (row_axis >= 0 && !pending.empty()) {
    const NodeId id = graph.values()[pending.back()].node;
    pending.pop_back();
    if (!seen.insert(id).second) continue;
    const Node& node = graph.nodes()[id];
    if (node.row_set == kNone) {
      pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
    } else if (RowDim(node.row_set) != x.shape[row_axis]) {
      return false;
    }
  }
  return row_axis >= 0;
}

Expr WithComputedLengths(const Call& c, Expr result, LengthArithmetic compute) {
  auto is_literal = [&](const Operand& x) {
    return c.lowering.graph().values()[x.value].literal.has_value();
  };
  // Arithmetic on parameters alone is data, whose values a plan must not hold.
  if (!result.ok() || std::ranges::none_of(c.in, is_literal)) return result;
  const TensorType type = c.lowering.type(*result);
  if (type.rank() > 1 || RowAxisOf(type.shape) >= 0) return result;
  const std::optional<Ints> xs = LengthsOf(c, 0);
  const std::optional<Ints> ys = xs ? LengthsOf(c, 1) : std::nullopt;
  if (!ys) return result;
  Ints lengths(ElementCount(type.shape));
  for (size_t i = 0; i < lengths.size(); ++i) {
    const int64_t x = (*xs)[i % xs->size()];
    const int64_t y = (*ys)[i % ys->size()];
    if (x == kRowCount || y == kRowCount || !compute(x, y, &lengths[i]) ||
        lengths[i] == kRowCount)
      return result;
  }
  return WithLengths(c, std::move(result), std::move(lengths));
}

}  // namespace insitu::native
