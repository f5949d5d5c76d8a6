#include "common/types/shape.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"

namespace insitu {

int RowAxisOf(Dims shape) {
  const auto* found = std::ranges::find_if(shape, IsRowDim);
  return found == shape.end() ? -1 : static_cast<int>(found - shape.begin());
}

int64_t ElementCount(Dims shape) {
  int64_t count = 1;
  for (int64_t dim : shape) {
    if (dim >= 0) count *= dim;
  }
  return count;
}

absl::Status CheckShapeLimits(Dims shape) {
  if (shape.size() > kMaxRank) {
    return PlanError("an array has ", shape.size(), " axes; the limit is ",
                     kMaxRank);
  }
  // Zeros are skipped, or the strides of an empty array could overflow.
  int64_t count = 1;
  for (int64_t dim : shape) {
    if (dim > 0 &&
        (__builtin_mul_overflow(count, dim, &count) || count > kMaxElements)) {
      return PlanError("an array would have more than 2^44 elements");
    }
  }
  return absl::OkStatus();
}

std::string ShapeText(Dims shape) {
  auto format = [](std::string* out, int64_t dim) {
    if (dim >= 0) {
      absl::StrAppend(out, dim);
    } else {
      absl::StrAppend(out, IsRowDim(dim) ? "rows" : "?");
    }
  };
  return absl::StrCat("(", absl::StrJoin(shape, ", ", format),
                      shape.size() == 1 ? ",)" : ")");
}

}  // namespace insitu
