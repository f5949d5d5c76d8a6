#include "server/runtime/trace/subgraphs.h"

#include "common/base/errors.h"

namespace insitu::tracing {
namespace {

void AddCapturedNames(const onnx::GraphProto& graph,
                      absl::flat_hash_set<std::string>& captured) {
  absl::flat_hash_set<std::string> local = {""};
  auto use = [&](const std::string& name) {
    if (!local.contains(name)) captured.insert(name);
  };
  for (const auto& input : graph.input()) local.insert(input.name());
  for (const auto& tensor : graph.initializer()) local.insert(tensor.name());
  for (const auto& sparse : graph.sparse_initializer()) {
    local.insert(sparse.values().name());
  }
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& name : node.input()) use(name);
    for (const std::string& name : CapturedNames(node)) use(name);
    local.insert(node.output().begin(), node.output().end());
  }
  for (const auto& output : graph.output()) use(output.name());
}

void ClearDeclaredTypes(onnx::GraphProto& graph) {
  graph.clear_value_info();
  for (auto& input : *graph.mutable_input()) input.clear_type();
  for (auto& output : *graph.mutable_output()) output.clear_type();
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) ClearDeclaredTypes(*attribute.mutable_g());
    }
  }
}

bool SameLayout(const Fact& a, const Fact& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.rows == b.rows;
}

int ScanStateCount(const Step& step) {
  return step.input_count() - static_cast<int>(step.Int("num_scan_inputs"));
}

// The axis that a Scan's attribute gives to one of its inputs or outputs.
std::optional<int> ScanAxis(const Step& step, const std::string& name,
                            int index, int rank) {
  const auto& axes = step.Attribute(name).ints();
  return AxisIn(index < axes.size() ? axes[index] : 0, rank);
}

}  // namespace

absl::flat_hash_set<std::string> CapturedNames(const onnx::NodeProto& node) {
  absl::flat_hash_set<std::string> captured;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.has_g()) AddCapturedNames(attribute.g(), captured);
  }
  return captured;
}

onnx::GraphProto WithoutDeclaredTypes(onnx::GraphProto graph) {
  ClearDeclaredTypes(graph);
  return graph;
}

absl::StatusOr<Facts> EitherBranch(const Facts& first, const Facts& second) {
  if (first.size() != second.size()) {
    return CannotFollow("its branches have different numbers of outputs");
  }
  Facts outputs(first.size());
  for (size_t i = 0; i < first.size(); ++i) {
    const Fact& a = first[i];
    const Fact& b = second[i];
    if (SameLayout(a, b) && a.elements == b.elements) {
      outputs[i] = {a.dtype, a.shape, a.rows, a.elements};
      continue;
    }
    if (a.DependsOnRows() || b.DependsOnRows()) {
      return CannotFollow("its branches place the rows differently");
    }
    outputs[i].dtype = a.dtype ? a.dtype : b.dtype;
    if (!a.shape || !b.shape || a.rank() != b.rank()) continue;
    Shape& shape = outputs[i].shape.emplace(*a.shape);
    for (int axis = 0; axis < a.rank(); ++axis) {
      if (shape[axis] != (*b.shape)[axis]) shape[axis] = kUnknownDim;
    }
  }
  return outputs;
}

absl::StatusOr<Facts> ScanBodyInputs(const Step& step) {
  const int64_t scanned = step.Int("num_scan_inputs");
  if (step.version() < 9 || scanned < 1 || scanned > step.input_count()) {
    return CannotFollow("this form of the op has no axis rule");
  }
  const int states = ScanStateCount(step);
  Facts inputs;
  for (int i = 0; i < step.input_count(); ++i) {
    if (!step.Has(i) || !step[i].IsSized() || step[i].IsExtent()) {
      return CannotFollow("an input is no tensor of a known shape");
    }
    Fact& input =
        inputs.emplace_back(Fact{step[i].dtype, step[i].shape, step[i].rows});
    if (i < states) continue;
    const std::optional<int> axis =
        ScanAxis(step, "scan_input_axes", i - states, input.rank());
    if (!axis || (input.rows && input.rows->axis == *axis)) {
      return CannotFollow("it scans along the row axis");
    }
    input.shape->erase(input.shape->begin() + *axis);
    if (input.rows && input.rows->axis > *axis) --input.rows->axis;
  }
  return inputs;
}

absl::StatusOr<Facts> ScanOutputs(const Step& step, Facts body) {
  const int states = ScanStateCount(step);
  const Fact& scanned = step[states];
  const int64_t iterations =
      (*scanned.shape)[*ScanAxis(step, "scan_input_axes", 0, scanned.rank())];
  for (int i = 0; i < std::ssize(body); ++i) {
    Fact& output = body[i];
    if (!output.IsSized() || output.IsExtent() || iterations == 0) {
      return CannotFollow("its body gives no tensor of a known shape");
    }
    output = {output.dtype, output.shape, output.rows};
    if (i < states) {
      if (SameLayout(output, step[i])) continue;
      return CannotFollow("its body changes the shape of a state");
    }
    const std::optional<int> axis =
        ScanAxis(step, "scan_output_axes", i - states, output.rank() + 1);
    if (!axis) return CannotFollow("an axis is out of range");
    output.shape->insert(output.shape->begin() + *axis, iterations);
    if (!CheckShapeLimits(*output.shape).ok()) {
      return CannotFollow("an output is too large");
    }
    if (output.rows && output.rows->axis >= *axis) ++output.rows->axis;
  }
  if (std::ssize(body) < states) return CannotFollow("its body drops a state");
  return body;
}

}  // namespace insitu::tracing
