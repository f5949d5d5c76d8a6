#include "server/aggregation/addends.h"

#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "common/base/errors.h"
#include "server/aggregation/masks.h"
#include "tests/support/matchers.h"

namespace insitu {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();

// Adds up the sites' states, each masked against the next site's.
absl::StatusOr<PooledState> Pool(AdditiveForm form,
                                 const std::vector<Tensors>& states) {
  ASSIGN_OR_RETURN(RingVector total, ZeroAddend(form, states[0]));
  const std::string nonce(kNonceBytes, 'n');
  for (size_t site = 0; site < states.size(); ++site) {
    ASSIGN_OR_RETURN(RingVector part, EncodeAddend(form, states[site], 10));
    RETURN_IF_ERROR(ApplyMask(absl::StrCat(site), nonce, "b",
                              RingVector::Sign::kPlus, part));
    RETURN_IF_ERROR(ApplyMask(absl::StrCat((site + 1) % states.size()), nonce,
                              "b", RingVector::Sign::kMinus, part));
    RETURN_IF_ERROR(total.Add(part.words()));
  }
  return DecodeTotal(form, states[0], std::move(total));
}

template <typename T>
absl::StatusOr<T> PooledSum(const std::vector<T>& parts) {
  std::vector<Tensors> states;
  states.reserve(parts.size());
  for (const T part : parts) states.push_back({Tensor::Scalar<T>(part)});
  ASSIGN_OR_RETURN(const PooledState pooled, Pool(AdditiveForm::kSums, states));
  return *pooled.state[0].data<T>();
}

Tensors MomentsOf(double count, double mean, double deviations) {
  return {Tensor::Scalar(count), Tensor::Scalar(mean),
          Tensor::Scalar(deviations)};
}

// The hardware rounds a sum of two correctly, so it is the oracle.
TEST(Addends, TwoFloatsAddAsTheHardwareAddsThem) {
  std::mt19937_64 random(4);  // NOLINT(bugprone-random-generator-seed)
  std::uniform_real_distribution<double> fraction(-1, 1);
  std::uniform_int_distribution<int> scale(-130, 170);
  std::uniform_int_distribution<int> gap(-60, 60);
  std::vector<double> left;
  std::vector<double> right;
  std::vector<double> expected;
  // Enough to span several of a mask's pieces.
  for (int i = 0; i < 5000; ++i) {
    const int exponent = scale(random);
    left.push_back(std::ldexp(fraction(random), exponent));
    right.push_back(std::ldexp(fraction(random), exponent + gap(random)));
    expected.push_back(left.back() + right.back());
  }
  const PooledState pooled =
      Pool(AdditiveForm::kSums,
           {{Tensor::Vector<double>(left)}, {Tensor::Vector<double>(right)}})
          .value();
  EXPECT_EQ(ElementsOf<double>(pooled.state[0]), expected);
  EXPECT_EQ(pooled.rows, 20);
}

TEST(Addends, RoundsOnlyTheTotal) {
  EXPECT_EQ(PooledSum<double>({1e70, 1e-50, -1e70}).value(), 1e-50);
  // The last part breaks a tie.
  EXPECT_EQ(PooledSum<double>({1, 0x1p-53, 0x1p-200}).value(), 1 + 0x1p-52);
  EXPECT_EQ(PooledSum<double>({1, 0x1p-53, 0}).value(), 1);
}

TEST(Addends, IntegersWrapAsInNumPy) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  EXPECT_EQ(PooledSum<int64_t>({kMost, -5, 2}).value(), kMost - 3);
  EXPECT_EQ(PooledSum<int64_t>({kMost, 1, 0}).value(), -kMost - 1);
  EXPECT_FALSE(PooledSum<bool>({false, false, false}).value());
  EXPECT_TRUE(PooledSum<bool>({true, false, true}).value());
}

