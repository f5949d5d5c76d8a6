// Adds up by cell, with the bookkeeping that lets a site withhold small cells
// and the pooled result say so.
#include <algorithm>
#include <cmath>
#include <memory>

#include "common/base/errors.h"
#include "server/engine/kernel.h"
#include "server/engine/kernels/cell_state.h"
#include "server/engine/kernels/simd_columns.h"

namespace insitu {
namespace {

// The state is one float64 matrix with a row for each cell, which adds element
// by element: the heading, the sums, and the rows that add to each sum.
class CellSums : public Combiner {
 public:
  static absl::StatusOr<std::unique_ptr<Combiner>> Make(
      const OpCall& call, absl::Span<const TensorType> /*outputs*/) {
    ASSIGN_OR_RETURN(Tensor state, ZeroMatrix(call));
    return std::make_unique<CellSums>(std::move(state), call.inputs.size() > 1);
  }

  CellSums(Tensor state, bool has_sums)
      : state_(std::move(state)),
        cells_(state_.dim(0)),
        width_((state_.dim(1) - kHeading) / 2),
        has_sums_(has_sums) {}

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    RETURN_IF_ERROR(CountRows(inputs[0]));
    if (width_ == 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Tensor cells, inputs[0].Contiguous());
    ASSIGN_OR_RETURN(const Tensor values, inputs[1].Contiguous());
    simd::AddByCell(values.data<double>(), cells.size(), width_,
                    cells.data<double>(), stride(), CellAt(0) + kHeading);
    return absl::OkStatus();
  }

