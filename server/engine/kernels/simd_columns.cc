#include "server/engine/kernels/simd_columns.h"

#include <algorithm>
#include <cmath>

#include "server/engine/kernels/simd_targets.h"

// Highway compiles this file once for each target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/kernels/simd_columns.cc"
// clang-format off
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "hwy/aligned_allocator.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace insitu::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::ScalableTag<double>;
constexpr size_t kLineElements = 8;

// Into the second-level cache. Past the end of the matrix it is harmless.
HWY_INLINE void Fetch(const double* line) { __builtin_prefetch(line, 0, 2); }

// Several rows at once share each load and store of `sums`.
template <size_t kRows, bool kSquared>
HWY_INLINE void AddRowsDeviations(const double* x, size_t columns,
                                  const double* centres, double* sums) {
  constexpr size_t kAheadElements = 1024;
  const Doubles d;
  for (size_t i = 0; i < kRows * columns; i += kLineElements) {
    Fetch(x + i + kAheadElements);
  }
  size_t i = 0;
  for (; i + hn::Lanes(d) <= columns; i += hn::Lanes(d)) {
    const auto centre = hn::LoadU(d, centres + i);
    auto sum = hn::LoadU(d, sums + i);
    HWY_UNROLL(4)
    for (size_t row = 0; row < kRows; ++row) {
      const auto term = hn::Sub(hn::LoadU(d, x + row * columns + i), centre);
      sum = hn::Add(sum, kSquared ? hn::Mul(term, term) : term);
    }
    hn::StoreU(sum, d, sums + i);
  }
  for (; i < columns; ++i) {
    double sum = sums[i];
    for (size_t row = 0; row < kRows; ++row) {
      const double term = x[row * columns + i] - centres[i];
      sum += kSquared ? term * term : term;
    }
    sums[i] = sum;
  }
}

template <bool kSquared>
void AddAllDeviations(const double* x, size_t rows, size_t columns,
                      const double* centres, double* sums) {
  constexpr size_t kGroup = 4;
  for (; rows >= kGroup; rows -= kGroup, x += kGroup * columns) {
    AddRowsDeviations<kGroup, kSquared>(x, columns, centres, sums);
  }
  for (; rows > 0; --rows, x += columns) {
    AddRowsDeviations<1, kSquared>(x, columns, centres, sums);
  }
}

void Deviations(const double* x, size_t rows, size_t columns,
                const double* centres, bool squared, double* sums) {
  (squared ? AddAllDeviations<true> : AddAllDeviations<false>)(x, rows, columns,
                                                               centres, sums);
}

// A tile of the result stays in registers while a strip of rows passes.
constexpr size_t kTileRows = HWY_MAX_BYTES >= 64 ? 8 : 4;
constexpr size_t kTileVectors = 3;
constexpr size_t kStripRows = 64;

// Rows that are copied to whole, aligned vectors, with zeros after them.
struct Strip {
  const double* elements;
  size_t rows;
  size_t stride;  // The result's too.
  // The part of the next strip that has yet to be asked for.
  const double* unfetched;
  const double* fetch_end;
};

template <size_t kVectors>
HWY_INLINE void AddTile(Strip& strip, size_t top, size_t left, double* sums) {
  const Doubles d;
  const size_t lanes = hn::Lanes(d);
  const size_t stride = strip.stride;
  double* corner = sums + top * stride + left;
  hn::Vec<Doubles> tile[kTileRows * kVectors];
  HWY_UNROLL(24)
  for (size_t i = 0; i < kTileRows * kVectors; ++i) {
    tile[i] =
        hn::Load(d, corner + i / kVectors * stride + i % kVectors * lanes);
  }
  const double* ahead = strip.unfetched;
  const double* const end = strip.elements + strip.rows * stride;
  for (const double* row = strip.elements; row < end; row += stride) {
    Fetch(ahead);
    ahead = std::min(ahead + kLineElements / 2, strip.fetch_end);
    hn::Vec<Doubles> right[kVectors];
    HWY_UNROLL(3)
    for (size_t j = 0; j < kVectors; ++j) {
      right[j] = hn::Load(d, row + left + j * lanes);
    }
    HWY_UNROLL(24)
    for (size_t i = 0; i < kTileRows * kVectors; ++i) {
      tile[i] = hn::MulAdd(hn::Set(d, row[top + i / kVectors]),
                           right[i % kVectors], tile[i]);
    }
  }
  strip.unfetched = ahead;
  HWY_UNROLL(24)
  for (size_t i = 0; i < kTileRows * kVectors; ++i) {
    hn::Store(tile[i], d,
              corner + i / kVectors * stride + i % kVectors * lanes);
  }
}

void AddStrip(Strip strip, size_t columns, double* sums) {
  const size_t lanes = hn::Lanes(Doubles());
  for (size_t top = 0; top < columns; top += kTileRows) {
    size_t left = top / lanes * lanes;
    for (; left + (kTileVectors - 1) * lanes < columns;
         left += kTileVectors * lanes) {
      AddTile<kTileVectors>(strip, top, left, sums);
    }
    if (left + lanes < columns) {
      AddTile<2>(strip, top, left, sums);
    } else if (left < columns) {
      AddTile<1>(strip, top, left, sums);
    }
  }
}

