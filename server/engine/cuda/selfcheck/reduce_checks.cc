#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "server/engine/cuda/selfcheck/array.h"
#include "server/engine/cuda/selfcheck/suites.h"

namespace insitu::device::selfcheck {
namespace {

using Line = std::vector<double>;

// The elements that go into each output element.
std::vector<Line> SplitIntoLines(const Array& array, int axis) {
  const int64_t outer =
      CountElements({array.shape.begin(), array.shape.begin() + axis});
  const int64_t inner =
      CountElements({array.shape.begin() + axis + 1, array.shape.end()});
  std::vector<Line> lines(outer * inner);
  for (int64_t i = 0; i < std::ssize(array.values); ++i) {
    lines[i / (inner * array.shape[axis]) * inner + i % inner].push_back(
        array.values[i]);
  }
  return lines;
}

bool IsNan(double x) { return std::isnan(x); }

long double Sum(const Line& line) {
  long double sum = 0;
  for (const double x : line) sum += x;
  return sum;
}

long double Mean(const Line& line) {
  return line.empty() ? 0 : Sum(line) / line.size();
}

long double SquaredDeviations(const Line& line) {
  const long double mean = Mean(line);
  long double sum = 0;
  for (const double x : line) sum += (x - mean) * (x - mean);
  return sum;
}

class ReductionCheck {
 public:
  ReductionCheck(Context& context, const Array& input, int axis, Order order)
      : context_(context),
        input_(context.device, input, order),
        axis_(axis),
        order_(order),
        lines_(SplitIntoLines(input, axis)),
        out_shape_(input.shape),
        what_(" along axis " + std::to_string(axis) + " of " +
              Describe(input, order)) {
    out_shape_.erase(out_shape_.begin() + axis);
    for (const double x : input.values) {
      if (std::isfinite(x)) largest_ = std::max(largest_, std::fabs(x));
    }
  }

  void Run() {
    const DType dtype = input_.view().dtype;
    Compare("any", Reduction::kAny, DType::kBool, {}, [](const Line& line) {
      return std::ranges::any_of(line, [](double x) { return x != 0; });
    });
    if (length() > 0) {
      Compare("min", Reduction::kMin, dtype, {}, [](const Line& line) {
        return std::ranges::any_of(line, IsNan) ? NAN : std::ranges::min(line);
      });
      Compare("max", Reduction::kMax, dtype, {}, [](const Line& line) {
        return std::ranges::any_of(line, IsNan) ? NAN : std::ranges::max(line);
      });
    }
    CompareSumAndMoments("", Reduction::kSum, Reduction::kMoments);
    for (Line& line : lines_) std::erase_if(line, IsNan);
    CompareSumAndMoments("nan", Reduction::kNanSum, Reduction::kNanMoments);
  }

 private:
  int64_t length() const { return input_.view().shape[axis_]; }

  std::vector<double> Reduce(Reduction reduction, DType dtype,
                             const Shape& shape) const {
    const DeviceArray out(context_.device, dtype, shape, order_);
    Require(
        context_.device.Reduce(reduction, input_.view(), axis_, out.view()));
    return out.Read().values;
  }

  template <typename Function>
  std::vector<double> OfEachLine(Function function) const {
    std::vector<double> results;
    for (const Line& line : lines_) {
      results.push_back(static_cast<double>(function(line)));
    }
    return results;
  }

  template <typename Function>
  void Compare(const std::string& name, Reduction reduction, DType dtype,
               const Tolerance& tolerance, Function function) const {
    context_.checker.ExpectValues(Reduce(reduction, dtype, out_shape_),
                                  OfEachLine(function), name + what_,
                                  tolerance);
  }

