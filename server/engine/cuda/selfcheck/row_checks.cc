// Row compaction, and the release gate's counters.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "server/engine/cuda/selfcheck/array.h"
#include "server/engine/cuda/selfcheck/suites.h"

namespace insitu::device::selfcheck {
namespace {

void CheckMask(Context& context, const Array& input, const Array& mask,
               Order order) {
  const int64_t width =
      CountElements({input.shape.begin() + 1, input.shape.end()});
  const int64_t expected_rows = std::ranges::count(mask.values, 1);
  // The row to spare must stay as it was.
  Shape out_shape = input.shape;
  out_shape[0] = expected_rows + 1;
  Array expected = Array::Random(input.dtype, out_shape);
  const DeviceArray out(context.device, expected, order);
  auto next = expected.values.begin();
  for (int64_t row = 0; row < input.shape[0]; ++row) {
    if (mask.values[row] == 0) continue;
    next = std::copy_n(input.values.begin() + row * width, width, next);
  }

  const DeviceArray rows(context.device, input, order);
  const DeviceArray flags(context.device, mask, order);
  int64_t kept = -1;
  Require(
      context.device.CompactRows(rows.view(), flags.view(), out.view(), &kept));
  const std::string what = "compacting " + Describe(input, order);
  context.checker.Expect(kept == expected_rows, what + ": the count");
  context.checker.ExpectValues(out.Read().values, expected.values, what);
}

// Column c has about c % 7 non-zero rows, anywhere, some of them NaN. Every
// fifth column is instead full from a point on.
Array SparseColumns(DType dtype, const Shape& shape) {
  const int64_t rows = shape[0];
  const int64_t columns = shape.size() == 2 ? shape[1] : 1;
  Array array = Array::Filled(dtype, shape, -0.0);
  if (rows == 0) return array;
  for (int64_t column = 0; column < columns; ++column) {
    const auto set = [&](int64_t row, double value) {
      array.values[row * columns + column] = RoundTo(dtype, value);
    };
    const Array places = Array::Random(DType::kFloat64, {column % 7});
    for (const double place : places.values) {
      set(static_cast<int64_t>(std::fabs(place) * (rows - 1)),
          place > 0.3 ? NAN : place);
    }
    if (column % 5 == 4) {
      for (int64_t row = column % 2 * rows / 2; row < rows; ++row) set(row, 2);
    }
    if (column % 3 == 0) set(rows - 1, HUGE_VAL);
  }
  return array;
}

// Counts the support of `a`, or of `a * *b`.
void CheckCounts(Context& context, const Array& a, const Array* b,
                 Order order) {
  const int64_t columns = a.shape.size() == 2 ? a.shape[1] : 1;
  std::vector<int64_t> numbers(columns);
  std::vector<int64_t> nans(columns);
  for (int64_t i = 0; i < std::ssize(a.values); ++i) {
    const double value =
        RoundTo(a.dtype, a.values[i] * (b != nullptr ? b->values[i] : 1));
    if (value != 0) ++(std::isnan(value) ? nans : numbers)[i % columns];
  }

  const DeviceArray first(context.device, a, order);
  const DeviceArray second(context.device, b != nullptr ? *b : a);
  for (const int64_t threshold : {0, 1, 3, 1000, 1 << 30}) {
    for (const bool nan_is_zero : {false, true}) {
      const DeviceArray counts(context.device, DType::kInt64, {columns}, order);
      for (const int passes : {1, 2}) {
        const SupportOptions options = {threshold, nan_is_zero, passes > 1};
        Require(b != nullptr
                    ? context.device.CountProductSupport(
                          first.view(), second.view(), options, counts.view())
                    : context.device.CountSupport(first.view(), options,
                                                  counts.view()));
        std::vector<double> expected;
        for (int64_t column = 0; column < columns; ++column) {
          const int64_t rows =
              numbers[column] + (nan_is_zero ? 0 : nans[column]);
          expected.push_back(std::min(passes * rows, threshold));
        }
        context.checker.ExpectValues(
            counts.Read().values, expected,
            "support up to " + std::to_string(threshold) + " of " +
                (b != nullptr ? "a product of " : "") + Describe(a, order));
      }
    }
  }
}

// A product that underflows adds nothing to a sum, so it is no support.
void CheckUnderflow(Context& context, DType dtype) {
  const Array tiny =
      Array::Filled(dtype, {9}, dtype == DType::kFloat32 ? 1e-30 : 1e-200);
  CheckCounts(context, tiny, &tiny, Order::kRowMajor);
}

}  // namespace

void CheckCompaction(Context& context) {
  const Shape kShapes[] = {{0, 3},     {1},      {33, 0},
                           {1031, 17}, {150001}, {67, 3, 5}};
  for (const DType dtype : kValueTypes) {
    for (const Shape& shape : kShapes) {
      const Array input = Array::Random(dtype, shape);
      const Shape rows = {shape[0]};
      for (const Order order : kOrders) {
        CheckMask(context, input, Array::Random(DType::kBool, rows), order);
      }
      for (const bool all : {false, true}) {
        CheckMask(context, input, Array::Filled(DType::kBool, rows, all),
                  Order::kRowMajor);
      }
    }
  }
}

void CheckSupport(Context& context) {
  const Shape kShapes[] = {{0},     {0, 4},   {5, 0},      {1},
                           {70001}, {9, 301}, {20011, 10}, {1031, 67}};
  for (const DType dtype : kValueTypes) {
    for (const Shape& shape : kShapes) {
      const Array sparse = SparseColumns(dtype, shape);
      Array half_zero = Array::Random(DType::kBool, shape);
      half_zero.dtype = dtype;
      for (const Order order : kOrders) {
        CheckCounts(context, sparse, nullptr, order);
        CheckCounts(context, sparse, &half_zero, order);
      }
      const Array dense = Array::Random(dtype, shape);
      CheckCounts(context, dense, &half_zero, Order::kRowMajor);
    }
  }
  for (const DType dtype : kFloatTypes) CheckUnderflow(context, dtype);
}

}  // namespace insitu::device::selfcheck