// Adds to the sums and their counts, from `first` on in whole vectors. Returns
// the first column that is left.
template <typename Tag>
HWY_INLINE size_t AddAndCount(Tag d, const double* row, size_t first,
                              size_t columns, double* sums) {
  for (; first + hn::Lanes(d) <= columns; first += hn::Lanes(d)) {
    const auto x = hn::LoadU(d, row + first);
    const auto ones = hn::IfThenZeroElse(hn::Eq(x, hn::Zero(d)), hn::Set(d, 1));
    double* const sum = sums + first;
    hn::StoreU(hn::Add(hn::LoadU(d, sum), x), d, sum);
    hn::StoreU(hn::Add(hn::LoadU(d, sum + columns), ones), d, sum + columns);
  }
  return first;
}

void AddRowsByCell(const double* x, size_t rows, size_t columns,
                   const double* cells, int64_t stride, double* out) {
  for (size_t row = 0; row < rows; ++row, x += columns) {
    if (std::isnan(cells[row])) continue;
    double* const sums = out + static_cast<int64_t>(cells[row]) * stride;
    // Narrower vectors take the rest, since masked stores are slow.
    size_t done = AddAndCount(Doubles(), x, 0, columns, sums);
    done = AddAndCount(hn::CappedTag<double, 2>(), x, done, columns, sums);
    AddAndCount(hn::CappedTag<double, 1>(), x, done, columns, sums);
  }
}

HWY_INLINE void CopyScaled(const double* x, size_t count, double factor,
                           double* out) {
  const Doubles d;
  const auto factors = hn::Set(d, factor);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    hn::StoreU(hn::Mul(hn::LoadU(d, x + i), factors), d, out + i);
  }
  for (; i < count; ++i) out[i] = x[i] * factor;
}

// `factors` may be null.
bool Gram(const double* x, size_t rows, size_t x_columns, const double* factors,
          bool intercept, double* out) {
  const size_t first = intercept ? 1 : 0;
  const size_t columns = first + x_columns;
  if (!HWY_NATIVE_FMA || hn::Lanes(Doubles()) < 4 || rows < kStripRows ||
      columns < 16 || columns > 128) {
    return false;
  }
  // An odd number of lines, so that a strip's rows do not share cache sets.
  const size_t stride =
      (hwy::DivCeil(columns, kLineElements) | 1) * kLineElements;
  const size_t elements = (kStripRows + stride) * stride;
  const auto memory = hwy::AllocateAligned<double>(elements);
  if (memory == nullptr) return false;
  double* const copy = memory.get();
  double* const sums = copy + kStripRows * stride;
  std::fill_n(copy, elements, 0);
  for (size_t start = 0; start < rows; start += kStripRows) {
    const size_t count = std::min(kStripRows, rows - start);
    // Factors are computed from the rows, so this block is in the cache
    // already, and the time is better used to fetch the next one.
    const double* const ahead =
        x + (factors == nullptr ? count : rows) * x_columns;
    for (size_t row = 0; row < count; ++row, x += x_columns) {
      double* const to = copy + row * stride;
      if (factors == nullptr) {
        std::copy_n(x, x_columns, to);
        continue;
      }
      to[0] = factors[start + row];
      CopyScaled(x, x_columns, factors[start + row], to + first);
    }
    AddStrip({copy, count, stride, ahead, ahead + kStripRows * x_columns},
             columns, sums);
  }
  for (size_t i = 0; i < columns; ++i) {
    for (size_t j = i; j < columns; ++j) {
      out[i * columns + j] += sums[i * stride + j];
    }
  }
  return true;
}

}  // namespace
}  // namespace insitu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace insitu::simd {

HWY_EXPORT(Deviations);
HWY_EXPORT(AddRowsByCell);
HWY_EXPORT(Gram);

void AddDeviations(const double* x, int64_t rows, int64_t columns,
                   const double* centres, bool squared, double* sums) {
  HWY_DYNAMIC_DISPATCH(Deviations)(x, rows, columns, centres, squared, sums);
}

void AddByCell(const double* x, int64_t rows, int64_t columns,
               const double* cells, int64_t stride, double* out) {
  HWY_DYNAMIC_DISPATCH(AddRowsByCell)(x, rows, columns, cells, stride, out);
}

bool TryAddGram(const double* x, int64_t rows, int64_t columns, double* out) {
  return HWY_DYNAMIC_DISPATCH(Gram)(x, rows, columns, nullptr, false, out);
}

bool TryAddScaledGram(const double* x, int64_t rows, int64_t columns,
                      const double* factors, bool intercept, double* out) {
  return HWY_DYNAMIC_DISPATCH(Gram)(x, rows, columns, factors, intercept, out);
}

}  // namespace insitu::simd
#endif  // HWY_ONCE
