#include "server/aggregation/addends.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>

#include "common/base/errors.h"
#include "server/aggregation/exact_number.h"
#include "server/aggregation/masks.h"

namespace insitu {
namespace {

// The single words of a vector: these, and then each cell's.
enum Heading : uint8_t { kZeroCheck, kRowCount, kTooLargeMark, kHeadingWords };
// Those of a cell of floats. A NaN makes both of the first two marks. Moments
// have their count after them.
enum Mark : uint8_t { kPlusInfinity, kMinusInfinity, kTruncated, kMarkWords };

// A total that lost bits must be this large, to be right to about 2^-60.
constexpr double kSmallestTruncatedTotal = 0x1p-192;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

// What each cell of a state takes.
struct CellLayout {
  static absl::StatusOr<CellLayout> Of(AdditiveForm form,
                                       const Tensors& state) {
    if (form == AdditiveForm::kMoments && state.size() == 3) {
      return CellLayout{2, kMarkWords + 1};
    }
    if (form == AdditiveForm::kSums && state.size() == 1) {
      const DType dtype = state[0].dtype();
      if (dtype == DType::kFloat64) return CellLayout{1, kMarkWords};
      if (dtype == DType::kInt64 || dtype == DType::kUint64 ||
          dtype == DType::kBool) {
        return CellLayout{0, 1};
      }
    }
    return MalformedStateError();
  }

  int64_t wide_cells;
  int64_t single_words;
};

// The words of one cell of a state.
struct CellWords {
  CellWords(RingVector& vector, const CellLayout& layout, int64_t cell)
      : heading(vector.single_words()),
        wide(vector.wide_cells().subspan(
            cell * layout.wide_cells * kWordsPerWideCell,
            layout.wide_cells * kWordsPerWideCell)),
        single(heading.subspan(kHeadingWords + cell * layout.single_words,
                               layout.single_words)) {}

  absl::Span<uint64_t> Number(size_t index) const {
    return wide.subspan(index * kWordsPerWideCell, kWordsPerWideCell);
  }

