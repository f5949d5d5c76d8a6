// Finds each row's cell, and adds up by cell.
#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "common/base/errors.h"
#include "server/engine/kernel.h"
#include "server/engine/kernels/cell_state.h"

namespace insitu {
namespace {

constexpr double kNoCell = std::numeric_limits<double>::quiet_NaN();

// The state is one float64 matrix with a row for each cell, which adds element
// by element: the heading, the sums, and the rows that add to each sum.
class CellSums : public Combiner {
 public:
  static absl::StatusOr<std::unique_ptr<Combiner>> Make(
      const OpCall& call, absl::Span<const TensorType> /*outputs*/) {
    const bool has_sums = call.inputs.size() > 1;
    const int64_t width = has_sums ? call.inputs[1].shape[1] : 0;
    ASSIGN_OR_RETURN(
        Tensor state,
        Tensor::Zeros(DType::kFloat64, {call.attributes.Get<int64_t>("cells"),
                                        kHeading + 2 * width}));
    return std::make_unique<CellSums>(std::move(state), has_sums);
  }

  CellSums(Tensor state, bool has_sums)
      : state_(std::move(state)),
        cells_(state_.dim(0)),
        width_((state_.dim(1) - kHeading) / 2),
        has_sums_(has_sums) {}

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    ASSIGN_OR_RETURN(const Tensor cells, inputs[0].Contiguous());
    ASSIGN_OR_RETURN(const Tensor values,
                     has_sums_ ? inputs[1].Contiguous() : Tensor());
    const auto* row = values.data<double>();
    for (const double position : cells.elements<double>()) {
      if (IsCell(position, cells_)) {
        double* cell = CellAt(static_cast<int64_t>(position));
        cell[kRows] += 1;
        AddRow(row, width_, cell + kHeading, cell + kHeading + width_);
      } else if (!std::isnan(position)) {
        return NoSuchCellError();
      }
      row += width_;
    }
    return absl::OkStatus();
  }

  absl::Status Merge(absl::Span<const Tensor> state) override {
    if (state.size() != 1 || !IsFloatState(state[0], state_.shape())) {
      return MalformedStateError();
    }
    const auto* other = state[0].data<double>();
    for (int64_t index = 0; index < cells_; ++index) {
      double* cell = CellAt(index);
      for (int64_t i = 0; i < kHeading + 2 * width_; ++i, ++other) {
        cell[i] += *other;
        const bool is_sum = i >= kHeading && i < kHeading + width_;
        if (!is_sum && !(IsCount(*other) && IsCount(cell[i]))) {
          return MalformedStateError();
        }
      }
    }
    return absl::OkStatus();
  }

  Withheld WithholdSmallCells(int64_t min_cell) override {
    Withheld withheld;
    for (int64_t index = 0; index < cells_; ++index) {
      double* cell = CellAt(index);
      const auto rows = static_cast<int64_t>(cell[kRows]);
      if (IsTooFew(cell[kRows], min_cell)) {
        withheld.rows += rows;
        std::fill_n(cell, kHeading + 2 * width_, 0);
        cell[kRows] = cell[kPartial] = 1;
        cell[kSlack] = static_cast<double>(min_cell - 2);
      } else {
        withheld.rows_left += rows;
      }
      for (double* sum = cell + kHeading; sum < cell + kHeading + width_;
           ++sum) {
        if (IsTooFew(sum[width_], min_cell)) {
          *sum = 0;
          cell[kPartial] = 1;
        }
        sum[width_] = 0;  // Of no use beyond the site.
      }
      withheld.any |= cell[kPartial] > 0;
    }
    return withheld;
  }

  absl::StatusOr<Tensors> TakeState() override {
    return OneOutput(std::move(state_));
  }

  absl::StatusOr<Tensors> Finalize() override {
    Tensors result;
    if (has_sums_) {
      ASSIGN_OR_RETURN(result.emplace_back(),
                       state_.Sliced(1, kHeading, width_).Contiguous());
    }
    ASSIGN_OR_RETURN(Tensor low, Tensor::Allocate(DType::kInt64, {cells_}));
    ASSIGN_OR_RETURN(Tensor high, Tensor::Allocate(DType::kInt64, {cells_}));
    ASSIGN_OR_RETURN(Tensor partial, Tensor::Allocate(DType::kBool, {cells_}));
    for (int64_t index = 0; index < cells_; ++index) {
      const double* cell = CellAt(index);
      low.mutable_data<int64_t>()[index] = static_cast<int64_t>(cell[kRows]);
      high.mutable_data<int64_t>()[index] =
          static_cast<int64_t>(cell[kRows] + cell[kSlack]);
      partial.mutable_data<bool>()[index] = cell[kPartial] > 0;
    }
    result.insert(result.end(), {low, high, partial});
    return result;
  }

 private:
  // A cell has from kRows to kRows + kSlack rows. kPartial counts the sites
  // that withheld any of it.
  enum Slot : uint8_t { kRows, kSlack, kPartial, kHeading };

  static void AddRow(const double* __restrict row, int64_t width,
                     double* __restrict sums, double* __restrict support) {
    for (int64_t i = 0; i < width; ++i) {
      sums[i] += row[i];
      support[i] += row[i] != 0 ? 1.0 : 0.0;
    }
  }

  double* CellAt(int64_t index) {
    return state_.mutable_data<double>() + index * (kHeading + 2 * width_);
  }

  Tensor state_;
  const int64_t cells_;
  const int64_t width_;
  const bool has_sums_;
};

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
  kernels["cells.count"].combiner = CellSums::Make;
  kernels["cells.sum"].combiner = CellSums::Make;
  kernels["cells.bin"].run = BinCells;
  kernels["cells.find"].run = FindCells;
}

}  // namespace insitu
