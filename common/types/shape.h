#ifndef COMMON_TYPES_SHAPE_H_
#define COMMON_TYPES_SHAPE_H_

#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/types/span.h"

namespace insitu {

// A tensor's lengths. In a type, a negative one is symbolic: see below.
using Shape = absl::InlinedVector<int64_t, 4>;
using Dims = absl::Span<const int64_t>;

inline constexpr int kMaxRank = 16;
// Far above any memory, and low enough that sizes in bytes cannot overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 44;

// A length that is known only once the value has been computed.
inline constexpr int64_t kUnknownDim = -1;

// The length of a row set, which no plan knows.
constexpr int64_t RowDim(int row_set) { return -2 - int64_t{row_set}; }
constexpr bool IsRowDim(int64_t dim) { return dim <= -2; }
constexpr int RowSetOf(int64_t dim) { return static_cast<int>(-2 - dim); }

// The position of the first row axis, or -1.
int RowAxisOf(Dims shape);

// The product of the lengths that are not symbolic: for a sharded value, the
// elements in one row.
int64_t ElementCount(Dims shape);

// Checks the rank and the number of elements against the limits.
absl::Status CheckShapeLimits(Dims shape);

// "(rows, 3)".
std::string ShapeText(Dims shape);

}  // namespace insitu

#endif  // COMMON_TYPES_SHAPE_H_
