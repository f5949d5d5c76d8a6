#include "server/engine/kernels/simd.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "server/engine/kernels/simd_targets.h"

// Highway compiles this file once for each target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/kernels/simd.cc"
// clang-format off
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "hwy/cache_control.h"
#include "hwy/contrib/math/math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace insitu::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <UnaryOp kOp, class D>
HWY_INLINE hn::Vec<D> Evaluate(D d, hn::Vec<D> x) {
  using T = hn::TFromD<D>;
  if constexpr (kOp == UnaryOp::kSqrt) return hn::Sqrt(x);
  // Highway's functions hold on a range; the C library does the rest.
  constexpr bool kIsExp = kOp == UnaryOp::kExp;
  constexpr T kExpLimit = sizeof(T) == sizeof(double) ? 700 : 87;
  constexpr T kLow = kIsExp ? -kExpLimit : std::numeric_limits<T>::min();
  constexpr T kHigh = kIsExp ? kExpLimit : std::numeric_limits<T>::max();
  const auto in_range =
      hn::And(hn::Ge(x, hn::Set(d, kLow)), hn::Le(x, hn::Set(d, kHigh)));
  const auto safe = hn::IfThenElse(in_range, x, hn::Set(d, T{1}));
  const auto fast = kIsExp ? hn::Exp(d, safe) : hn::Log(d, safe);
  if (HWY_LIKELY(hn::AllTrue(d, in_range))) return fast;
  HWY_ALIGN T lanes[hn::MaxLanes(D())];
  hn::Store(x, d, lanes);
  for (size_t i = 0; i < hn::Lanes(d); ++i) {
    lanes[i] = kIsExp ? std::exp(lanes[i]) : std::log(lanes[i]);
  }
  return hn::IfThenElse(in_range, fast, hn::Load(d, lanes));
}

template <UnaryOp kOp, typename T>
void UnaryLoop(const T* x, T* out, size_t count) {
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(Evaluate<kOp>(d, hn::LoadU(d, x + i)), d, out + i);
  }
  if (i == count) return;
  const auto tail = hn::LoadNOr(hn::Set(d, T{1}), d, x + i, count - i);
  hn::StoreN(Evaluate<kOp>(d, tail), d, out + i, count - i);
}

template <typename T>
void Unary(UnaryOp op, const T* x, T* out, size_t count) {
  switch (op) {
    case UnaryOp::kExp:
      return UnaryLoop<UnaryOp::kExp>(x, out, count);
    case UnaryOp::kLog:
      return UnaryLoop<UnaryOp::kLog>(x, out, count);
    case UnaryOp::kSqrt:
      return UnaryLoop<UnaryOp::kSqrt>(x, out, count);
  }
}

template <BinaryOp kOp, class V>
HWY_INLINE V Evaluate(V x, V y) {
  if constexpr (kOp == BinaryOp::kAdd) return hn::Add(x, y);
  if constexpr (kOp == BinaryOp::kSubtract) return hn::Sub(x, y);
  if constexpr (kOp == BinaryOp::kMultiply) return hn::Mul(x, y);
  return hn::Div(x, y);
}

template <BinaryOp kOp, typename T>
void BinaryLoop(const T* x, bool x_moves, const T* y, bool y_moves, T* out,
                size_t count) {
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  const auto x_first = hn::Set(d, *x);
  const auto y_first = hn::Set(d, *y);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(Evaluate<kOp>(x_moves ? hn::LoadU(d, x + i) : x_first,
                             y_moves ? hn::LoadU(d, y + i) : y_first),
               d, out + i);
  }
  const size_t rest = count - i;
  if (rest == 0) return;
  hn::StoreN(Evaluate<kOp>(x_moves ? hn::LoadN(d, x + i, rest) : x_first,
                           y_moves ? hn::LoadN(d, y + i, rest) : y_first),
             d, out + i, rest);
}

