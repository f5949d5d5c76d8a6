#include "server/aggregation/exact_number.h"

#include <openssl/bn.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "absl/log/check.h"
#include "server/aggregation/ring.h"

namespace insitu {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int kWordBits = 64;
constexpr int kCellBytes = kWordsPerWideCell * sizeof(uint64_t);

// On numbers of this size OpenSSL fails only where `new` would.
void Must(bool succeeded) { CHECK(succeeded) << "out of memory"; }

}  // namespace

void ExactNumber::Free::operator()(BIGNUM* number) const { BN_free(number); }

ExactNumber::ExactNumber(int exponent)
    : integer_(BN_new()), exponent_(exponent) {
  Must(integer_ != nullptr);
}

ExactNumber ExactNumber::Of(double x) {
  constexpr int kDigits = std::numeric_limits<double>::digits;
  int exponent = 0;
  const double fraction = std::frexp(std::abs(x), &exponent);
  ExactNumber number(exponent - kDigits);
  Must(BN_set_word(number.integer_.get(),
                   static_cast<uint64_t>(std::ldexp(fraction, kDigits))) == 1);
  BN_set_negative(number.integer_.get(), x < 0 ? 1 : 0);
  return number;
}

ExactNumber ExactNumber::FromCell(absl::Span<const uint64_t> cell) {
  ExactNumber number(-kFractionBits);
  Must(BN_signed_lebin2bn(reinterpret_cast<const unsigned char*>(cell.data()),
                          kCellBytes, number.integer_.get()) != nullptr);
  return number;
}

ExactNumber ExactNumber::At(int exponent) const {
  ExactNumber number(exponent);
  const auto shift = exponent < exponent_ ? BN_lshift : BN_rshift;
  Must(shift(number.integer_.get(), integer_.get(),
             std::abs(exponent - exponent_)) == 1);
  return number;
}

ExactNumber::Fit ExactNumber::ToCell(absl::Span<uint64_t> cell) const {
  const ExactNumber fixed = At(-kFractionBits);
  if (BN_num_bits(fixed.integer_.get()) > kFractionBits + kIntegerBits) {
    return Fit::kTooLarge;
  }
  Must(BN_signed_bn2lebin(fixed.integer_.get(),
                          reinterpret_cast<unsigned char*>(cell.data()),
                          kCellBytes) == kCellBytes);
  return exponent_ >= -kFractionBits ||
                 BN_cmp(fixed.At(exponent_).integer_.get(), integer_.get()) == 0
             ? Fit::kExact
             : Fit::kTruncated;
}

double ExactNumber::ToDouble() const {
  const ExactNumber top =
      At(exponent_ + std::max(BN_num_bits(integer_.get()) - kWordBits, 0));
  uint64_t word = BN_get_word(top.integer_.get());
  // Or a number just above a tie would round as the tie does.
  if (BN_cmp(top.At(exponent_).integer_.get(), integer_.get()) != 0) word |= 1;
  const double magnitude = std::ldexp(static_cast<double>(word), top.exponent_);
  return BN_is_negative(integer_.get()) == 1 ? -magnitude : magnitude;
}

ExactNumber ExactNumber::operator+(const ExactNumber& other) const {
  ExactNumber sum = At(std::min(exponent_, other.exponent_));
  Must(BN_add(sum.integer_.get(), sum.integer_.get(),
              other.At(sum.exponent_).integer_.get()) == 1);
  return sum;
}

ExactNumber ExactNumber::operator-(const ExactNumber& other) const {
  return *this + other * Of(-1);
}

ExactNumber ExactNumber::operator*(const ExactNumber& other) const {
  thread_local const std::unique_ptr<BN_CTX, decltype(&BN_CTX_free)> scratch(
      BN_CTX_new(), BN_CTX_free);
  ExactNumber product(exponent_ + other.exponent_);
  Must(scratch != nullptr && BN_mul(product.integer_.get(), integer_.get(),
                                    other.integer_.get(), scratch.get()) == 1);
  return product;
}

}  // namespace insitu
