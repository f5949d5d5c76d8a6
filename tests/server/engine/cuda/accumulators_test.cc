#include "server/engine/cuda/accumulators.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <limits>
#include <vector>

namespace insitu::device::cuda {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Reduces the values before `split` and the rest apart, then merges the two.
template <typename Accumulator>
auto Reduce(const std::vector<double>& values, size_t split = 0) {
  typename Accumulator::State parts[] = {Accumulator::Empty(),
                                         Accumulator::Empty()};
  for (size_t i = 0; i < values.size(); ++i) {
    auto& part = parts[i >= split];
    part = Accumulator::Merge(part, Accumulator::Of(values[i]));
  }
  return Accumulator::Merge(parts[0], parts[1]);
}

TEST(AccumulatorsTest, MomentsFarFromZeroStayAccurateForEverySplit) {
  const std::vector<double> values = {1e9 + 4, 1e9 + 7, 1e9 + 13, 1e9 + 16};
  for (size_t split = 0; split <= values.size(); ++split) {
    const Moments moments = Reduce<MomentsAccumulator>(values, split);
    EXPECT_EQ(moments.count, 4);
    EXPECT_DOUBLE_EQ(moments.mean, 1e9 + 10);
    EXPECT_NEAR(moments.m2, 90, 1e-6);
  }
}

TEST(AccumulatorsTest, AnInfinityIsTheMeanAndSpoilsTheVariance) {
  for (const std::vector<double>& values :
       {std::vector{kInf}, {kInf, 1.0}, {1.0, kInf}, {kInf, kInf}}) {
    const Moments moments = Reduce<MomentsAccumulator>(values);
    EXPECT_EQ(moments.mean, kInf);
    EXPECT_TRUE(std::isnan(moments.m2));
  }
  EXPECT_TRUE(std::isnan(Reduce<MomentsAccumulator>({kInf, -kInf}).mean));
}

TEST(AccumulatorsTest, MeanSurvivesADifferenceThatOverflows) {
  EXPECT_EQ(Reduce<MomentsAccumulator>({1e308, -1e308}).mean, 0);
}

TEST(AccumulatorsTest, NanPropagatesThroughExtremesFromEitherSide) {
  for (size_t split = 0; split <= 3; ++split) {
    EXPECT_TRUE(std::isnan(Reduce<MinAccumulator>({1, kNan, -kInf}, split)));
    EXPECT_TRUE(std::isnan(Reduce<MaxAccumulator>({1, kNan, kInf}, split)));
  }
  EXPECT_EQ(Reduce<MinAccumulator>({3, 2}), 2);
  EXPECT_EQ(Reduce<MaxAccumulator>({-3, -2}), -2);
}

TEST(AccumulatorsTest, SumOfNegativeZerosIsPositiveZero) {
  EXPECT_FALSE(std::signbit(Reduce<SumAccumulator>({-0.0, -0.0})));
}

TEST(AccumulatorsTest, AnyCountsNanAsTrue) {
  EXPECT_FALSE(Reduce<AnyAccumulator>({}));
  EXPECT_FALSE(Reduce<AnyAccumulator>({0, -0.0}));
  EXPECT_TRUE(Reduce<AnyAccumulator>({0, kNan}));
}

}  // namespace
}  // namespace insitu::device::cuda
