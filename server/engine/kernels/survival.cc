// Counts follow-up times on a grid, and sums a site's part of a Cox model.
#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <string>
#include <utility>

#include "common/base/errors.h"
#include "common/ops/op_def.h"
#include "server/engine/kernel.h"
#include "server/engine/kernels/cell_state.h"
#include "server/engine/kernels/cox_stratum.h"
#include "server/engine/site_combiner.h"

namespace insitu {
namespace {

// The coordinator, which knows the column's name, puts it in front.
absl::Status SurvivalInputError(int64_t operand, int64_t column,
                                std::string_view problem) {
  return WithDetail(DataError(problem), {.operand = operand, .column = column});
}

// The event is the operand after the time.
absl::Status CheckFollowUp(double time, double event, int64_t time_operand) {
  if (!std::isfinite(time) || time < 0) {
    return SurvivalInputError(
        time_operand, 0,
        "holds a time that is negative or not finite. Filter such rows out.");
  }
  if (event == 0 || event == 1) return absl::OkStatus();
  return SurvivalInputError(
      time_operand + 1, 0,
      "holds a value other than 1 for an event and 0 for censoring. Derive a "
      "column that does, such as status == 2.");
}

absl::StatusOr<Tensors> SurvivalCells(const KernelCall& call) {
  ASSIGN_OR_RETURN(const Tensor times, call.inputs[0].Contiguous());
  ASSIGN_OR_RETURN(const Tensor events, call.inputs[1].Contiguous());
  ASSIGN_OR_RETURN(const Tensor given, call.inputs[2].Contiguous());
  const absl::Span<const double> grid = given.elements<double>();
  for (size_t i = 0; i < grid.size(); ++i) {
    if (i == 0 ? !std::isnan(grid[0]) : grid[i - 1] < grid[i]) continue;
    return PlanError("the grid's times must rise, and none may be NaN");
  }
  ASSIGN_OR_RETURN(Tensor result, call.AllocateOutput());
  auto* cells = result.mutable_data<double>();
  for (int64_t row = 0; row < times.size(); ++row) {
    const double time = times.data<double>()[row];
    const double event = events.data<double>()[row];
    if (std::isnan(time) || std::isnan(event)) {
      cells[row] = std::numeric_limits<double>::quiet_NaN();
      continue;
    }
    RETURN_IF_ERROR(CheckFollowUp(time, event, 0));
    const double* end = std::ranges::lower_bound(grid, time);
    cells[row] = 2 * static_cast<double>(end - grid.begin()) +
                 (end == grid.end() ? 0 : event);
  }
  return OneOutput(std::move(result));
}

// Unlike `cells.count`, it withholds nothing. So it takes no row that is in no
// cell, and min_rows applies to those that it counts.
class SurvivalCounts : public Combiner {
 public:
  static absl::StatusOr<std::unique_ptr<Combiner>> Make(
      const OpCall& /*call*/, absl::Span<const TensorType> outputs) {
    ASSIGN_OR_RETURN(Tensor counts,
                     Tensor::Zeros(DType::kFloat64, outputs[0].shape));
    return std::make_unique<SurvivalCounts>(std::move(counts));
  }

  explicit SurvivalCounts(Tensor counts) : counts_(std::move(counts)) {}

  absl::Status Accumulate(absl::Span<const Tensor> inputs) override {
    ASSIGN_OR_RETURN(const Tensor cells, inputs[0].Contiguous());
    for (const double cell : cells.elements<double>()) {
      if (!IsCell(cell, counts_.size())) return NoSuchCellError();
      counts_.mutable_data<double>()[static_cast<int64_t>(cell)] += 1;
    }
    return absl::OkStatus();
  }

