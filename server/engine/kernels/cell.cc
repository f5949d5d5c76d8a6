// Finds each row's cell.
#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "common/base/errors.h"
#include "server/engine/kernel.h"
#include "server/engine/kernels/cell_state.h"

namespace insitu {
namespace {

constexpr double kNoCell = std::numeric_limits<double>::quiet_NaN();

// The number of edges for which `is_before` holds, by a search without branches
// on the data, which could not be predicted.
template <typename Predicate>
int64_t CountEdges(absl::Span<const double> edges, Predicate is_before) {
  size_t first = 0;
  for (size_t left = edges.size(); left > 1; left -= left / 2) {
    first +=
        static_cast<size_t>(is_before(edges[first + left / 2])) * (left / 2);
  }
  return static_cast<int64_t>(first) + (is_before(edges[first]) ? 1 : 0);
}

absl::StatusOr<Tensors> BinCells(const KernelCall& call) {
  ASSIGN_OR_RETURN(const Tensor x, call.inputs[0].Contiguous());
  ASSIGN_OR_RETURN(const Tensor given, call.inputs[1].Contiguous());
  const absl::Span<const double> edges = given.elements<double>();
  for (size_t i = 1; i < edges.size(); ++i) {
    if (edges[i - 1] <= edges[i]) continue;
    return PlanError("the edges must rise, and none may be NaN");
  }
  const bool right = call.attributes.Get<bool>("right");
  const int64_t last = std::ssize(edges) - 2;
  const double open_end = right ? edges.front() : edges.back();
  const double at_open_end = call.attributes.Get<bool>("closed_ends")
                                 ? static_cast<double>(right ? 0 : last)
                                 : kNoCell;
  ASSIGN_OR_RETURN(Tensor result, call.AllocateOutput());
  std::ranges::transform(
      x.elements<double>(), result.mutable_data<double>(), [&](double value) {
        if (value == open_end) return at_open_end;
        const int64_t cell =
            (right ? CountEdges(edges, [=](double e) { return e < value; })
                   : CountEdges(edges, [=](double e) { return e <= value; })) -
            1;
        return cell < 0 || cell > last ? kNoCell : static_cast<double>(cell);
      });
  return OneOutput(std::move(result));
}

bool IsMissingKey(double key) { return std::isnan(key); }
bool IsMissingKey(std::string_view key) { return key == kMissingString; }

// Returns whether every element was a key, or missing. Of equal keys the first
// counts, and a missing element equals a missing key.
template <typename T, typename View>
bool FindKeys(const Tensor& x, const Tensor& keys, double* positions) {
  absl::flat_hash_map<View, double> known;
  double of_missing = kNoCell;
  for (int64_t i = keys.size() - 1; i >= 0; --i) {
    const View key = keys.data<T>()[i];
    (IsMissingKey(key) ? of_missing : known[key]) = static_cast<double>(i);
  }
  bool found_all = true;
  std::ranges::transform(x.elements<T>(), positions, [&](View element) {
    if (IsMissingKey(element)) return of_missing;
    const auto found = known.find(element);
    if (found != known.end()) return found->second;
    found_all = false;
    return kNoCell;
  });
  return found_all;
}

absl::StatusOr<Tensors> FindCells(const KernelCall& call) {
  ASSIGN_OR_RETURN(const Tensor x, call.inputs[0].Contiguous());
  ASSIGN_OR_RETURN(const Tensor keys, call.inputs[1].Contiguous());
  ASSIGN_OR_RETURN(Tensor result, call.AllocateOutput());
  auto* positions = result.mutable_data<double>();
  const bool found_all =
      x.dtype() == DType::kString
          ? FindKeys<std::string, std::string_view>(x, keys, positions)
          : FindKeys<double, double>(x, keys, positions);
  const auto* column = call.attributes.Find<std::string>("levels_of");
  if (found_all || column == nullptr) return OneOutput(std::move(result));
  return DataError("column `", *column,
                   "` holds a value that is not among the levels given for it. "
                   "List every level, or first replace or filter out the rest");
}

}  // namespace

void AddCellKernels(KernelTable& kernels) {
  AddCellSumKernels(kernels);
  kernels["cells.bin"].run = BinCells;
  kernels["cells.find"].run = FindCells;
}

}  // namespace insitu
