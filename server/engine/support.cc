#include "server/engine/support.h"

#include <algorithm>
#include <numeric>

#include "common/base/errors.h"
#include "server/engine/kernels/scalar_math.h"

namespace insitu {
namespace {

// A product of a matrix and a vector gives a matrix only if the vector scales
// the matrix's rows first.
bool ScalesRows(const Graph& graph, const Node& product) {
  return product.inputs.size() == 2 &&
         graph.type(product.inputs[0]).rank() == 2 &&
         graph.type(product.inputs[1]).rank() == 1 &&
         graph.type(product.outputs[0]).rank() == 2;
}

}  // namespace

SupportCounters::SupportCounters(const Graph& graph, const Node& reduction,
                                 int64_t threshold)
    : reduction_(&reduction), threshold_(threshold) {
  const Disclosure disclosure = reduction.disclosure.value_or(Disclosure{});
  if (!disclosure.support || threshold <= 1) return;
  bool all_vectors = true;
  for (int operand = 0; operand < std::ssize(reduction.inputs); ++operand) {
    const int64_t columns =
        ElementCount(graph.type(reduction.inputs[operand]).shape);
    all_vectors &= columns == 1;
    AddCounter(disclosure.skips_nan ? Test::kNonZeroNumber : Test::kNonZero,
               operand, columns);
    if (disclosure.skips_nan) AddCounter(Test::kNotNan, operand, columns);
  }
  // By width and not by rank, so that a one-column matrix is a vector too.
  if (disclosure.product && (all_vectors || ScalesRows(graph, reduction))) {
    AddCounter(Test::kNonZeroProduct, 0,
               ElementCount(graph.type(reduction.inputs[0]).shape));
  }
}

void SupportCounters::AddCounter(Test test, int operand, int64_t columns) {
  std::vector<int64_t> open(columns);
  std::iota(open.begin(), open.end(), 0);
  counters_.push_back(
      {test, operand, std::vector<int64_t>(columns, 0), std::move(open)});
}

absl::StatusOr<Tensor> SupportCounters::RowsFirst(
    absl::Span<const Tensor> inputs, int operand) const {
  const Tensor& x = inputs[operand];
  const int row_axis = reduction_->rule.aligned[operand];
  Shape order = {row_axis};
  int64_t columns = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis == row_axis) continue;
    order.push_back(axis);
    columns *= x.dim(axis);
  }
  return x.Permuted(order).Reshaped({x.dim(row_axis), columns});
}

template <typename T>
void SupportCounters::Scan(Counter& counter, const Tensor& x,
                           const Tensor& factor) const {
  auto passes = [&](T value, int64_t row) {
    switch (counter.test) {
      case Test::kNonZero:
        return value != T{};
      case Test::kNonZeroNumber:
        return value != T{} && !scalar::IsNan(value);
      case Test::kNotNan:
        return !scalar::IsNan(value);
      case Test::kNonZeroProduct:
        break;
    }
    const auto product = value * factor.data<T>()[row * factor.strides()[0]];
    return product != 0;
  };
  const int64_t rows = x.dim(0);
  const int64_t step = x.strides()[0];
  std::erase_if(counter.open, [&](int64_t column) {
    const T* first = x.data<T>() + column * x.strides()[1];
    int64_t count = counter.counts[column];
    for (int64_t row = 0; row < rows && count < threshold_; ++row) {
      count += passes(first[row * step], row) ? 1 : 0;
    }
    counter.counts[column] = count;
    return count == threshold_;
  });
}

absl::Status SupportCounters::Count(absl::Span<const Tensor> inputs) {
  for (Counter& counter : counters_) {
    if (counter.open.empty()) continue;
    ASSIGN_OR_RETURN(const Tensor x, RowsFirst(inputs, counter.operand));
    if (x.size() == 0) continue;
    Tensor factor;
    if (counter.test == Test::kNonZeroProduct) {
      ASSIGN_OR_RETURN(factor, RowsFirst(inputs, 1));
    }
    if (!VisitAmong<double, float, int64_t, uint64_t, bool>(
            x.dtype(), [&]<typename T>() { Scan<T>(counter, x, factor); })) {
      return absl::InternalError("cannot count the support of this type");
    }
  }
  return absl::OkStatus();
}

absl::Status SupportCounters::CountWith(CountBlock count) {
  for (Counter& counter : counters_) {
    if (counter.open.empty()) continue;
    ASSIGN_OR_RETURN(const Tensor added,
                     count(counter.test, counter.operand, threshold_));
    if (added.size() != std::ssize(counter.counts)) {
      return absl::InternalError("a support count has the wrong length");
    }
    std::erase_if(counter.open, [&](int64_t column) {
      int64_t& total = counter.counts[column];
      total = std::min(total + added.data<int64_t>()[column], threshold_);
      return total == threshold_;
    });
  }
  return absl::OkStatus();
}

void SupportCounters::Merge(const SupportCounters& other) {
  for (size_t i = 0; i < counters_.size(); ++i) {
    std::ranges::transform(counters_[i].counts, other.counters_[i].counts,
                           counters_[i].counts.begin(), std::plus{});
  }
}

std::optional<ThinColumn> SupportCounters::FindThinColumn() const {
  for (const Counter& counter : counters_) {
    auto thin = std::ranges::find_if(counter.counts, [&](int64_t count) {
      return count > 0 && count < threshold_;
    });
    if (thin == counter.counts.end()) continue;
    if (counter.test == Test::kNonZeroProduct && counter.counts.size() == 1) {
      return ThinColumn{};
    }
    return ThinColumn{counter.operand, thin - counter.counts.begin()};
  }
  return std::nullopt;
}

}  // namespace insitu