  absl::Status Merge(absl::Span<const Tensor> state) override {
    if (state.size() != 1 || !IsFloatState(state[0], counts_.shape())) {
      return MalformedStateError();
    }
    auto* total = counts_.mutable_data<double>();
    for (const double count : state[0].elements<double>()) {
      *total += count;
      if (!IsCount(count) || !IsCount(*total++)) return MalformedStateError();
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> TakeState() override {
    return OneOutput(std::move(counts_));
  }
  absl::StatusOr<Tensors> Finalize() override { return TakeState(); }

 private:
  Tensor counts_;
};

// The state is one vector, which adds element by element: the slots, the score
// and the information.
class CoxCombiner : public SiteCombiner {
 public:
  explicit CoxCombiner(int64_t columns) : columns_(columns) {}

  absl::Status Merge(absl::Span<const Tensor> state) override {
    RETURN_IF_ERROR(EnsureState());
    if (state.size() != 1 || !IsFloatState(state[0], state_.shape())) {
      return MalformedStateError();
    }
    const auto* other = state[0].data<double>();
    auto* total = state_.mutable_data<double>();
    for (int64_t i = 0; i < state_.size(); ++i) total[i] += other[i];
    const bool has_counts = IsCount(other[kRows]) && IsCount(other[kEvents]) &&
                            IsCount(total[kRows]) &&
                            other[kEvents] <= other[kRows];
    return has_counts ? absl::OkStatus() : MalformedStateError();
  }

  absl::Status CheckRelease(int64_t min_rows, int64_t min_cell) const override {
    if (support_.events == 0) return absl::OkStatus();
    if (support_.events < min_cell) {
      return Refuse(kMinCellRule, "the rows have fewer than ", min_cell,
                    " events (min_cell). Widen the filter");
    }
    if (support_.at_risk < min_rows) {
      return Refuse(kMinRowsRule, "fewer than ", min_rows,
                    " rows are at risk of an event (min_rows). Widen the "
                    "filter");
    }
    if (2 * columns_ > support_.at_risk) {
      return Refuse(kWidthRule, "the model has ", columns_,
                    " column(s), more than half of the rows that are at risk "
                    "of an event (width). Use fewer columns");
    }
    for (int64_t column = 0; column < columns_; ++column) {
      const int64_t rows = support_.differing[column];
      if (rows == 0 || rows >= min_cell) continue;
      return WithDetail(
          Refuse(kMinCellRule, "sets apart fewer than ", min_cell,
                 " rows at risk (min_cell). Merge levels, drop the term"),
          {.operand = 0, .column = column});
    }
    // At this share, the other rows blur those few by half of their size.
    constexpr double kMostShare = 0.8;
    if (min_cell <= 1 || support_.ShareOfLargest(min_cell - 1) <= kMostShare) {
      return absl::OkStatus();
    }
    return Refuse(kMinCellRule, "the score rests in effect on fewer than ",
                  min_cell,
                  " rows (min_cell): events are few, or the coefficients put "
                  "the risk on a few rows. Drop a term, transform one that has "
                  "outliers");
  }

 protected:
  absl::Status ReduceSite(absl::Span<const Tensor> inputs,
                          const StopToken* stop) override {
    const CoxRows rows = {
        inputs[0].elements<double>(), inputs[1].elements<double>(),
        inputs[2].elements<double>(), inputs[3].elements<double>(), columns_};
    RETURN_IF_ERROR(CheckValues(rows));
    RETURN_IF_ERROR(EnsureState());
    auto* state = state_.mutable_data<double>();
    ASSIGN_OR_RETURN(support_,
                     SumCoxStratum(rows,
                                   {state + kLogLikelihood, state + kSlots,
                                    state + kSlots + columns_},
                                   stop));
    state[kRows] = static_cast<double>(rows.time.size());
    state[kEvents] = static_cast<double>(support_.events);
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> TakeClosedState() override {
    RETURN_IF_ERROR(EnsureState());
    return OneOutput(std::move(state_));
  }

  absl::StatusOr<Tensors> FinalizeClosed() override {
    RETURN_IF_ERROR(EnsureState());
    const auto* state = state_.data<double>();
    ASSIGN_OR_RETURN(const Tensor information,
                     state_.Sliced(0, kSlots + columns_, columns_ * columns_)
                         .Reshaped({columns_, columns_}));
    return Tensors{Tensor::Scalar(state[kLogLikelihood]),
                   state_.Sliced(0, kSlots, columns_), information,
                   Tensor::Scalar(state[kRows]),
                   Tensor::Scalar(state[kEvents])};
  }

 private:
  enum Slot : uint8_t { kLogLikelihood, kRows, kEvents, kSlots };

  template <typename... Parts>
  static absl::Status Refuse(std::string_view rule, const Parts&... parts) {
    return WithDetail(absl::PermissionDeniedError(
                          absl::StrCat(parts..., ", or exclude the site.")),
                      {.rule = std::string(rule)});
  }

  static absl::Status CheckValues(const CoxRows& rows) {
    constexpr std::string_view kNotFinite =
        "holds a value that is not finite. Filter such rows out.";
    // By column, so that the error does not tell which bad row comes first.
    int64_t first = rows.columns;
    for (size_t start = 0; start < rows.x.size(); start += rows.columns) {
      for (int64_t j = 0; j < first; ++j) {
        if (!std::isfinite(rows.x[start + j])) first = j;
      }
    }
    if (first < rows.columns) return SurvivalInputError(0, first, kNotFinite);
    for (size_t i = 0; i < rows.time.size(); ++i) {
      RETURN_IF_ERROR(CheckFollowUp(rows.time[i], rows.event[i], 2));
      if (!std::isfinite(rows.eta[i])) {
        return SurvivalInputError(1, 0, kNotFinite);
      }
    }
    return absl::OkStatus();
  }

  // Not sooner, since each partition has a combiner that only gathers rows.
  absl::Status EnsureState() {
    if (state_.size() > 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(
        state_,
        Tensor::Zeros(DType::kFloat64, {kSlots + columns_ * (columns_ + 1)}));
    return absl::OkStatus();
  }

  const int64_t columns_;
  Tensor state_;
  CoxSupport support_;
};

// Local arrays are one stratum.
absl::StatusOr<Tensors> LocalCoxSums(const KernelCall& call) {
  CoxCombiner combiner(call.inputs[0].dim(1));
  RETURN_IF_ERROR(combiner.Accumulate(call.inputs));
  RETURN_IF_ERROR(combiner.Close(call.stop));
  return combiner.Finalize();
}

}  // namespace

void AddSurvivalKernels(KernelTable& kernels) {
  kernels["survival.cells"].run = SurvivalCells;
  kernels["survival.count"].combiner = SurvivalCounts::Make;
  kernels["survival.cox"] = {
      .run = LocalCoxSums,
      .combiner = [](const OpCall& call, absl::Span<const TensorType>)
          -> absl::StatusOr<std::unique_ptr<Combiner>> {
        return std::make_unique<CoxCombiner>(call.inputs[0].shape[1]);
      }};
}

}  // namespace insitu
