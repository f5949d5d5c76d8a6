// What a site releases for a QR must follow from its Gram matrix alone.
#include <memory>
#include <vector>

#include "common/ops/catalogue.h"
#include "server/engine/kernel.h"
#include "tests/support/matchers.h"

namespace insitu {
namespace {

constexpr int64_t kTriangleSide = 4;

std::unique_ptr<Combiner> EmptyTriangle() {
  const TensorTypes types = {{DType::kFloat64, {kTriangleSide, kTriangleSide}}};
  const Attributes none;
  return FindKernel(*FindOp("linalg.triangle").value())
      ->combiner({none, types}, types)
      .value();
}

std::vector<double> ReleasedRoot(const std::vector<double>& rows) {
  const std::unique_ptr<Combiner> triangle = EmptyTriangle();
  const Tensor matrix =
      Tensor::Of({std::ssize(rows) / kTriangleSide, kTriangleSide},
                 absl::MakeConstSpan(rows));
  EXPECT_THAT(triangle->Accumulate({matrix}), IsOk());
  const Tensor state = triangle->TakeState().value()[0];
  return {state.elements<double>().begin(), state.elements<double>().end()};
}

TEST(Triangle, RowsWithOneGramMatrixReleaseOneState) {
  // The second column is a multiple of the first, so rounding alone picks the
  // second row of their triangular factor.
  const std::vector<double> rows = {
      0.1, 0.3, 61, 1,  //
      0.7, 2.1, 45, 0,  //
      1.3, 3.9, 72, 1,  //
      0.9, 2.7, 38, 1,  //
      0.2, 0.6, 55, 0,
  };
  std::vector<double> rotated = rows;
  for (int64_t j = 0; j < kTriangleSide; ++j) {
    const int64_t below = j + 2 * kTriangleSide;
    rotated[j] = 0.6 * rows[j] + 0.8 * rows[below];
    rotated[below] = 0.8 * rows[j] - 0.6 * rows[below];
  }
  EXPECT_THAT(
      ReleasedRoot(rotated),
      testing::Pointwise(testing::DoubleNear(1e-11), ReleasedRoot(rows)));
}

TEST(Triangle, AStateOfAnotherShapeIsRejected) {
  const Tensor wide = Tensor::Zeros(DType::kFloat64, {4, 5}).value();
  EXPECT_FALSE(EmptyTriangle()->Merge({wide}).ok());
  EXPECT_FALSE(EmptyTriangle()->Merge({}).ok());
}

}  // namespace
}  // namespace insitu
