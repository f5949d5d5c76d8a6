// What the ops whose results have cells share.
#ifndef COMMON_OPS_CELLS_H_
#define COMMON_OPS_CELLS_H_

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "common/ops/op_def.h"

namespace insitu {

inline constexpr int64_t kMaxCells = 1'000'000;
// In all the cells of one result together.
inline constexpr int64_t kMaxCellStatistics = 1 << 22;

// What a result tells of each cell's rows, and of what sites withheld.
inline constexpr std::array<std::pair<std::string_view, DType>, 3>
    kCountColumns = {{
        {"count_low", DType::kInt64},
        {"count_high", DType::kInt64},
        {"partial", DType::kBool},
    }};

// For a result with `width` statistics in each cell.
absl::Status CheckCellCount(int64_t cells, int64_t width);

// The axis rule of an op that reduces all its inputs along their first axes.
AxisRule ReduceFirstAxes(const OpCall& call, int input, int axis);

}  // namespace insitu

#endif  // COMMON_OPS_CELLS_H_