template <typename T>
void Binary(BinaryOp op, const T* x, bool x_moves, const T* y, bool y_moves,
            T* out, size_t count) {
  switch (op) {
    case BinaryOp::kAdd:
      return BinaryLoop<BinaryOp::kAdd>(x, x_moves, y, y_moves, out, count);
    case BinaryOp::kSubtract:
      return BinaryLoop<BinaryOp::kSubtract>(x, x_moves, y, y_moves, out,
                                             count);
    case BinaryOp::kMultiply:
      return BinaryLoop<BinaryOp::kMultiply>(x, x_moves, y, y_moves, out,
                                             count);
    case BinaryOp::kDivide:
      return BinaryLoop<BinaryOp::kDivide>(x, x_moves, y, y_moves, out, count);
  }
}

// Pairwise, so that the rounding error grows with the log of the count.
double Sum(const double* x, size_t count) {
  constexpr size_t kLeafCount = 256;
  if (count > kLeafCount) {
    const size_t half = count / 2;
    return Sum(x, half) + Sum(x + half, count - half);
  }
  const hn::ScalableTag<double> d;
  const size_t lanes = hn::Lanes(d);
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  size_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    even = hn::Add(even, hn::LoadU(d, x + i));
    odd = hn::Add(odd, hn::LoadU(d, x + i + lanes));
  }
  double sum = hn::ReduceSum(d, hn::Add(even, odd));
  for (; i < count; ++i) sum += x[i];
  return sum;
}

void AddColumnSums(const double* x, size_t rows, size_t columns, double* sums) {
  if (columns == 1) {
    *sums += Sum(x, rows);
    return;
  }
  const hn::ScalableTag<double> d;
  const size_t lanes = hn::Lanes(d);
  for (size_t row = 0; row < rows; ++row, x += columns) {
    size_t i = 0;
    for (; i + lanes <= columns; i += lanes) {
      hn::StoreU(hn::Add(hn::LoadU(d, sums + i), hn::LoadU(d, x + i)), d,
                 sums + i);
    }
    for (; i < columns; ++i) sums[i] += x[i];
  }
}

// Asks for as many bytes as one step over `kRows` rows takes, some way ahead.
// A prefetch past the end of the matrix is harmless, and often the next block.
template <size_t kRows, class D, typename T>
HWY_INLINE void PrefetchAhead(D d, const T* group, size_t column) {
  constexpr size_t kDistanceBytes = 4096;
  constexpr size_t kLineBytes = 64;
  const char* ahead =
      reinterpret_cast<const char*>(group + kRows * column) + kDistanceBytes;
  for (size_t i = 0; i < kRows * hn::Lanes(d) * sizeof(T); i += kLineBytes) {
    hwy::Prefetch(ahead + i);
  }
}

void Narrow(const double* HWY_RESTRICT x, float* HWY_RESTRICT out,
            size_t count) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  size_t i = 0;
  for (; i + hn::Lanes(wide) <= count; i += hn::Lanes(wide)) {
    PrefetchAhead<1>(wide, x, i);
    hn::StoreU(hn::DemoteTo(narrow, hn::LoadU(wide, x + i)), narrow, out + i);
  }
  for (; i < count; ++i) out[i] = static_cast<float>(x[i]);
}

// Several rows at once share each load of `vector`.
template <size_t kRows, typename T>
HWY_INLINE void AddRowDots(const T* x, size_t columns, const T* vector,
                           T* out) {
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  hn::Vec<decltype(d)> sums[kRows];
  HWY_UNROLL(4)
  for (size_t row = 0; row < kRows; ++row) sums[row] = hn::Zero(d);
  size_t i = 0;
  for (; i + lanes <= columns; i += lanes) {
    PrefetchAhead<kRows>(d, x, i);
    const auto factor = hn::LoadU(d, vector + i);
    HWY_UNROLL(4)
    for (size_t row = 0; row < kRows; ++row) {
      sums[row] =
          hn::MulAdd(hn::LoadU(d, x + row * columns + i), factor, sums[row]);
    }
  }
  const size_t rest = columns - i;
  const auto factor = hn::LoadN(d, vector + i, rest);
  HWY_UNROLL(4)
  for (size_t row = 0; row < kRows; ++row) {
    const auto last = hn::LoadN(d, x + row * columns + i, rest);
    out[row] += hn::ReduceSum(d, hn::MulAdd(last, factor, sums[row]));
  }
}

