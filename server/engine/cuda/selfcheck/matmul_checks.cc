#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "server/engine/cuda/selfcheck/array.h"
#include "server/engine/cuda/selfcheck/suites.h"

namespace insitu::device::selfcheck {
namespace {

// Sums of products of small integers are exact in any order, so results must
// match to the bit.
Array RandomIntegers(DType dtype, const Shape& shape) {
  Array array = Array::Random(dtype, shape, 8);
  for (double& value : array.values) value = std::round(value);
  return array;
}

// Returns `start + a @ b`.
Array Multiply(const Array& a, const Array& b, Array start) {
  const int64_t rows = a.shape.size() == 2 ? a.shape[0] : 1;
  const int64_t columns = b.shape.size() == 2 ? b.shape[1] : 1;
  const int64_t terms = b.shape[0];
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t k = 0; k < terms; ++k) {
      for (int64_t j = 0; j < columns; ++j) {
        start.values[i * columns + j] +=
            a.values[i * terms + k] * b.values[k * columns + j];
      }
    }
  }
  return start;
}

Array Transpose(const Array& matrix) {
  const int64_t rows = matrix.shape[0];
  const int64_t columns = matrix.shape[1];
  Array result = Array::Filled(matrix.dtype, {columns, rows}, 0);
  for (int64_t i = 0; i < rows * columns; ++i) {
    result.values[i % columns * rows + i / columns] = matrix.values[i];
  }
  return result;
}

// Runs the product into each order of output, overwriting and accumulating.
void CheckOutputs(Context& context, const View& a, const View& b,
                  const Array& product, const std::string& what) {
  for (const Order order : kOrders) {
    for (const bool accumulate : {false, true}) {
      Array expected = accumulate
                           ? RandomIntegers(product.dtype, product.shape)
                           : Array::Filled(product.dtype, product.shape, NAN);
      const DeviceArray out(context.device, expected, order);
      Require(context.device.MatMul(a, b, accumulate, out.view()));
      for (size_t i = 0; i < expected.values.size(); ++i) {
        expected.values[i] =
            product.values[i] + (accumulate ? expected.values[i] : 0);
      }
      context.checker.ExpectValues(
          out.Read().values, expected.values,
          what + (accumulate ? " onto " : " into ") + Describe(product, order));
    }
  }
}

Array ProductOf(const Array& a, const Array& b) {
  Shape shape(a.shape.begin(), a.shape.end() - 1);
  if (b.shape.size() == 2) shape.push_back(b.shape[1]);
  return Multiply(a, b, Array::Filled(a.dtype, shape, 0));
}

void CheckProduct(Context& context, const Array& a, Order a_order,
                  const Array& b, Order b_order) {
  const DeviceArray left(context.device, a, a_order);
  const DeviceArray right(context.device, b, b_order);
  CheckOutputs(context, left.view(), right.view(), ProductOf(a, b),
               Describe(a, a_order) + " @ " + Describe(b, b_order));
}

void CheckGram(Context& context, const Array& x, const Array& gram,
               Order order) {
  const DeviceArray on_device(context.device, x, order);
  CheckOutputs(context, Transposed(on_device.view()), on_device.view(), gram,
               "the Gram matrix of " + Describe(x, order));
}

// Large enough to go to syrk. Few rows are non-zero, to keep the reference
// quick, and they include the first and the last.
void CheckWideGram(Context& context, DType dtype, Order order) {
  constexpr int64_t kColumns = 2051;
  constexpr int64_t kFilledRows = 5;
  constexpr int64_t kSpacing = 513;
  const Array filled = RandomIntegers(dtype, {kFilledRows, kColumns});
  Array x =
      Array::Filled(dtype, {(kFilledRows - 1) * kSpacing + 1, kColumns}, 0);
  for (int64_t i = 0; i < kFilledRows * kColumns; ++i) {
    x.values[i / kColumns * kSpacing * kColumns + i % kColumns] =
        filled.values[i];
  }
  CheckGram(context, x, ProductOf(Transpose(filled), filled), order);
}

void CheckBroadcastOperand(Context& context, DType dtype) {
  const Array row = RandomIntegers(dtype, {1, 9});
  const Array b = RandomIntegers(dtype, {9, 4});
  const DeviceArray left(context.device, row);
  const DeviceArray right(context.device, b);
  View repeated = left.view();
  repeated.shape[0] = 6;
  repeated.strides[0] = 0;
  CheckOutputs(context, repeated, right.view(),
               ProductOf(row.BroadcastTo({6, 9}), b), "a repeated row");
}

// Zero times infinity is NaN, so no term may be skipped for its zero.
void CheckNonFinite(Context& context, DType dtype, const Shape& b_shape) {
  Array a = RandomIntegers(dtype, {5, 7});
  a.values[0] = HUGE_VAL;
  a.values[8] = NAN;
  a.values[20] = -HUGE_VAL;
  Array b = Array::Filled(dtype, b_shape, 1);
  b.values[0] = 0;
  CheckProduct(context, a, Order::kRowMajor, b, Order::kRowMajor);
  CheckProduct(context, a, Order::kColumnMajor, b, Order::kRowMajor);
}

// Picking out elements by an identity matrix keeps every bit. TF32 keeps 11.
void CheckFullPrecision(Context& context, DType dtype) {
  constexpr int64_t kOrder = 256;
  Array identity = Array::Filled(dtype, {kOrder, kOrder}, 0);
  for (int64_t i = 0; i < kOrder; ++i) identity.values[i * kOrder + i] = 1;
  const Array x = Array::Random(dtype, identity.shape);
  const DeviceArray a(context.device, x);
  const DeviceArray b(context.device, identity);
  const DeviceArray out(context.device, dtype, x.shape);
  Require(context.device.MatMul(a.view(), b.view(), false, out.view()));
  context.checker.ExpectValues(out.Read().values, x.values,
                               "products keep full precision");
}

}  // namespace

void CheckMatMul(Context& context) {
  const Shape kOperands[][2] = {
      {{1}, {1}},         {{1031}, {1031}}, {{0}, {0}},
      {{37, 19}, {19}},   {{19}, {19, 37}}, {{37, 19}, {19, 1}},
      {{1, 19}, {19, 1}}, {{5, 1}, {1, 7}}, {{5, 1}, {1}},
      {{3, 0}, {0, 4}},   {{0, 3}, {3, 4}}, {{33, 65}, {65, 17}},
  };
  for (const DType dtype : kFloatTypes) {
    for (const Order a_order : kOrders) {
      for (const Order b_order : kOrders) {
        for (const auto& [a, b] : kOperands) {
          CheckProduct(context, RandomIntegers(dtype, a), a_order,
                       RandomIntegers(dtype, b), b_order);
        }
      }
      const Array tall = RandomIntegers(dtype, {10007, 13});
      CheckGram(context, tall, ProductOf(Transpose(tall), tall), a_order);
    }
    CheckBroadcastOperand(context, dtype);
    CheckNonFinite(context, dtype, {7});
    CheckNonFinite(context, dtype, {7, 3});
    CheckFullPrecision(context, dtype);
  }
  CheckWideGram(context, DType::kFloat32, Order::kRowMajor);
  CheckWideGram(context, DType::kFloat64, Order::kColumnMajor);
}

}  // namespace insitu::device::selfcheck
