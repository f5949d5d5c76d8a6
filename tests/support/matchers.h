#ifndef TESTS_SUPPORT_MATCHERS_H_
#define TESTS_SUPPORT_MATCHERS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "common/types/tensor.h"
#include "gmock/gmock.h"  // IWYU pragma: export
#include "gtest/gtest.h"  // IWYU pragma: export

namespace insitu {

using ::absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// The packaged Abseil leaves out its own status matchers.
inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER_P2(StatusIs, code, message, "") {
  *result_listener << "whose status is " << StatusOf(arg);
  return StatusOf(arg).code() == code &&
         testing::Matches(message)(std::string(StatusOf(arg).message()));
}
inline auto StatusIs(StatusCode code) { return StatusIs(code, testing::_); }
inline auto IsOk() { return StatusIs(StatusCode::kOk); }

// In row-major order.
template <typename T>
std::vector<T> ElementsOf(const Tensor& tensor) {
  EXPECT_EQ(tensor.dtype(), DTypeOf<T>());
  if (tensor.dtype() != DTypeOf<T>()) return {};
  const Tensor contiguous = tensor.Contiguous().value();
  return {contiguous.elements<T>().begin(), contiguous.elements<T>().end()};
}

}  // namespace insitu

#endif  // TESTS_SUPPORT_MATCHERS_H_
