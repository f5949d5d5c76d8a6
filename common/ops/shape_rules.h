// Shape arithmetic that op declarations share. Lengths may be symbolic.
#ifndef COMMON_OPS_SHAPE_RULES_H_
#define COMMON_OPS_SHAPE_RULES_H_

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/ops/op_def.h"

namespace insitu {

// The rule that a program breaks when it misuses a row axis. A planner reports
// such an error as a mistake, and a site as a refusal.
inline constexpr std::string_view kShapeRule = "shape";

// In the `shape` of a reshape, the place of the row axis.
inline constexpr int64_t kRowAxisMarker = -2;

absl::Status RowAxisError(std::string_view message);
absl::Status NeedsWholeRowsError();
// Explains why two lengths, of arrays shaped `a` and `b`, do not go together.
absl::Status MismatchError(int64_t a_dim, int64_t b_dim, Dims a, Dims b);

// Counts a negative axis from the end.
absl::StatusOr<int> NormalizeAxis(int64_t axis, int rank);
// Likewise, keeping their order and rejecting repeats.
absl::StatusOr<Ints> NormalizeAxes(const Ints& axes, int rank);
// 0, 1, ..., rank - 1.
Ints AllAxes(int rank);

// A primitive's `axis`, which must already be normalised.
absl::StatusOr<int> CheckedAxis(const OpCall& call);

absl::StatusOr<Shape> BroadcastShapes(Dims a, Dims b);
// The axis of `shape` that lies `from_end` places from the end (1 is the last),
// or kNoAxis if `shape` is broadcast along it.
int AlignedAxis(Dims shape, int from_end);

// float64, int64 or uint64: the type that sums of `dtype` run in.
DType WidestOfKind(DType dtype);

absl::Status CheckDType(DType dtype, std::initializer_list<DType> allowed);
absl::Status CheckSameDTypes(absl::Span<const TensorType> types);

// What Python's slice(start, stop, step) selects from `length` elements.
struct SliceRange {
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;
};
SliceRange ResolveSlice(const Attributes& attributes, int64_t length);

}  // namespace insitu

#endif  // COMMON_OPS_SHAPE_RULES_H_
