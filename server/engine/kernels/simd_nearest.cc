#include "server/engine/kernels/simd_nearest.h"

#include <algorithm>
#include <limits>

#include "server/engine/kernels/simd_targets.h"

// Highway compiles this file once for each target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/engine/kernels/simd_nearest.cc"
// clang-format off
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace insitu::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The scores of these rows, for two vectors of centres, stay in registers.
constexpr size_t kRows = 4;
using Doubles = hn::CappedTag<double, kCentreBatch / 2>;
using Lanes = hn::Vec<Doubles>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNone = std::numeric_limits<double>::quiet_NaN();

// For each lane, the lowest score so far and whose it is.
struct Best {
  Lanes score;
  Lanes position;

  HWY_INLINE void Offer(Lanes scores, Lanes positions) {
    const auto is_lower = hn::Lt(scores, score);
    score = hn::Min(scores, score);
    position = hn::IfThenElse(is_lower, positions, position);
  }

  // Infinite if no score was below infinity.
  HWY_INLINE double Winner() const {
    const Doubles d;
    const auto is_lowest = hn::Eq(score, hn::MinOfLanes(d, score));
    return hn::ReduceMin(
        d, hn::IfThenElse(is_lowest, position, hn::Set(d, kInfinity)));
  }
};

// A centre's score is half of the squared distance, less what all have in
// common. Inlined, it would have to keep some scores on the stack.
HWY_NOINLINE void ChooseCentres(const double* const* rows,
                                const Centres& centres, double* winners) {
  const Doubles d;
  const size_t lanes = hn::Lanes(d);
  const size_t count = centres.padded_count;
  Best best[kRows];
  for (Best& each : best) each = {hn::Set(d, kInfinity), hn::Set(d, kInfinity)};
  for (size_t first = 0; first < count; first += 2 * lanes) {
    Lanes left[kRows];
    Lanes right[kRows];
    HWY_UNROLL(4)
    for (size_t row = 0; row < kRows; ++row) {
      left[row] = hn::LoadU(d, centres.offsets + first);
      right[row] = hn::LoadU(d, centres.offsets + first + lanes);
    }
    const double* batch = centres.transposed + first;
    for (int64_t i = 0; i < centres.columns; ++i, batch += count) {
      // Later rows arrive meanwhile. Fetching beyond the matrix is harmless.
      __builtin_prefetch(rows[0] + kRows * (2 * centres.columns + i));
      const Lanes of_left = hn::LoadU(d, batch);
      const Lanes of_right = hn::LoadU(d, batch + lanes);
      HWY_UNROLL(4)
      for (size_t row = 0; row < kRows; ++row) {
        const Lanes x = hn::Set(d, rows[row][i]);
        left[row] = hn::NegMulAdd(x, of_left, left[row]);
        right[row] = hn::NegMulAdd(x, of_right, right[row]);
      }
    }
    const Lanes positions =
        hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<double>(first)));
    HWY_UNROLL(4)
    for (size_t row = 0; row < kRows; ++row) {
      best[row].Offer(left[row], positions);
      best[row].Offer(
          right[row],
          hn::Add(positions, hn::Set(d, static_cast<double>(lanes))));
    }
  }
  HWY_UNROLL(4)
  for (size_t row = 0; row < kRows; ++row) winners[row] = best[row].Winner();
}

// From the differences, since a score has lost the digits of a short distance.
HWY_INLINE double SquaredDistance(const double* a, const double* b,
                                  size_t count) {
  const Doubles d;
  Lanes sum = hn::Zero(d);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const Lanes gap = hn::Sub(hn::LoadU(d, a + i), hn::LoadU(d, b + i));
    sum = hn::MulAdd(gap, gap, sum);
  }
  const Lanes gap =
      hn::Sub(hn::LoadN(d, a + i, count - i), hn::LoadN(d, b + i, count - i));
  return hn::ReduceSum(d, hn::MulAdd(gap, gap, sum));
}

// A tile of a narrow matrix is turned so that each row has a lane. That spares
// the search across lanes, which costs more than a short row's scores.
constexpr size_t kTileRows = 32;
constexpr size_t kMostNarrowColumns = 16;