TEST(Addends, NonFiniteValuesAddAsInIeee754) {
  EXPECT_EQ(PooledSum<double>({kInf, 1, kInf}).value(), kInf);
  EXPECT_EQ(PooledSum<double>({2, -kInf, 1}).value(), -kInf);
  EXPECT_TRUE(std::isnan(PooledSum<double>({kInf, -kInf, 1}).value()));
  EXPECT_TRUE(std::isnan(PooledSum<double>({NAN, 2, 1}).value()));
}

TEST(Addends, OutOfRangeIsAnError) {
  for (const double part : {0x1p240, -0x1p240, 1e308}) {
    EXPECT_THAT(
        PooledSum<double>({part, -part, 1}),
        StatusIs(StatusCode::kFailedPrecondition, HasSubstr("over 1.7e72")));
  }
  for (const double part : {1e-70, -1e-100, 5e-324}) {
    EXPECT_THAT(
        PooledSum<double>({part, 0, 0}),
        StatusIs(StatusCode::kFailedPrecondition, HasSubstr("lose digits")));
    EXPECT_EQ(PooledSum<double>({part, 1e-50, 0}).value(), 1e-50);
  }
  const double largest = std::nextafter(0x1p240, 0);
  EXPECT_EQ(PooledSum<double>({largest, largest}).value(), 2 * largest);
  EXPECT_EQ(PooledSum<double>({0x1p-256, 0}).value(), 0x1p-256);
}

TEST(Addends, APartThatCannotBeWrittenHidesTheOthers) {
  for (const double special : {double{NAN}, kInf, 1e300}) {
    RingVector part =
        EncodeAddend(AdditiveForm::kSums, {Tensor::Scalar(special)}, 10)
            .value();
    EXPECT_THAT(part.wide_cells(), testing::Each(testing::Ne(0U)));
  }
}

TEST(Addends, MomentsFarFromZeroKeepTheirDigits) {
  // Pairs around 1e15 - 1, 1e15 and 1e15 + 1: 0.5 within each, and 4 between.
  const PooledState pooled =
      Pool(AdditiveForm::kMoments,
           {MomentsOf(2, 1e15 - 1, 0.5), MomentsOf(2, 1e15, 0.5),
            MomentsOf(0, 0, 0), MomentsOf(2, 1e15 + 1, 0.5)})
          .value();
  EXPECT_THAT(ElementsOf<double>(pooled.state[0]), ElementsAre(6));
  EXPECT_THAT(ElementsOf<double>(pooled.state[1]), ElementsAre(1e15));
  EXPECT_THAT(ElementsOf<double>(pooled.state[2]), ElementsAre(5.5));
}

TEST(Addends, AMaskThatIsLeftOverIsAnError) {
  const Tensors state = {Tensor::Scalar(1.0)};
  RingVector part = EncodeAddend(AdditiveForm::kSums, state, 10).value();
  ASSERT_TRUE(ApplyMask("s", "n", "b", RingVector::Sign::kPlus, part).ok());
  EXPECT_THAT(DecodeTotal(AdditiveForm::kSums, state, std::move(part)).status(),
              StatusIs(StatusCode::kInternal, HasSubstr("do not cancel")));
}

// From the openssl program:
//   kdf -keylen 32 -kdfopt digest:SHA256 -kdfopt key:secret -kdfopt salt:nonce
//       -kdfopt info:binding HKDF
//   enc -aes-256-ctr -K KEY -iv 0, on 16 zero bytes
TEST(Masks, AreHkdfAndAesCtr) {
  RingVector vector = RingVector::Zeros(0, 2).value();
  ASSERT_TRUE(
      ApplyMask("secret", "nonce", "binding", RingVector::Sign::kPlus, vector)
          .ok());
  EXPECT_THAT(vector.single_words(),
              ElementsAre(0x4a4bacc53cd50a05U, 0x07ac1956fe7f2882U));
}

}  // namespace
}  // namespace insitu
