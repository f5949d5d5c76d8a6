// The numbers that secure aggregation adds. They wrap, so one with a uniform
// mask on it is uniform itself.
#ifndef SERVER_AGGREGATION_RING_H_
#define SERVER_AGGREGATION_RING_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/types/tensor.h"

namespace insitu {

// A wide cell is a 512-bit fixed-point number in two's complement, lowest word
// first.
inline constexpr int kWordsPerWideCell = 8;
inline constexpr int kFractionBits = 256;
// One site's part is below 2^kIntegerBits, so that kMostSites cannot overflow.
inline constexpr int kIntegerBits = 240;
inline constexpr int kMostSites = 1 << 15;
// Of two sites, each could work out the other's part from the total.
inline constexpr int kFewestSites = 3;

// Wide cells, and then single words that add modulo 2^64.
class RingVector {
 public:
  enum class Sign : uint8_t { kPlus, kMinus };

  static absl::StatusOr<RingVector> Zeros(int64_t wide_cells,
                                          int64_t single_words);

  // A uint64 vector, as it travels.
  const Tensor& words() const { return words_; }
  absl::Span<uint64_t> wide_cells();
  absl::Span<uint64_t> single_words();

  // `addend` stands for the words from `first` on. It must lie within the
  // vector, and not start or end inside a wide cell.
  void Add(Sign sign, int64_t first, absl::Span<const uint64_t> addend);
  // For another vector's words(), which may come from a peer.
  absl::Status Add(const Tensor& words);

 private:
  RingVector(Tensor words, int64_t wide_words)
      : words_(std::move(words)), wide_words_(wide_words) {}

  Tensor words_;
  int64_t wide_words_;
};

}  // namespace insitu

#endif  // SERVER_AGGREGATION_RING_H_
