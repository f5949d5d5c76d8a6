#ifndef SERVER_AGGREGATION_EXACT_NUMBER_H_
#define SERVER_AGGREGATION_EXACT_NUMBER_H_

#include <openssl/types.h>

#include <cstdint>
#include <memory>

#include "absl/types/span.h"

namespace insitu {

// An integer times a power of two. Its arithmetic never rounds.
class ExactNumber {
 public:
  enum class Fit : uint8_t { kExact, kTruncated, kTooLarge };

  // `x` must be finite.
  static ExactNumber Of(double x);
  // `cell` is a wide cell of ring.h, here and below.
  static ExactNumber FromCell(absl::Span<const uint64_t> cell);

  // Writes nothing if the number is too large for one site's part.
  Fit ToCell(absl::Span<uint64_t> cell) const;
  // The nearest one.
  double ToDouble() const;

  ExactNumber operator+(const ExactNumber& other) const;
  ExactNumber operator-(const ExactNumber& other) const;
  ExactNumber operator*(const ExactNumber& other) const;

 private:
  struct Free {
    void operator()(BIGNUM* number) const;
  };

  explicit ExactNumber(int exponent);

  // The same with another exponent. A higher one drops bits, towards zero.
  ExactNumber At(int exponent) const;

  std::unique_ptr<BIGNUM, Free> integer_;
  int exponent_;
};

}  // namespace insitu

#endif  // SERVER_AGGREGATION_EXACT_NUMBER_H_
