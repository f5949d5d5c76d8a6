#include "server/aggregation/ring.h"

#include "absl/numeric/int128.h"
#include "common/base/errors.h"
#include "server/engine/combiner.h"

namespace insitu {

absl::StatusOr<RingVector> RingVector::Zeros(int64_t wide_cells,
                                             int64_t single_words) {
  const int64_t wide_words = wide_cells * kWordsPerWideCell;
  ASSIGN_OR_RETURN(Tensor words,
                   Tensor::Zeros(DType::kUint64, {wide_words + single_words}));
  return RingVector(std::move(words), wide_words);
}

absl::Span<uint64_t> RingVector::wide_cells() {
  return absl::MakeSpan(words_.mutable_data<uint64_t>(), wide_words_);
}

absl::Span<uint64_t> RingVector::single_words() {
  return absl::MakeSpan(words_.mutable_data<uint64_t>() + wide_words_,
                        words_.size() - wide_words_);
}

void RingVector::Add(Sign sign, int64_t first,
                     absl::Span<const uint64_t> addend) {
  // To subtract is to add the complement and one.
  const uint64_t flip = sign == Sign::kMinus ? ~uint64_t{0} : 0;
  uint64_t* words = words_.mutable_data<uint64_t>();
  uint64_t carry = 0;
  int64_t position = first;
  for (uint64_t word : addend) {
    if (position >= wide_words_ || position % kWordsPerWideCell == 0) {
      carry = flip & 1;
    }
    const absl::uint128 sum =
        absl::uint128(words[position]) + (word ^ flip) + carry;
    words[position++] = absl::Uint128Low64(sum);
    carry = absl::Uint128High64(sum);
  }
}

absl::Status RingVector::Add(const Tensor& words) {
  if (words.dtype() != DType::kUint64 || words.shape() != words_.shape() ||
      !words.IsContiguous()) {
    return MalformedStateError();
  }
  Add(Sign::kPlus, 0, words.elements<uint64_t>());
  return absl::OkStatus();
}

}  // namespace insitu
