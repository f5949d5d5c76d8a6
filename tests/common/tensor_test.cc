#include "common/types/tensor.h"

#include <string>

#include "tests/support/matchers.h"

namespace insitu {
namespace {

// numpy.arange(6).reshape(2, 3)
Tensor TwoByThree() { return Tensor::Of<int64_t>({2, 3}, {0, 1, 2, 3, 4, 5}); }

TEST(Tensor, ViewsGiveNumpysElements) {
  const Tensor x = TwoByThree();
  EXPECT_THAT(ElementsOf<int64_t>(x.Permuted({1, 0})),
              ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(ElementsOf<int64_t>(x.Sliced(1, 2, 2, -2)),
              ElementsAre(2, 0, 5, 3));
  EXPECT_THAT(ElementsOf<int64_t>(x.Sliced(1, 1, 1).BroadcastTo({2, 2, 2})),
              ElementsAre(1, 1, 4, 4, 1, 1, 4, 4));
}

TEST(Tensor, ReshapeCopiesOnlyWhenItMust) {
  const Tensor x = TwoByThree();
  const Tensor column = x.Sliced(1, 1, 1).Reshaped({1, 2}).value();
  EXPECT_EQ(column.data<int64_t>(), x.data<int64_t>() + 1);
  EXPECT_THAT(ElementsOf<int64_t>(column), ElementsAre(1, 4));
  EXPECT_THAT(ElementsOf<int64_t>(x.Permuted({1, 0}).Reshaped({2, 3}).value()),
              ElementsAre(0, 3, 1, 4, 2, 5));
}

TEST(Tensor, ConcatenatesStrings) {
  const Tensor joined =
      Concatenate({Tensor::Of<std::string>({2, 1}, {"a", "b"}),
                   Tensor::Of<std::string>({2, 1}, {"c", "d"})},
                  1)
          .value();
  EXPECT_THAT(ElementsOf<std::string>(joined), ElementsAre("a", "c", "b", "d"));
}

TEST(Tensor, AllTensorsShareOneBudget) {
  // Never touched, so these take no real memory.
  const Shape over_half = {Tensor::SpareBytes() / 2 + 1024};
  auto first = Tensor::Allocate(DType::kUint8, over_half);
  ASSERT_THAT(first, IsOk());
  EXPECT_THAT(Tensor::Allocate(DType::kUint8, over_half),
              StatusIs(StatusCode::kResourceExhausted));
  first = Tensor();
  EXPECT_THAT(Tensor::Allocate(DType::kUint8, over_half), IsOk());
}

TEST(Tensor, AbsurdSizesAreErrors) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  EXPECT_THAT(Tensor::Allocate(DType::kFloat64, {kHuge}),
              StatusIs(StatusCode::kResourceExhausted));
  EXPECT_THAT(Tensor::Allocate(DType::kFloat64, {0, kHuge, kHuge}),
              StatusIs(StatusCode::kInvalidArgument));
  EXPECT_THAT(Tensor::Allocate(DType::kFloat64, {-1}),
              StatusIs(StatusCode::kInvalidArgument));
}

}  // namespace
}  // namespace insitu
