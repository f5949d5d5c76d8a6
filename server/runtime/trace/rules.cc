#include "server/runtime/trace/rules.h"

#include <algorithm>

namespace insitu::tracing {
namespace {

// "input `W`", by the schema's name for it.
std::string InputText(const Step& step, int input) {
  const auto& formals = step.schema.inputs();
  if (input >= std::ssize(formals) ||
      formals[input].GetOption() == onnx::OpSchema::Variadic) {
    return absl::StrCat("input ", input);
  }
  return absl::StrCat("input `", formals[input].GetName(), "`");
}

}  // namespace

const RuleTable& RuleTable::Get() {
  static const RuleTable* const kTable = [] {
    auto* table = new RuleTable;
    AddArithmeticRules(*table);
    AddIndexingRules(*table);
    AddLayoutRules(*table);
    AddMlRules(*table);
    AddNetworkRules(*table);
    return table;
  }();
  return *kTable;
}

const Rule* RuleTable::Find(std::string_view op) const {
  const auto found = rules_.find(op);
  return found == rules_.end() ? nullptr : &found->second;
}

void RuleTable::Add(std::initializer_list<std::string_view> ops, Rule rule) {
  for (const std::string_view op : ops) rules_.emplace(op, rule);
}

Placement Keep(const Step& step, absl::Span<const Aligned> inputs,
               absl::Span<const int> output_axes) {
  const RowAxis rows = *step[step.FirstWithRows()].rows;
  auto aligned = [inputs](int i) {
    return i < std::ssize(inputs) ? inputs[i] : Aligned{};
  };
  for (int i = 0; i < step.input_count(); ++i) {
    if (!step.HasRows(i) || step[i].rows == rows.MovedTo(aligned(i).axis)) {
      continue;
    }
    if (step[i].rows->axis == aligned(i).axis) {
      return Mixes("its inputs lay out their rows differently");
    }
    return Mixes(absl::StrCat(InputText(step, i), " has the rows on axis ",
                              step[i].rows->axis,
                              ", which the op does not take slice by slice"));
  }
  for (int i = 0; i < step.input_count(); ++i) {
    const auto [axis, broadcasts] = aligned(i);
    if (!step.Has(i) || step[i].rows || axis < 0) continue;
    if (!broadcasts || axis >= step[i].rank() || (*step[i].shape)[axis] != 1) {
      return Mixes(absl::StrCat("it pairs rows by position with ",
                                InputText(step, i), ", of shape ",
                                ShapeText(*step[i].shape)));
    }
  }
  std::vector<RowAxis> outputs;
  outputs.reserve(output_axes.size());
  for (const int axis : output_axes) outputs.push_back(rows.MovedTo(axis));
  return outputs;
}

absl::StatusOr<int> DataRowAxis(const Step& step) {
  if (step.HasRows(0)) return step[0].rows->axis;
  return CannotFollow(
      absl::StrCat("the rows are not in its ", InputText(step, 0)));
}

absl::StatusOr<int> AxisAttribute(const Step& step, int rank) {
  const std::optional<int> axis = AxisIn(step.Int("axis"), rank);
  if (!axis || !step.Find("axis")) {
    return CannotFollow("its axis is missing or out of range");
  }
  return *axis;
}

absl::StatusOr<std::vector<int64_t>> KnownAxes(const Step& step, int input,
                                               int rank) {
  std::optional<std::vector<int64_t>> axes = step.Axes(input, rank);
  if (!axes) return CannotFollow("its axes are not valid constants");
  return *std::move(axes);
}

Placement KeepAnyAxis(const Step& step) {
  ASSIGN_OR_RETURN(const int axis, DataRowAxis(step));
  return Keep(step, {{axis}}, {axis});
}

Placement KeepBatchAxis(const Step& step) {
  if (step.HasRows(0) && step[0].rank() == 1) {
    return Mixes("it takes a vector for the features of a single row");
  }
  return Keep(step, {{0}}, {0});
}

Placement Regroup(const Fact& fact, int axis, int64_t before, int64_t after) {
  const Dims shape = *fact.shape;
  const RowAxis& rows = *fact.rows;
  const int64_t outer = ElementCount(shape.first(rows.axis)) * rows.outer;
  const int64_t inner = ElementCount(shape.subspan(rows.axis + 1)) * rows.inner;
  if (std::min({outer, inner, before, after}) == 0) {
    return CannotFollow("it reshapes an empty tensor");
  }
  if (outer % before != 0 || inner % after != 0) {
    return Mixes("its new shape cuts across the rows");
  }
  return std::vector<RowAxis>{{axis, outer / before, inner / after}};
}

}  // namespace insitu::tracing
