#include "server/runtime/trace/folding.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "server/runtime/trace/element_arithmetic.h"

namespace insitu::tracing {
namespace {

// Gives the element at `index` of the node's only output.
using Folder = std::optional<Element> (*)(const Step&, const Fact& output,
                                          const Shape& index);

// Broadcasts. Empty if `index` is out of range.
std::optional<Element> At(const Fact& fact, Dims index) {
  if (!fact.elements || std::ssize(index) < fact.rank()) return std::nullopt;
  index = index.last(fact.rank());
  int64_t offset = 0;
  for (int axis = 0; axis < fact.rank(); ++axis) {
    const int64_t length = (*fact.shape)[axis];
    if (length == 1) continue;
    if (index[axis] < 0 || index[axis] >= length) return std::nullopt;
    offset = offset * length + index[axis];
  }
  return (*fact.elements)[offset];
}

// Whether every input from `first` on is a constant.
bool ConstantFrom(const Step& step, int first) {
  for (int i = first; i < step.input_count(); ++i) {
    if (step.Has(i) && !step[i].Integers()) return false;
  }
  return true;
}

std::optional<Element> Product(const Elements& factors) {
  std::optional<Element> product = Element{1};
  for (const Element& factor : factors) {
    if (product) product = Evaluate("Mul", DType::kInt64, {*product, factor});
  }
  return product;
}

std::optional<Element> FoldShape(const Step& step, const Fact&,
                                 const Shape& index) {
  if (!step[0].shape) return std::nullopt;
  const int64_t rank = step[0].rank();
  const int64_t start = std::clamp(step.Int("start"), -rank, rank);
  const int64_t axis = (start < 0 ? start + rank : start) + index.at(0);
  if (axis >= rank || (*step[0].shape)[axis] < 0) return std::nullopt;
  return step[0].Length(axis);
}

std::optional<Element> FoldSize(const Step& step, const Fact&, const Shape&) {
  if (!step[0].IsSized()) return std::nullopt;
  const int64_t count = ElementCount(*step[0].shape);
  return Element{count, step[0].rows && count > 0};
}

std::optional<Element> FoldElementwise(const Step& step, const Fact&,
                                       const Shape& index) {
  if (step.Find("broadcast")) return std::nullopt;
  Elements operands;
  for (const Fact* input : step.inputs) {
    const auto operand = input ? At(*input, index) : std::nullopt;
    if (!operand) return std::nullopt;
    operands.push_back(*operand);
  }
  return Evaluate(step.op(), *step[0].dtype, operands);
}

std::optional<Element> FoldCast(const Step& step, const Fact& output,
                                const Shape& index) {
  const std::optional<Element> element = At(step[0], index);
  if (!element) return std::nullopt;
  return Convert(*element, *step[0].dtype, *output.dtype);
}

std::optional<Element> FoldReshape(const Step& step, const Fact& output,
                                   const Shape& index) {
  if (!step[0].elements || !ConstantFrom(step, 1) ||
      std::ssize(*step[0].elements) != ElementCount(*output.shape)) {
    return std::nullopt;
  }
  return At({.shape = output.shape, .elements = step[0].elements}, index);
}

std::optional<Element> FoldExpand(const Step& step, const Fact&,
                                  const Shape& index) {
  return ConstantFrom(step, 1) ? At(step[0], index) : std::nullopt;
}

std::optional<Element> FoldFill(const Step& step, const Fact&, const Shape&) {
  if (!ConstantFrom(step, 0)) return std::nullopt;
  if (!step.Find("value")) return Element{};
  const Fact value = FactOfTensor(step.Attribute("value").t());
  if (!value.elements || value.elements->size() != 1) return std::nullopt;
  return value.elements->front();
}

std::optional<Element> FoldRange(const Step& step, const Fact&,
                                 const Shape& index) {
  if (!ConstantFrom(step, 0)) return std::nullopt;
  const auto start = At(step[0], {0});
  const auto delta = At(step[2], {0});
  if (!start || !delta) return std::nullopt;
  const auto offset = Product({*delta, {index.at(0)}});
  if (!offset) return std::nullopt;
  return Evaluate("Add", DType::kInt64, {*start, *offset});
}

std::optional<Element> FoldProduct(const Step& step, const Fact& output,
                                   const Shape&) {
  if (!step[0].elements || step[0].dtype == DType::kFloat32 ||
      !ConstantFrom(step, 1) || ElementCount(*output.shape) != 1) {
    return std::nullopt;
  }
  return Product(*step[0].elements);
}

std::optional<Element> FoldGather(const Step& step, const Fact&,
                                  const Shape& at) {
  Shape index = at;
  if (!step[0].elements || !ConstantFrom(step, 1)) return std::nullopt;
  const std::optional<int> axis = AxisIn(step.Int("axis"), step[0].rank());
  if (!axis) return std::nullopt;
  const auto picked = At(step[1], Dims(index).subspan(*axis, step[1].rank()));
  if (!picked) return std::nullopt;
  const std::optional<int> position =
      AxisIn(picked->factor, static_cast<int>((*step[0].shape)[*axis]));
  if (!position) return std::nullopt;
  index.erase(index.begin() + *axis, index.begin() + *axis + step[1].rank());
  index.insert(index.begin() + *axis, *position);
  return At(step[0], index);
}

std::optional<Element> FoldSlice(const Step& step, const Fact&,
                                 const Shape& at) {
  Shape index = at;
  if (!step[0].elements || !ConstantFrom(step, 1)) return std::nullopt;
  const auto ranges = SliceRanges(step);
  if (!ranges) return std::nullopt;
  for (const SliceRange& range : *ranges) {
    const int64_t length = (*step[0].shape)[range.axis];
    int64_t start = range.start.factor;
    if (start < 0) start += length;
    start = std::max<int64_t>(0, std::min(start, length - (range.stride < 0)));
    index[range.axis] = start + index[range.axis] * range.stride;
  }
  return At(step[0], index);
}

std::optional<Element> FoldConcat(const Step& step, const Fact& output,
                                  const Shape& at) {
  Shape index = at;
  const std::optional<int> axis = AxisIn(step.Int("axis"), output.rank());
  if (!axis) return std::nullopt;
  for (const Fact* part : step.inputs) {
    if (!part || !part->elements || part->rank() != output.rank()) break;
    if (index[*axis] < (*part->shape)[*axis]) return At(*part, index);
    index[*axis] -= (*part->shape)[*axis];
  }
  return std::nullopt;
}

std::optional<Element> FoldTranspose(const Step& step, const Fact& output,
                                     const Shape& at) {
  Shape index = at;
  const auto& order = step.Attribute("perm").ints();
  if (output.rank() != 2) return std::nullopt;
  if (order.empty() || order[0] == 1) std::swap(index[0], index[1]);
  return At(step[0], index);
}

Folder FolderFor(std::string_view op) {
  static const auto* const kFolders = [] {
    auto* folders = new absl::flat_hash_map<std::string_view, Folder>{
        {"Cast", FoldCast},     {"CastLike", FoldCast},
        {"Concat", FoldConcat}, {"ConstantOfShape", FoldFill},
        {"Expand", FoldExpand}, {"Gather", FoldGather},
        {"Range", FoldRange},   {"ReduceProd", FoldProduct},
        {"Shape", FoldShape},   {"Size", FoldSize},
        {"Slice", FoldSlice},   {"Transpose", FoldTranspose}};
    for (const char* name :
         {"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}) {
      folders->emplace(name, FoldReshape);
    }
    for (const char* name : {"Abs",   "Add",         "And",
                             "Ceil",  "Div",         "Equal",
                             "Floor", "Greater",     "GreaterOrEqual",
                             "Less",  "LessOrEqual", "Max",
                             "Min",   "Mod",         "Mul",
                             "Neg",   "Not",         "Or",
                             "Sub",   "Where"}) {
      folders->emplace(name, FoldElementwise);
    }
    return folders;
  }();
  const auto found = kFolders->find(op);
  return found == kFolders->end() ? nullptr : found->second;
}

bool FoldSplit(const Step& step, Facts& outputs) {
  if (!step[0].elements || step[0].rank() != 1 || !ConstantFrom(step, 1)) {
    return false;
  }
  int64_t total = 0;
  for (const Fact& part : outputs) total += ElementCount(*part.shape);
  if (total != std::ssize(*step[0].elements)) return false;
  auto next = step[0].elements->begin();
  for (Fact& part : outputs) {
    part.elements.emplace(next, next + ElementCount(*part.shape));
    next += ElementCount(*part.shape);
  }
  return true;
}

// An empty output has no element to show that its shape is fixed.
bool EmptyOutputIsFixed(const Step& step) {
  if (step.op() == "Shape") return true;
  const bool has_data = step.op() == "Slice" || step.op() == "Gather";
  return (!has_data || step[0].elements) && ConstantFrom(step, has_data);
}

}  // namespace

bool Fold(const Step& step, Facts& outputs) {
  for (const Fact& output : outputs) {
    if (!output.IsSized() || !Fits({}, *output.dtype) ||
        ElementCount(*output.shape) > kMaxFoldedElements) {
      return false;
    }
  }
  if (step.op() == "Split") return FoldSplit(step, outputs);
  const Folder folder = FolderFor(step.op());
  if (folder == nullptr || outputs.size() != 1) return false;
  Fact& output = outputs[0];
  Elements elements(ElementCount(*output.shape));
  if (elements.empty() && !EmptyOutputIsFixed(step)) return false;
  Shape index(output.rank(), 0);
  for (Element& element : elements) {
    const std::optional<Element> folded = folder(step, output, index);
    if (!folded || !Fits(*folded, *output.dtype)) return false;
    element = *folded;
    for (int axis = output.rank() - 1; axis >= 0; --axis) {
      if (++index[axis] < (*output.shape)[axis]) break;
      index[axis] = 0;
    }
  }
  output.elements = std::move(elements);
  return true;
}

}  // namespace insitu::tracing