  // The bounds are those of float64 arithmetic, whatever the input's type.
  void CompareSumAndMoments(const std::string& prefix, Reduction sum,
                            Reduction moments) const {
    const double mean_error = 16 * EpsilonOf(DType::kFloat64) * largest_;
    for (const DType dtype : kFloatTypes) {
      Compare(prefix + "sum", sum, dtype,
              {.relative = EpsilonOf(dtype),
               .absolute = mean_error * length(),
               .zeros_have_signs = true},
              Sum);
    }

    Shape shape = out_shape_;
    shape.insert(shape.begin(), 3);
    const std::vector<double> all = Reduce(moments, DType::kFloat64, shape);
    const auto field = [&](int index) {
      return std::span(all).subspan(index * lines_.size(), lines_.size());
    };
    Checker& checker = context_.checker;
    checker.ExpectValues(
        field(0), OfEachLine([](const Line& line) { return line.size(); }),
        prefix + "count" + what_);
    checker.ExpectValues(field(1), OfEachLine(Mean), prefix + "mean" + what_,
                         {.absolute = mean_error});
    // The data deviate from their mean by about 1.
    checker.ExpectValues(field(2), OfEachLine(SquaredDeviations),
                         prefix + "m2" + what_,
                         {.absolute = mean_error * length()});
    checker.ExpectValues(Reduce(moments, DType::kFloat64, shape), all,
                         "repeating " + prefix + "moments" + what_);
  }

  Context& context_;
  const DeviceArray input_;
  const int axis_;
  const Order order_;
  std::vector<Line> lines_;
  Shape out_shape_;
  const std::string what_;
  double largest_ = 0;
};

void CheckEveryAxis(Context& context, const Array& input, Order order) {
  for (int axis = 0; axis < std::ssize(input.shape); ++axis) {
    ReductionCheck(context, input, axis, order).Run();
  }
}

// Each column is a hard case.
Array AwkwardColumns(DType dtype) {
  constexpr int64_t kRows = 5003;
  constexpr int64_t kColumns = 8;
  Array array = Array::Random(dtype, {kRows, kColumns});
  const auto at = [&](int64_t row, int64_t column) -> double& {
    return array.values[row * kColumns + column];
  };
  for (int64_t row = 0; row < kRows; ++row) {
    at(row, 0) = NAN;
    at(row, 1) = -0.0;
    at(row, 2) = row == kRows - 1;
  }
  at(0, 3) = NAN;
  at(kRows - 1, 4) = NAN;
  at(17, 5) = HUGE_VAL;
  at(17, 6) = -HUGE_VAL;
  at(1, 7) = HUGE_VAL;
  at(4000, 7) = -HUGE_VAL;
  return array;
}

}  // namespace

void CheckReductions(Context& context) {
  const Shape kShapes[] = {{0},       {1},        {70001},
                           {0, 5},    {4099, 3},  {601, 101},
                           {7, 1, 9}, {5, 67, 6}, {2, 1, 3, 2, 2, 1, 2, 3}};
  for (const Order order : kOrders) {
    for (const DType dtype : kValueTypes) {
      for (const Shape& shape : kShapes) {
        CheckEveryAxis(context, Array::Random(dtype, shape), order);
      }
    }
    for (const DType dtype : kFloatTypes) {
      CheckEveryAxis(context, AwkwardColumns(dtype), order);
    }
  }

  // Subtracting squares would lose every digit of this variance.
  Array far_from_zero = Array::Random(DType::kFloat64, {1000003});
  for (double& value : far_from_zero.values) value += 1e9;
  CheckEveryAxis(context, far_from_zero, Order::kRowMajor);

  const DeviceArray one(context.device, Array::Filled(DType::kFloat32, {1}, 1));
  const DeviceArray total(context.device, DType::kFloat64, {});
  View repeated = one.view();
  repeated.shape[0] = (int64_t{1} << 32) + 1;
  repeated.strides[0] = 0;
  Require(context.device.Reduce(Reduction::kSum, repeated, 0, total.view()));
  context.checker.Expect(total.Read().values[0] == repeated.shape[0],
                         "the sum of over 2^32 broadcast ones");
}

}  // namespace insitu::device::selfcheck
