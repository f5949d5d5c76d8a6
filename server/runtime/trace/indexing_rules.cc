// Ops that select or place elements by index.
#include "server/runtime/trace/rules.h"

namespace insitu::tracing {
namespace {

absl::Status PicksRows() { return Mixes("it picks rows by position"); }

Placement Slice(const Step& step) {
  if (!step[0].rows) return PicksRows();
  const auto ranges = SliceRanges(step);
  if (!ranges) return CannotFollow("its bounds are not valid constants");
  const int axis = step[0].rows->axis;
  const Element length = step[0].Length(axis);
  for (const SliceRange& range : *ranges) {
    if (range.axis != axis) {
      if (!range.start.per_row && !range.end.per_row) continue;
      return Mixes("its bounds depend on the number of rows");
    }
    const int64_t end_per_row =
        range.end.factor / (range.end.per_row ? 1 : kMaxTracedRows);
    if (range.start != Element{0} || range.stride != 1 ||
        end_per_row < length.factor) {
      return PicksRows();
    }
  }
  return KeepAnyAxis(step);
}

Placement Gather(const Step& step) {
  ASSIGN_OR_RETURN(const int along, AxisAttribute(step, step[0].rank()));
  if (!step[0].rows) {
    const int axis = step[1].rows->axis;
    return Keep(step, {{}, {axis}}, {along + axis});
  }
  const int axis = step[0].rows->axis;
  if (axis == along) return PicksRows();
  return Keep(step, {{axis}},
              {axis < along ? axis : axis + step[1].rank() - 1});
}

Placement GatherElements(const Step& step) {
  ASSIGN_OR_RETURN(const int along, AxisAttribute(step, step[0].rank()));
  const int axis = step[step.FirstWithRows()].rows->axis;
  if (axis != along) return Keep(step, {{axis}, {axis}}, {axis});
  if (step[0].rows) return PicksRows();
  return Keep(step, {{}, {axis}}, {axis});
}

// How many of the data's axes an index of GatherND or ScatterND addresses.
absl::StatusOr<int> IndexDepth(const Step& step) {
  const Fact& indices = step[1];
  if (indices.rank() == 0 || indices.Length(indices.rank() - 1).per_row ||
      indices.shape->back() == 0 || indices.shape->back() > step[0].rank()) {
    return CannotFollow(
        "the last axis of its indices is not a short, fixed one");
  }
  return static_cast<int>(indices.shape->back());
}

Placement GatherNd(const Step& step) {
  ASSIGN_OR_RETURN(const int depth, IndexDepth(step));
  const int64_t batch = step.Int("batch_dims");
  if (batch < 0 || batch >= step[1].rank()) {
    return CannotFollow("its batch_dims is out of range");
  }
  const int axis = step[step.FirstWithRows()].rows->axis;
  if (axis < batch) return Keep(step, {{axis}, {axis}}, {axis});
  if (!step[0].rows) return Keep(step, {{}, {axis}}, {axis});
  const int beyond = axis - static_cast<int>(batch) - depth;
  if (beyond < 0) return PicksRows();
  return Keep(step, {{axis}}, {step[1].rank() - 1 + beyond});
}

Placement ScatterElements(const Step& step) {
  ASSIGN_OR_RETURN(const int axis, DataRowAxis(step));
  ASSIGN_OR_RETURN(const int along, AxisAttribute(step, step[0].rank()));
  if (axis == along) return PicksRows();
  return Keep(step, {{axis}, {axis}, {axis}}, {axis});
}

Placement ScatterNd(const Step& step) {
  ASSIGN_OR_RETURN(const int axis, DataRowAxis(step));
  ASSIGN_OR_RETURN(const int depth, IndexDepth(step));
  if (axis < depth) return PicksRows();
  return Keep(step, {{axis}, {}, {step[1].rank() - 1 + axis - depth}}, {axis});
}

Placement OneHot(const Step& step) {
  ASSIGN_OR_RETURN(const int axis, DataRowAxis(step));
  ASSIGN_OR_RETURN(const int added, AxisAttribute(step, step[0].rank() + 1));
  return Keep(step, {{axis}}, {axis < added ? axis : axis + 1});
}

Placement ReverseSequence(const Step& step) {
  ASSIGN_OR_RETURN(const int axis, DataRowAxis(step));
  if (axis == step.Int("time_axis")) {
    return Mixes("it reverses along the row axis");
  }
  if (axis > 1) return KeepAnyAxis(step);
  return Keep(step, {{axis}, {0}}, {axis});
}

Placement Select(const Step&) {
  return Mixes("what it returns, and how much, depends on all the rows");
}

}  // namespace

void AddIndexingRules(RuleTable& table) {
  table.Add({"Slice"}, {Slice, 1 << 2});
  table.Add({"Gather"}, {Gather});
  table.Add({"GatherElements"}, {GatherElements});
  table.Add({"GatherND"}, {GatherNd});
  table.Add({"Scatter", "ScatterElements"}, {ScatterElements});
  table.Add({"ScatterND"}, {ScatterNd});
  table.Add({"OneHot"}, {OneHot});
  table.Add({"ReverseSequence"}, {ReverseSequence});
  table.Add({"NonMaxSuppression", "NonZero", "StringSplit", "Unique"},
            {Select});
}

}  // namespace insitu::tracing