  absl::Span<uint64_t> heading;
  absl::Span<uint64_t> wide;
  absl::Span<uint64_t> single;
};

absl::Status MakeMark(uint64_t& word) { return FillRandomly({&word, 1}); }

// A site that added zero in place of its part would expose the others' sum, so
// this and PutNumbers add noise.
absl::Status PutNonFinite(double x, const CellWords& cell) {
  if (x != -kInfinity) {
    RETURN_IF_ERROR(MakeMark(cell.single[kPlusInfinity]));
  }
  if (x != kInfinity) {
    RETURN_IF_ERROR(MakeMark(cell.single[kMinusInfinity]));
  }
  return FillRandomly(cell.wide);
}

absl::Status PutNumbers(absl::Span<const ExactNumber> numbers,
                        const CellWords& cell) {
  for (size_t i = 0; i < numbers.size(); ++i) {
    const ExactNumber::Fit fit = numbers[i].ToCell(cell.Number(i));
    if (fit == ExactNumber::Fit::kTooLarge) {
      RETURN_IF_ERROR(MakeMark(cell.heading[kTooLargeMark]));
      return FillRandomly(cell.wide);
    }
    if (fit == ExactNumber::Fit::kTruncated) {
      RETURN_IF_ERROR(MakeMark(cell.single[kTruncated]));
    }
  }
  return absl::OkStatus();
}

absl::Status PutSum(const Tensor& sums, int64_t index, const CellWords& cell) {
  if (sums.dtype() == DType::kBool) {
    return sums.data<bool>()[index] ? MakeMark(cell.single[0])
                                    : absl::OkStatus();
  }
  if (sums.dtype() != DType::kFloat64) {
    cell.single[0] = sums.data<uint64_t>()[index];
    return absl::OkStatus();
  }
  const double sum = sums.data<double>()[index];
  if (!std::isfinite(sum)) return PutNonFinite(sum, cell);
  return PutNumbers(std::array{ExactNumber::Of(sum)}, cell);
}

// As the count, the sum and the sum of squares.
absl::Status PutMoments(const Tensors& state, int64_t index,
                        const CellWords& cell) {
  const double count = state[0].data<double>()[index];
  const double mean = state[1].data<double>()[index];
  const double deviations = state[2].data<double>()[index];
  cell.single[kMarkWords] = static_cast<uint64_t>(count);
  if (!std::isfinite(mean)) return PutNonFinite(kNotANumber, cell);
  if (!std::isfinite(deviations)) return PutNonFinite(deviations, cell);
  ExactNumber sum = ExactNumber::Of(count) * ExactNumber::Of(mean);
  ExactNumber squares =
      sum * ExactNumber::Of(mean) + ExactNumber::Of(deviations);
  return PutNumbers(std::array{std::move(sum), std::move(squares)}, cell);
}

std::optional<double> NonFiniteIn(const CellWords& cell) {
  const bool plus = cell.single[kPlusInfinity] != 0;
  const bool minus = cell.single[kMinusInfinity] != 0;
  if (plus && minus) return kNotANumber;
  if (plus || minus) return plus ? kInfinity : -kInfinity;
  return std::nullopt;
}

absl::Status OutOfRange(std::string_view how) {
  return DataError("a sum is out of range for secure aggregation: ", how,
                   ". Scale the values");
}

absl::StatusOr<double> CheckedTotal(double total, const CellWords& cell) {
  if (cell.single[kTruncated] != 0 &&
      std::abs(total) < kSmallestTruncatedTotal) {
    return OutOfRange("it is under 1.6e-58 in size, and would lose digits");
  }
  return total;
}

absl::Status TakeSum(const CellWords& cell, int64_t index, Tensor& sums) {
  if (sums.dtype() == DType::kBool) {
    sums.mutable_data<bool>()[index] = cell.single[0] != 0;
  } else if (sums.dtype() != DType::kFloat64) {
    sums.mutable_data<uint64_t>()[index] = cell.single[0];
  } else if (const std::optional<double> special = NonFiniteIn(cell)) {
    sums.mutable_data<double>()[index] = *special;
  } else {
    ASSIGN_OR_RETURN(
        sums.mutable_data<double>()[index],
        CheckedTotal(ExactNumber::FromCell(cell.wide).ToDouble(), cell));
  }
  return absl::OkStatus();
}

absl::Status TakeMoments(const CellWords& cell, int64_t index, Tensors& state) {
  const auto count = static_cast<double>(cell.single[kMarkWords]);
  state[0].mutable_data<double>()[index] = count;
  double& deviations = state[2].mutable_data<double>()[index];
  if (const std::optional<double> special = NonFiniteIn(cell)) {
    deviations = *special;
  } else if (count > 0) {
    const ExactNumber sum = ExactNumber::FromCell(cell.Number(0));
    const ExactNumber squares = ExactNumber::FromCell(cell.Number(1));
    state[1].mutable_data<double>()[index] = sum.ToDouble() / count;
    // The two terms may agree in all the digits that a double has.
    const ExactNumber scaled = ExactNumber::Of(count) * squares - sum * sum;
    ASSIGN_OR_RETURN(deviations, CheckedTotal(scaled.ToDouble() / count, cell));
  }
  return absl::OkStatus();
}

bool HasNan(const Tensor& tensor) {
  return tensor.dtype() == DType::kFloat64 &&
         std::ranges::any_of(tensor.elements<double>(),
                             [](double x) { return std::isnan(x); });
}

}  // namespace

absl::StatusOr<RingVector> ZeroAddend(AdditiveForm form, const Tensors& like) {
  ASSIGN_OR_RETURN(const CellLayout layout, CellLayout::Of(form, like));
  const int64_t cells = like[0].size();
  return RingVector::Zeros(cells * layout.wide_cells,
                           kHeadingWords + cells * layout.single_words);
}

absl::StatusOr<RingVector> EncodeAddend(AdditiveForm form, const Tensors& state,
                                        int64_t rows) {
  ASSIGN_OR_RETURN(const CellLayout layout, CellLayout::Of(form, state));
  const int64_t cells = state[0].size();
  ASSIGN_OR_RETURN(RingVector addend, ZeroAddend(form, state));
  addend.single_words()[kRowCount] = rows;
  for (int64_t i = 0; i < cells; ++i) {
    const CellWords cell(addend, layout, i);
    RETURN_IF_ERROR(form == AdditiveForm::kMoments ? PutMoments(state, i, cell)
                                                   : PutSum(state[0], i, cell));
  }
  return addend;
}

absl::StatusOr<PooledState> DecodeTotal(AdditiveForm form, const Tensors& like,
                                        RingVector total) {
  ASSIGN_OR_RETURN(const CellLayout layout, CellLayout::Of(form, like));
  const int64_t cells = like[0].size();
  const absl::Span<const uint64_t> heading = total.single_words();

  if (heading[kZeroCheck] != 0) {
    return absl::InternalError(
        "the sites' masks do not cancel, so they did not all run the same "
        "computation");
  }
  if (heading[kTooLargeMark] != 0) {
    return OutOfRange("a site's part is over 1.7e72 in size");
  }
  PooledState pooled = {.rows = static_cast<int64_t>(heading[kRowCount])};
  for (const Tensor& part : like) {
    ASSIGN_OR_RETURN(pooled.state.emplace_back(),
                     Tensor::Zeros(part.dtype(), part.shape()));
  }
  for (int64_t i = 0; i < cells; ++i) {
    const CellWords cell(total, layout, i);
    RETURN_IF_ERROR(form == AdditiveForm::kMoments
                        ? TakeMoments(cell, i, pooled.state)
                        : TakeSum(cell, i, pooled.state[0]));
  }
  pooled.has_nan = HasNan(pooled.state.back());
  return pooled;
}

}  // namespace insitu
