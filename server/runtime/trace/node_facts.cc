#include "server/runtime/trace/node_facts.h"

#include <algorithm>

#include "server/runtime/trace/folding.h"
#include "server/runtime/trace/output_types.h"
#include "server/runtime/trace/quirks.h"
#include "server/runtime/trace/rules.h"

namespace insitu::tracing {
namespace {

// libonnx needs numbers, so it is asked about two row counts. They give the
// fixed lengths and can overrule a rule, but never prove anything.
constexpr int64_t kProbeRows[] = {1009, 1013};

Facts ConstantFacts(const Step& step, Facts outputs) {
  if (step.node.attribute_size() != 1 || outputs.size() != 1) {
    return Facts(outputs.size());
  }
  const onnx::AttributeProto& value = step.node.attribute(0);
  if (value.name() == "value") return {FactOfTensor(value.t())};
  Elements elements;
  if (value.name() == "value_int") elements.push_back({value.i()});
  if (value.name() == "value_float") elements.push_back({.real = value.f()});
  for (const int64_t number : value.ints()) elements.push_back({number});
  for (const float real : value.floats()) elements.push_back({.real = real});
  Fact& output = outputs[0];
  if (output.IsSized() && output.dtype != DType::kString &&
      std::ssize(elements) == ElementCount(*output.shape) &&
      std::ssize(elements) <= kMaxFoldedElements) {
    output.elements = std::move(elements);
  }
  return outputs;
}

Placement ApplyRule(const Step& step) {
  const Rule* rule = RuleTable::Get().Find(step.op());
  for (int i = 0; i < step.input_count(); ++i) {
    if (step.Has(i) && step[i].IsExtent() &&
        (rule == nullptr || i >= 32 || (rule->extent_inputs >> i & 1) == 0)) {
      return CannotFollow("it computes with the number of rows");
    }
  }
  if (rule == nullptr) return CannotFollow("the op has no axis rule");
  for (int i = 0; i < step.input_count(); ++i) {
    if (step.Has(i) && !step[i].IsSized()) {
      return CannotFollow(absl::StrCat("the shape of `", step.node.input(i),
                                       "` is known only when the model runs"));
    }
  }
  ASSIGN_OR_RETURN(std::vector<RowAxis> placement, rule->place(step));
  if (const std::optional<Quirk> quirk = FindQuirk(step)) {
    return CannotFollow(
        absl::StrCat("ONNX Runtime is unreliable with ", quirk->use));
  }
  return placement;
}

// Turns an output's type for `row_count` rows into a fact about any number.
absl::StatusOr<Fact> WithRows(Fact output, RowAxis rows, int64_t row_count) {
  if (!output.IsSized()) {
    return CannotFollow("the shape of its output cannot be worked out");
  }
  if (rows.axis < 0 || rows.axis >= output.rank() ||
      (*output.shape)[rows.axis] % row_count != 0 ||
      (*output.shape)[rows.axis] / row_count != rows.outer * rows.inner) {
    return CannotFollow("its output does not grow in step with the rows");
  }
  (*output.shape)[rows.axis] /= row_count;
  output.rows = rows;
  return output;
}

absl::StatusOr<Facts> PlacedOutputs(const Step& step,
                                    const std::vector<RowAxis>& placement,
                                    int64_t row_count) {
  absl::StatusOr<Facts> outputs = OutputTypes(step, row_count);
  if (!outputs.ok()) {
    return CannotFollow(
        absl::StrCat("it does not take its inputs, for example with ",
                     row_count, " rows: ", outputs.status().message()));
  }
  for (int i = 0; i < step.node.output_size(); ++i) {
    Fact& output = (*outputs)[i];
    if (step.node.output(i).empty()) {
      output = {};
      continue;
    }
    const RowAxis& rows = placement[std::min<size_t>(i, placement.size() - 1)];
    ASSIGN_OR_RETURN(output, WithRows(output, rows, row_count));
  }
  return outputs;
}

}  // namespace

absl::StatusOr<Facts> NodeFacts(Step step) {
  Fact type_only;
  if (step.op() == "CastLike") {
    type_only.dtype = step[1].dtype;
    type_only.shape.emplace();
    step.inputs[1] = &type_only;
  }
  const bool on_rows = std::ranges::any_of(step.inputs, [](const Fact* input) {
    return input != nullptr && input->DependsOnRows();
  });
  if (!on_rows || step.FirstWithRows() < 0 || step.op() == "Shape" ||
      step.op() == "Size") {
    Facts outputs = OutputTypes(step, kProbeRows[0])
                        .value_or(Facts(step.node.output_size()));
    if (step.op() == "Constant") return ConstantFacts(step, std::move(outputs));
    if (Fold(step, outputs) || !on_rows) return outputs;
  }
  ASSIGN_OR_RETURN(const std::vector<RowAxis> placement, ApplyRule(step));
  ASSIGN_OR_RETURN(Facts outputs,
                   PlacedOutputs(step, placement, kProbeRows[0]));
  ASSIGN_OR_RETURN(const Facts again,
                   PlacedOutputs(step, placement, kProbeRows[1]));
  if (!std::ranges::equal(outputs, again, {}, &Fact::shape, &Fact::shape)) {
    return CannotFollow("its output's shape depends on the number of rows");
  }
  return outputs;
}

}  // namespace insitu::tracing