// As ChooseCentres, with the same bits, for two vectors of a turned tile.
HWY_INLINE void ChooseCentresByLane(const double* tile, const Centres& centres,
                                    double* winners) {
  constexpr size_t kCentres = 4;
  const Doubles d;
  const size_t lanes = hn::Lanes(d);
  Best upper = {hn::Set(d, kInfinity), hn::Set(d, kInfinity)};
  Best lower = upper;
  for (int64_t first = 0; first < centres.count; first += kCentres) {
    Lanes of_upper[kCentres];
    Lanes of_lower[kCentres];
    HWY_UNROLL(4)
    for (size_t j = 0; j < kCentres; ++j) {
      of_upper[j] = of_lower[j] = hn::Set(d, centres.offsets[first + j]);
    }
    const double* batch = centres.transposed + first;
    for (int64_t i = 0; i < centres.columns;
         ++i, batch += centres.padded_count) {
      const Lanes x_upper = hn::Load(d, tile + i * kTileRows);
      const Lanes x_lower = hn::Load(d, tile + i * kTileRows + lanes);
      HWY_UNROLL(4)
      for (size_t j = 0; j < kCentres; ++j) {
        const Lanes step = hn::Set(d, batch[j]);
        of_upper[j] = hn::NegMulAdd(x_upper, step, of_upper[j]);
        of_lower[j] = hn::NegMulAdd(x_lower, step, of_lower[j]);
      }
    }
    Lanes position = hn::Set(d, static_cast<double>(first));
    HWY_UNROLL(4)
    for (size_t j = 0; j < kCentres; ++j) {
      upper.Offer(of_upper[j], position);
      lower.Offer(of_lower[j], position);
      position = hn::Add(position, hn::Set(d, 1));
    }
  }
  hn::StoreU(upper.position, d, winners);
  hn::StoreU(lower.position, d, winners + lanes);
}

// For 1 to kTileRows rows. `winners` has room for a whole tile.
HWY_INLINE void ChooseInTile(const double* x, size_t count,
                             const Centres& centres, double* winners) {
  const size_t columns = centres.columns;
  // The last row stands in for those beyond it.
  auto row_at = [&](size_t row) {
    return x + std::min(row, count - 1) * columns;
  };
  if (columns > kMostNarrowColumns) {
    for (size_t first = 0; first < count; first += kRows) {
      const double* rows[kRows];
      for (size_t row = 0; row < kRows; ++row) rows[row] = row_at(first + row);
      ChooseCentres(rows, centres, winners + first);
    }
    return;
  }
  HWY_ALIGN double tile[kMostNarrowColumns * kTileRows];
  for (size_t first = 0; first < kTileRows; first += kRows) {
    const double* rows[kRows];
    for (size_t row = 0; row < kRows; ++row) rows[row] = row_at(first + row);
    for (size_t i = 0; i < columns; ++i) {
      HWY_UNROLL(4)
      for (size_t row = 0; row < kRows; ++row) {
        tile[i * kTileRows + first + row] = rows[row][i];
      }
    }
  }
  for (size_t first = 0; first < count; first += 2 * hn::Lanes(Doubles())) {
    // The next tile arrives meanwhile. Fetching beyond the matrix is harmless.
    const double* const ahead = x + (kTileRows + first) * columns;
    for (size_t i = 0; i < 2 * hn::Lanes(Doubles()) * columns; i += 8) {
      __builtin_prefetch(ahead + i);
    }
    ChooseCentresByLane(tile + first, centres, winners + first);
  }
}

void Nearest(const double* x, size_t count, const Centres& centres,
             double* positions, double* squared_distances) {
  const size_t columns = centres.columns;
  for (size_t first = 0; first < count; first += kTileRows) {
    const size_t rows = std::min(kTileRows, count - first);
    double winners[kTileRows];
    ChooseInTile(x, rows, centres, winners);
    for (size_t row = 0; row < rows; ++row, x += columns) {
      double distance = kNone;
      if (winners[row] < kInfinity) {
        const auto winner = static_cast<int64_t>(winners[row]);
        distance =
            SquaredDistance(x, centres.points + winner * columns, columns);
      }
      const bool is_found = distance < kInfinity;
      positions[first + row] = is_found ? winners[row] : kNone;
      squared_distances[first + row] = is_found ? distance : kNone;
    }
  }
}

}  // namespace
}  // namespace insitu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace insitu::simd {

HWY_EXPORT(Nearest);

void FindNearest(const double* x, int64_t rows, const Centres& centres,
                 double* positions, double* squared_distances) {
  HWY_DYNAMIC_DISPATCH(Nearest)(x, rows, centres, positions, squared_distances);
}

}  // namespace insitu::simd
#endif  // HWY_ONCE
