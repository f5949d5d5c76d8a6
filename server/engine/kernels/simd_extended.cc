#include "server/engine/kernels/simd_extended.h"

#include <algorithm>
#include <cmath>

#include "server/engine/kernels/simd_targets.h"

// Highway compiles this file once for each target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/kernels/simd_extended.cc"
// clang-format off
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "hwy/cache_control.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace insitu::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::ScalableTag<double>;
using Lanes = hn::Vec<Doubles>;
constexpr size_t kMaxLanes = hn::MaxLanes(Doubles());
constexpr size_t kAheadElements = 1024;

// Ogita, Rump and Oishi's Dot2: each step's rounding error is found exactly.
struct Compensated {
  Lanes sum;
  Lanes error;

  HWY_INLINE void Add(Lanes term) {
    const Lanes total = hn::Add(sum, term);
    const Lanes taken = hn::Sub(total, sum);
    error = hn::Add(error, hn::Add(hn::Sub(sum, hn::Sub(total, taken)),
                                   hn::Sub(term, taken)));
    sum = total;
  }

  HWY_INLINE void AddProduct(Lanes x, Lanes y) {
    const Lanes product = hn::Mul(x, y);
    Add(product);
    error = hn::Add(error, hn::MulSub(x, y, product));
  }
};

bool AllFinite(const double* values, size_t count) {
  return std::all_of(values, values + count,
                     [](double value) { return std::isfinite(value); });
}

HWY_INLINE Compensated SumsByLane(const double* row, const double* factors,
                                  size_t columns) {
  const Doubles d;
  Compensated dot = {hn::Zero(d), hn::Zero(d)};
  size_t i = 0;
  for (; i + hn::Lanes(d) <= columns; i += hn::Lanes(d)) {
    hwy::Prefetch(row + i + kAheadElements);
    dot.AddProduct(hn::LoadU(d, row + i), hn::LoadU(d, factors + i));
  }
  dot.AddProduct(hn::LoadN(d, row + i, columns - i),
                 hn::LoadN(d, factors + i, columns - i));
  return dot;
}

// The lanes of several rows are turned, so that each row adds up in one lane.
bool Residuals(const double* x, size_t rows, size_t columns,
               const double* factors, const double* targets, double* out) {
  if (!HWY_NATIVE_FMA) return false;
  const Doubles d;
  const size_t lanes = hn::Lanes(d);
  const hn::RebindToSigned<Doubles> indices;
  const auto starts = hn::Mul(hn::Iota(indices, 0),
                              hn::Set(indices, static_cast<int64_t>(lanes)));
  HWY_ALIGN double sums[kMaxLanes * kMaxLanes] = {};
  HWY_ALIGN double errors[kMaxLanes] = {};
  for (size_t first = 0; first < rows; first += lanes) {
    const size_t count = std::min(lanes, rows - first);
    for (size_t row = 0; row < count; ++row, x += columns) {
      const Compensated dot = SumsByLane(x, factors, columns);
      hn::Store(dot.sum, d, sums + row * lanes);
      errors[row] = hn::ReduceSum(d, dot.error);
    }
    Compensated residuals = {hn::LoadN(d, targets + first, count),
                             hn::Neg(hn::Load(d, errors))};
    for (size_t lane = 0; lane < lanes; ++lane) {
      residuals.Add(hn::Neg(hn::GatherIndex(d, sums + lane, starts)));
    }
    hn::StoreN(hn::Add(residuals.sum, residuals.error), d, out + first, count);
  }
  return AllFinite(out, rows);
}

bool Products(const double* x, size_t rows, size_t columns,
              const double* factors, double* sums, double* errors) {
  if (!HWY_NATIVE_FMA) return false;
  // These share each load and store of the sums.
  constexpr size_t kRows = 8;
  const Doubles d;
  for (size_t first = 0; first < rows; first += kRows) {
    const size_t end = std::min(first + kRows, rows);
    for (size_t i = 0; i < columns; i += hn::Lanes(d)) {
      const size_t count = columns - i;
      Compensated total = {hn::LoadN(d, sums + i, count),
                           hn::LoadN(d, errors + i, count)};
      for (size_t row = first; row < end; ++row) {
        total.AddProduct(hn::LoadN(d, x + row * columns + i, count),
                         hn::Set(d, factors[row]));
      }
      hn::StoreN(total.sum, d, sums + i, count);
      hn::StoreN(total.error, d, errors + i, count);
    }
  }
  return AllFinite(sums, columns) && AllFinite(errors, columns);
}

}  // namespace
}  // namespace insitu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace insitu::simd {

HWY_EXPORT(Residuals);
HWY_EXPORT(Products);

bool TryResiduals(const double* x, int64_t rows, int64_t columns,
                  const double* factors, const double* targets, double* out) {
  return HWY_DYNAMIC_DISPATCH(Residuals)(x, rows, columns, factors, targets,
                                         out);
}

bool TryAddProducts(const double* x, int64_t rows, int64_t columns,
                    const double* factors, double* sums, double* errors) {
  return HWY_DYNAMIC_DISPATCH(Products)(x, rows, columns, factors, sums,
                                        errors);
}

}  // namespace insitu::simd
#endif  // HWY_ONCE