  absl::Status Merge(absl::Span<const Tensor> state) override {
    if (state.size() != 1 || !IsFloatState(state[0], state_.shape())) {
      return MalformedStateError();
    }
    const auto* other = state[0].data<double>();
    for (int64_t index = 0; index < cells_; ++index) {
      double* cell = CellAt(index);
      for (int64_t i = 0; i < stride(); ++i, ++other) {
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
      const double rows = CellAt(index)[kRows];
      (IsTooFew(rows, min_cell) ? withheld.rows : withheld.rows_left) +=
          static_cast<int64_t>(rows);
    }
    // On a grid so fine, the place of a small cell is as good as a row's value,
    // so the empty cells are withheld along with the small ones.
    const bool hides_places = withheld.rows > 0 && cells_ > withheld.rows_left;
    const double fewest = hides_places ? 0 : 1;
    const auto most = static_cast<double>(min_cell - 1);
    for (int64_t index = 0; index < cells_; ++index) {
      double* cell = CellAt(index);
      if (cell[kRows] >= fewest && cell[kRows] <= most) {
        std::fill_n(cell, stride(), 0);
        cell[kRows] = fewest;
        cell[kSlack] = most - fewest;
        cell[kPartial] = 1;
      }
      for (double* sum = cell + kHeading; sum < cell + kHeading + width_;
           ++sum) {
        if (IsThin(*sum, sum[width_], min_cell)) {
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
      ASSIGN_OR_RETURN(result.emplace_back(), Statistics(state_));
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

 protected:
  // A cell has from kRows to kRows + kSlack rows. kPartial counts the sites
  // that withheld any of it.
  enum Slot : uint8_t { kRows, kSlack, kPartial, kHeading };

  static absl::StatusOr<Tensor> ZeroMatrix(const OpCall& call) {
    const int64_t width = call.inputs.size() > 1 ? call.inputs[1].shape[1] : 0;
    return Tensor::Zeros(
        DType::kFloat64,
        {call.attributes.Get<int64_t>("cells"), kHeading + 2 * width});
  }

  virtual bool IsThin(double /*sum*/, double support, int64_t min_cell) const {
    return IsTooFew(support, min_cell);
  }

  // Fails unless each position is a cell or NaN.
  absl::Status CountRows(const Tensor& positions) {
    const auto* next = positions.data<double>();
    const int64_t step = positions.strides()[0];
    for (int64_t left = positions.dim(0); left > 0; --left, next += step) {
      if (IsCell(*next, cells_)) {
        CellAt(static_cast<int64_t>(*next))[kRows] += 1;
      } else if (!std::isnan(*next)) {
        return NoSuchCellError();
      }
    }
    return absl::OkStatus();
  }

  // What a matrix of the state's shape has in the places of the sums.
  absl::StatusOr<Tensor> Statistics(const Tensor& matrix) const {
    return matrix.Sliced(1, kHeading, width_).Contiguous();
  }

  double* CellAt(int64_t index) {
    return state_.mutable_data<double>() + index * stride();
  }
  int64_t cells() const { return cells_; }
  int64_t width() const { return width_; }
  int64_t stride() const { return kHeading + 2 * width_; }

 private:
  Tensor state_;
  const int64_t cells_;
  const int64_t width_;
  const bool has_sums_;
};

// Its sums count the values that are not NaN. Two more matrices of that shape
// hold their means and squared deviations, as AdditiveForm::kMoments wants.
class CellMoments : public CellSums {
 public:
  static absl::StatusOr<std::unique_ptr<Combiner>> Make(
      const OpCall& call, absl::Span<const TensorType> /*outputs*/) {
    ASSIGN_OR_RETURN(Tensor counts, ZeroMatrix(call));
    ASSIGN_OR_RETURN(Tensor means, ZeroMatrix(call));
    ASSIGN_OR_RETURN(Tensor deviations, ZeroMatrix(call));
    return std::make_unique<CellMoments>(std::move(counts), std::move(means),
                                         std::move(deviations));
  }

  CellMoments(Tensor counts, Tensor means, Tensor deviations)
      : CellSums(std::move(counts), /*has_sums=*/true),
        means_(std::move(means)),
        deviations_(std::move(deviations)) {}

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    RETURN_IF_ERROR(CountRows(inputs[0]));
    ASSIGN_OR_RETURN(const Tensor positions, inputs[0].Contiguous());
    ASSIGN_OR_RETURN(const Tensor values, inputs[1].Contiguous());
    for (int64_t index = 0; index < positions.size(); ++index) {
      const double position = positions.data<double>()[index];
      if (std::isnan(position)) continue;
      const auto cell = static_cast<int64_t>(position);
      const double* row = values.data<double>() + index * width();
      for (int64_t i = 0; i < width(); ++i) {
        if (std::isnan(row[i])) continue;
        const int64_t place = cell * stride() + kHeading + i;
        Include(place, {.count = 1, .mean = row[i]});
        CellAt(0)[place] += 1;
        CellAt(0)[place + width()] += row[i] != 0 ? 1.0 : 0.0;
      }
    }
    return absl::OkStatus();
  }

  absl::Status Merge(absl::Span<const Tensor> state) override {
    if (state.size() != 3 || !std::ranges::all_of(state, [&](const Tensor& x) {
          return IsFloatState(x, means_.shape());
        })) {
      return MalformedStateError();
    }
    for (int64_t cell = 0; cell < cells(); ++cell) {
      for (int64_t i = 0; i < width(); ++i) {
        const int64_t place = cell * stride() + kHeading + i;
        const RunningMoments other = {state[0].data<double>()[place],
                                      state[1].data<double>()[place],
                                      state[2].data<double>()[place]};
        if (!IsCount(other.count)) return MalformedStateError();
        Include(place, other);
      }
    }
    return CellSums::Merge(state.first(1));
  }

  Withheld WithholdSmallCells(int64_t min_cell) override {
    const Withheld withheld = CellSums::WithholdSmallCells(min_cell);
    for (int64_t place = 0; place < means_.size(); ++place) {
      if (CellAt(0)[place] > 0) continue;
      means_.mutable_data<double>()[place] = 0;
      deviations_.mutable_data<double>()[place] = 0;
    }
    return withheld;
  }

  absl::StatusOr<Tensors> TakeState() override {
    ASSIGN_OR_RETURN(Tensors state, CellSums::TakeState());
    state.insert(state.end(), {std::move(means_), std::move(deviations_)});
    return state;
  }

  absl::StatusOr<Tensors> Finalize() override {
    for (int64_t place = 0; place < means_.size(); ++place) {
      if (CellAt(0)[place] == 0) means_.mutable_data<double>()[place] = NAN;
    }
    ASSIGN_OR_RETURN(Tensors result, CellSums::Finalize());
    ASSIGN_OR_RETURN(const Tensor means, Statistics(means_));
    ASSIGN_OR_RETURN(const Tensor deviations, Statistics(deviations_));
    result.insert(result.begin() + 1, {means, deviations});
    return result;
  }

 private:
  bool IsThin(double count, double support, int64_t min_cell) const override {
    return IsTooFew(count, min_cell) || IsTooFew(support, min_cell);
  }

  // Leaves the count to the caller.
  void Include(int64_t place, const RunningMoments& other) {
    double& mean = means_.mutable_data<double>()[place];
    double& deviations = deviations_.mutable_data<double>()[place];
    RunningMoments own = {CellAt(0)[place], mean, deviations};
    own.Merge(other);
    mean = own.mean;
    deviations = own.deviations;
  }

  Tensor means_;
  Tensor deviations_;
};

}  // namespace

void AddCellSumKernels(KernelTable& kernels) {
  kernels["cells.count"].combiner = CellSums::Make;
  kernels["cells.sum"].combiner = CellSums::Make;
  kernels["cells.moments"].combiner = CellMoments::Make;
}

}  // namespace insitu