// Several rows at once share each load and store of `out`.
template <size_t kRows, typename T>
HWY_INLINE void AddWeightedRows(const T* HWY_RESTRICT x, size_t columns,
                                const T* HWY_RESTRICT weights,
                                T* HWY_RESTRICT out) {
  const hn::ScalableTag<T> d;
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
  for (; i + lanes <= columns; i += lanes) {
    PrefetchAhead<kRows>(d, x, i);
    auto sum = hn::LoadU(d, out + i);
    HWY_UNROLL(4)
    for (size_t row = 0; row < kRows; ++row) {
      sum = hn::MulAdd(hn::LoadU(d, x + row * columns + i),
                       hn::Set(d, weights[row]), sum);
    }
    hn::StoreU(sum, d, out + i);
  }
  const size_t rest = columns - i;
  auto sum = hn::LoadN(d, out + i, rest);
  HWY_UNROLL(4)
  for (size_t row = 0; row < kRows; ++row) {
    sum = hn::MulAdd(hn::LoadN(d, x + row * columns + i, rest),
                     hn::Set(d, weights[row]), sum);
  }
  hn::StoreN(sum, d, out + i, rest);
}

template <size_t kRows, typename T>
HWY_INLINE void AddGroup(const T* x, size_t row, size_t columns,
                         bool transposed, const T* vector, T* out) {
  if (transposed) {
    AddWeightedRows<kRows>(x + row * columns, columns, vector + row, out);
  } else {
    AddRowDots<kRows>(x + row * columns, columns, vector, out + row);
  }
}

template <typename T>
void MatrixVector(const T* x, size_t rows, size_t columns, bool transposed,
                  const T* vector, T* out) {
  constexpr size_t kGroup = 4;
  size_t row = 0;
  for (; row + kGroup <= rows; row += kGroup) {
    AddGroup<kGroup>(x, row, columns, transposed, vector, out);
  }
  for (; row < rows; ++row)
    AddGroup<1>(x, row, columns, transposed, vector, out);
}

}  // namespace
}  // namespace insitu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace insitu::simd {

void Apply(UnaryOp op, const double* x, double* out, int64_t count) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Unary<double>)(op, x, out, count);
}

void Apply(UnaryOp op, const float* x, float* out, int64_t count) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Unary<float>)(op, x, out, count);
}

void Apply(BinaryOp op, const double* x, int64_t x_step, const double* y,
           int64_t y_step, double* out, int64_t count) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Binary<double>)
  (op, x, x_step != 0, y, y_step != 0, out, count);
}

void Apply(BinaryOp op, const float* x, int64_t x_step, const float* y,
           int64_t y_step, float* out, int64_t count) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Binary<float>)
  (op, x, x_step != 0, y, y_step != 0, out, count);
}

void AddMatrixVector(const double* x, int64_t rows, int64_t columns,
                     bool transposed, const double* vector, double* out) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(MatrixVector<double>)
  (x, rows, columns, transposed, vector, out);
}

void AddMatrixVector(const float* x, int64_t rows, int64_t columns,
                     bool transposed, const float* vector, float* out) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(MatrixVector<float>)
  (x, rows, columns, transposed, vector, out);
}

HWY_EXPORT(Narrow);

void Narrow(const double* x, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(Narrow)(x, out, count);
}

HWY_EXPORT(AddColumnSums);

void AddColumnSums(const double* x, int64_t rows, int64_t columns,
                   double* sums) {
  HWY_DYNAMIC_DISPATCH(AddColumnSums)(x, rows, columns, sums);
}

}  // namespace insitu::simd
#endif  // HWY_ONCE
