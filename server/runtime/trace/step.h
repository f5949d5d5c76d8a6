#ifndef SERVER_RUNTIME_TRACE_STEP_H_
#define SERVER_RUNTIME_TRACE_STEP_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "onnx/defs/schema.h"
#include "server/runtime/trace/fact.h"

namespace insitu::tracing {

// "node `sm` (Softmax)", or "node 3 (Softmax)" for one without a name.
std::string NodeText(const onnx::NodeProto& node, int position);

// The two kinds of refusal. The tracer puts the node's text before them.
absl::Status Mixes(std::string_view reason);
absl::Status CannotFollow(std::string_view reason);

// Counts a negative axis from the end. Empty if it is out of range.
std::optional<int> AxisIn(int64_t axis, int rank);

// A node, with what is known about its inputs.
struct Step {
  const onnx::NodeProto& node;
  const onnx::OpSchema& schema;
  // Null for one that is left out.
  std::vector<const Fact*> inputs;

  const std::string& op() const { return node.op_type(); }
  int version() const { return schema.since_version(); }
  int input_count() const { return static_cast<int>(inputs.size()); }
  bool Has(int input) const {
    return input < input_count() && inputs[input] != nullptr;
  }
  // The tracer has checked that the inputs that the schema requires are there.
  const Fact& operator[](int input) const { return *inputs[input]; }
  bool HasRows(int input) const { return Has(input) && inputs[input]->rows; }
  // The first input with rows, or -1.
  int FirstWithRows() const;

  // The node's attribute, else the schema's default, else null.
  const onnx::AttributeProto* Find(const std::string& name) const;
  // As Find, but an absent attribute reads as zero or empty.
  const onnx::AttributeProto& Attribute(const std::string& name) const;
  int64_t Int(const std::string& name) const { return Attribute(name).i(); }

  // A list that is an attribute in some opsets and an input in others. Empty
  // if it is not given; nullopt if it is known only when the model runs.
  std::optional<std::vector<int64_t>> List(const std::string& name,
                                           int input) const;
  // Such a list of axes, made non-negative; nullopt if one is out of range or
  // repeated.
  std::optional<std::vector<int64_t>> Axes(int input, int rank) const;
};

// What a Slice does on one axis.
struct SliceRange {
  int axis;
  Element start;
  Element end;
  int64_t stride;
};
// Empty if the bounds are not known.
std::optional<std::vector<SliceRange>> SliceRanges(const Step& step);

// The scales of a Resize or an Upsample. Empty if they are not known.
std::optional<Elements> ResizeScales(const Step& step);

}  // namespace insitu::tracing

#endif  // SERVER_RUNTIME_TRACE_STEP_H_
