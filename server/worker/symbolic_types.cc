#include "server/worker/symbolic_types.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "common/base/errors.h"
#include "common/program/type_proto.h"

namespace insitu {
namespace {

constexpr int64_t kFallingFrom = 6;

struct Trial {
  std::map<std::string, int64_t> symbols;
  TensorTypes outputs;
};

// Symbols get multiples of `unit`, rising or, for a negative one, falling.
// Lengths with no name count as one symbol, which lets them line up with each
// other.
absl::StatusOr<TensorTypes> WithLengths(
    absl::Span<const onnx::TypeProto> inputs, int64_t unit, Trial& trial) {
  TensorTypes types;
  for (onnx::TypeProto type : inputs) {
    if (!type.tensor_type().has_shape())
      return PlanError("needs the rank of each input");
    for (auto& dim :
         *type.mutable_tensor_type()->mutable_shape()->mutable_dim()) {
      if (dim.has_dim_value() && dim.dim_value() >= 0) continue;
      const int64_t count = std::ssize(trial.symbols);
      const int64_t next =
          unit > 0 ? unit * (1 + count)
                   : -unit * std::max<int64_t>(kFallingFrom - count, 1);
      dim.set_dim_value(
          trial.symbols.try_emplace(dim.dim_param(), next).first->second);
    }
    ASSIGN_OR_RETURN(types.emplace_back(), StaticTensorType(type));
  }
  return types;
}

void DescribeLength(const std::vector<Trial>& trials, size_t output, int axis,
                    onnx::TensorShapeProto::Dimension& dim) {
  auto length = [&](const Trial& trial) {
    return trial.outputs[output].shape[axis];
  };
  if (std::ranges::count(trials, length(trials[0]), length) ==
      std::ssize(trials))
    return;
  dim.Clear();
  for (const auto& entry : trials[0].symbols) {
    const std::string& symbol = entry.first;
    auto is_symbol = [&](const Trial& trial) {
      return trial.symbols.at(symbol) == length(trial);
    };
    if (!symbol.empty() && std::ranges::all_of(trials, is_symbol))
      dim.set_dim_param(symbol);
  }
}

}  // namespace

absl::StatusOr<std::vector<onnx::TypeProto>> InferSymbolically(
    absl::Span<const onnx::TypeProto> inputs,
    absl::FunctionRef<absl::StatusOr<TensorTypes>(const TensorTypes&)> infer) {
  std::vector<Trial> trials;
  absl::Status failure;
  // A trial may fail for being too short or too long. Each large one is a
  // multiple of many numbers, for the sake of reshapes.
  bool has_symbols = false;
  for (int64_t unit : {2, -2, 60, -60, 5040, 720720, 735134400}) {
    Trial trial;
    absl::StatusOr<TensorTypes> types = WithLengths(inputs, unit, trial);
    if (types.ok()) types = infer(*types);
    failure.Update(types.status());
    if (types.ok()) {
      trial.outputs = *std::move(types);
      trials.push_back(trial);
    }
    has_symbols = !trial.symbols.empty();
    if (!has_symbols) break;
  }
  if (has_symbols && trials.size() < 2) {
    return WithPrefix(
        failure,
        "it does not hold for all symbolic lengths, so give those that must be "
        "fixed or equal; with 2, 4, ... for them");
  }
  if (trials.empty()) return failure;
  std::vector<onnx::TypeProto> outputs;
  for (size_t i = 0; i < trials[0].outputs.size(); ++i) {
    const TensorType& first = trials[0].outputs[i];
    if (!std::ranges::all_of(trials, [&](const Trial& trial) {
          return trial.outputs.size() == trials[0].outputs.size() &&
                 trial.outputs[i].rank() == first.rank();
        })) {
      return PlanError(
          "the results' number or rank depends on a symbolic length");
    }
    auto& dims = *outputs.emplace_back(ToTypeProto(first))
                      .mutable_tensor_type()
                      ->mutable_shape();
    for (int axis = 0; axis < first.rank(); ++axis)
      DescribeLength(trials, i, axis, *dims.mutable_dim(axis));
  }
  return outputs;
}

}  // namespace insitu
