#include "server/runtime/trace/step.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "common/ops/shape_rules.h"

namespace insitu::tracing {
namespace {

std::optional<Elements> SliceBounds(const Step& step, const std::string& name,
                                    int input) {
  if (step.Has(input)) return step[input].elements;
  Elements bounds;
  for (const int64_t bound : step.Attribute(name).ints()) {
    bounds.push_back({.factor = bound});
  }
  return bounds;
}

}  // namespace

std::string NodeText(const onnx::NodeProto& node, int position) {
  if (node.name().empty()) {
    return absl::StrCat("node ", position, " (", node.op_type(), ")");
  }
  return absl::StrCat("node `", node.name(), "` (", node.op_type(), ")");
}

absl::Status Mixes(std::string_view reason) {
  return RowAxisError(absl::StrCat("mixes rows: ", reason));
}

absl::Status CannotFollow(std::string_view reason) {
  return RowAxisError(
      absl::StrCat("cannot be proved to keep rows apart: ", reason));
}

std::optional<int> AxisIn(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) return std::nullopt;
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int Step::FirstWithRows() const {
  for (int input = 0; input < input_count(); ++input) {
    if (HasRows(input)) return input;
  }
  return -1;
}

const onnx::AttributeProto* Step::Find(const std::string& name) const {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.name() == name) return &attribute;
  }
  const auto declared = schema.attributes().find(name);
  if (declared == schema.attributes().end()) return nullptr;
  const onnx::AttributeProto& fallback = declared->second.default_value;
  return fallback.has_name() ? &fallback : nullptr;
}

const onnx::AttributeProto& Step::Attribute(const std::string& name) const {
  const onnx::AttributeProto* found = Find(name);
  return found ? *found : onnx::AttributeProto::default_instance();
}

std::optional<std::vector<int64_t>> Step::List(const std::string& name,
                                               int input) const {
  if (Has(input)) return inputs[input]->Integers();
  const auto& list = Attribute(name).ints();
  return std::vector<int64_t>(list.begin(), list.end());
}

std::optional<std::vector<int64_t>> Step::Axes(int input, int rank) const {
  const std::optional<std::vector<int64_t>> given = List("axes", input);
  if (!given) return std::nullopt;
  std::vector<int64_t> axes;
  for (const int64_t number : *given) {
    const std::optional<int> axis = AxisIn(number, rank);
    if (!axis || std::ranges::count(axes, *axis) > 0) return std::nullopt;
    axes.push_back(*axis);
  }
  return axes;
}

std::optional<std::vector<SliceRange>> SliceRanges(const Step& step) {
  const std::optional<Elements> starts = SliceBounds(step, "starts", 1);
  const std::optional<Elements> ends = SliceBounds(step, "ends", 2);
  auto axes = step.Axes(3, step[0].rank());
  auto strides = step.List("steps", 4);
  if (!starts || !ends || !axes || !strides) return std::nullopt;
  const size_t count = starts->size();
  if (axes->empty() && std::ssize(*starts) <= step[0].rank()) {
    axes->resize(count);
    std::iota(axes->begin(), axes->end(), 0);
  }
  if (strides->empty()) strides->assign(count, 1);
  if (ends->size() != count || axes->size() != count ||
      strides->size() != count) {
    return std::nullopt;
  }
  std::vector<SliceRange> ranges;
  ranges.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    ranges.push_back({static_cast<int>((*axes)[i]), (*starts)[i], (*ends)[i],
                      (*strides)[i]});
  }
  return ranges;
}

std::optional<Elements> ResizeScales(const Step& step) {
  const int input = step.version() < 11 ? 1 : 2;
  if (step.Has(input)) return step[input].elements;
  Elements scales;
  for (const float scale : step.Attribute("scales").floats()) {
    scales.push_back({.real = scale});
  }
  return scales;
}

}  // namespace insitu::tracing
