#include "common/ops/shape_rules.h"

#include <algorithm>
#include <numeric>
#include <string>

#include "common/base/errors.h"

namespace insitu {

absl::Status RowAxisError(std::string_view message) {
  return WithDetail(PlanError(message), {.rule = std::string(kShapeRule)});
}

absl::Status NeedsWholeRowsError() {
  return RowAxisError(
      "this needs the rows of all sites in one place, or picks rows by "
      "position, but rows stay at their site. Work along another axis, filter "
      "with a condition, or reduce the rows first (sum, mean, X.T @ X)");
}

absl::Status MismatchError(int64_t a_dim, int64_t b_dim, Dims a, Dims b) {
  const std::string shapes =
      absl::StrCat("shapes ", ShapeText(a), " and ", ShapeText(b));
  if (IsRowDim(a_dim) && IsRowDim(b_dim)) {
    return RowAxisError(absl::StrCat(
        shapes,
        " have different row sets: they come from different datasets, sites "
        "or filters. Take both from the same table, after its last filter"));
  }
  if (IsRowDim(a_dim) || IsRowDim(b_dim)) {
    return RowAxisError(absl::StrCat(
        shapes, " do not match: an axis of length ", std::max(a_dim, b_dim),
        " cannot line up with the sites' rows. An array may broadcast along "
        "the rows, never span them"));
  }
  return PlanError(shapes, " do not match (", a_dim, " against ", b_dim, ")");
}

absl::StatusOr<int> NormalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    return PlanError("axis ", axis, " is out of bounds for an array with ",
                     rank, rank == 1 ? " axis" : " axes");
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

absl::StatusOr<Ints> NormalizeAxes(const Ints& axes, int rank) {
  Ints normalized;
  for (int64_t axis : axes) {
    ASSIGN_OR_RETURN(const int position, NormalizeAxis(axis, rank));
    if (std::ranges::count(normalized, position) > 0) {
      return PlanError("axis ", axis, " is given twice");
    }
    normalized.push_back(position);
  }
  return normalized;
}

Ints AllAxes(int rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

absl::StatusOr<int> CheckedAxis(const OpCall& call) {
  const auto axis = call.attributes.Get<int64_t>("axis", -1);
  if (axis < 0) return PlanError("a primitive needs an `axis` of 0 or more");
  return NormalizeAxis(axis, call.inputs[0].rank());
}

absl::StatusOr<Shape> BroadcastShapes(Dims a, Dims b) {
  Shape shape(std::max(a.size(), b.size()));
  for (size_t from_end = 1; from_end <= shape.size(); ++from_end) {
    const int64_t a_dim = from_end <= a.size() ? a[a.size() - from_end] : 1;
    const int64_t b_dim = from_end <= b.size() ? b[b.size() - from_end] : 1;
    if (a_dim != b_dim && a_dim != 1 && b_dim != 1) {
      return MismatchError(a_dim, b_dim, a, b);
    }
    shape[shape.size() - from_end] = a_dim == 1 ? b_dim : a_dim;
  }
  return shape;
}

int AlignedAxis(Dims shape, int from_end) {
  const int axis = static_cast<int>(shape.size()) - from_end;
  return axis < 0 || shape[axis] == 1 ? AxisRule::kNoAxis : axis;
}

DType WidestOfKind(DType dtype) {
  if (IsFloat(dtype)) return DType::kFloat64;
  return IsUnsigned(dtype) ? DType::kUint64 : DType::kInt64;
}

absl::Status CheckDType(DType dtype, std::initializer_list<DType> allowed) {
  if (std::ranges::count(allowed, dtype) > 0) return absl::OkStatus();
  return PlanError("does not take ", dtype, " values");
}

absl::Status CheckSameDTypes(absl::Span<const TensorType> types) {
  for (const TensorType& type : types) {
    if (type.dtype != types[0].dtype) {
      return PlanError("cannot combine ", types[0].dtype, " with ", type.dtype);
    }
  }
  return absl::OkStatus();
}

SliceRange ResolveSlice(const Attributes& attributes, int64_t length) {
  // A longer step selects the same, and could overflow.
  const int64_t step = std::clamp(attributes.Get<int64_t>("step", 1),
                                  -kMaxElements, kMaxElements);
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = step > 0 ? length : length - 1;
  auto bound = [&](std::string_view name, int64_t fallback) {
    const auto* given = attributes.Find<int64_t>(name);
    if (given == nullptr) return fallback;
    return std::clamp(*given < 0 ? *given + length : *given, lowest, highest);
  };
  const int64_t start = bound("start", step > 0 ? lowest : highest);
  const int64_t stop = bound("stop", step > 0 ? highest : lowest);
  const int64_t distance = step > 0 ? stop - start : start - stop;
  return {.start = start,
          .count = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0,
          .step = step};
}

}  // namespace insitu
