// A stage can hold any call at all, so each one must be rejected or run, and
// what runs must have the type that was inferred. Most telling under ASan.
#include <algorithm>
#include <limits>
#include <random>

#include "common/ops/catalogue.h"
#include "common/ops/lowering.h"
#include "server/engine/kernel.h"
#include "server/engine/local_values.h"
#include "tests/support/matchers.h"

namespace insitu {
namespace {

class CallDrawer {
 public:
  explicit CallDrawer(uint32_t seed) : random_(seed) {}

  Attributes DrawAttributes(const OpDef& op) {
    Attributes attributes;
    for (const AttributeSpec& spec : op.attributes) {
      if (spec.required || Below(spec.name == "axis" ? 8 : 2) > 0) {
        attributes.Set(spec.name, DrawAttribute(spec.type));
      }
    }
    return attributes;
  }

  // Often alike, or few calls would be valid.
  std::vector<Tensor> DrawInputs(const OpDef& op) {
    std::vector<Tensor> inputs;
    DType dtype = DrawDType();
    Shape shape = DrawShape();
    const size_t count = op.variadic_inputs ? 1 + Below(3) : op.inputs.size();
    while (inputs.size() < count) {
      inputs.push_back(DrawTensor(dtype, shape));
      if (Below(3) == 0) dtype = DrawDType();
      if (Below(2) == 0) shape = DrawShape();
    }
    return inputs;
  }

 private:
  int64_t Below(int64_t bound) {
    return static_cast<int64_t>(random_() % bound);
  }

  int64_t DrawInteger() {
    using Limits = std::numeric_limits<int64_t>;
    if (Below(12) == 0) return Below(2) == 0 ? Limits::min() : Limits::max();
    return Below(2) == 0 ? Below(2) : Below(7) - 3;
  }

  DType DrawDType() {
    if (Below(2) == 0) return Below(2) == 0 ? DType::kFloat64 : DType::kInt64;
    return Below(4) == 0 ? DType::kBool : static_cast<DType>(1 + Below(16));
  }

  Shape DrawShape() {
    Shape shape(Below(4));
    for (int64_t& dim : shape) dim = Below(4);
    return shape;
  }

  // Transposed half of the time, so that it is not contiguous.
  Tensor DrawTensor(DType dtype, Shape shape) {
    const bool transposed = shape.size() == 2 && Below(2) == 0;
    if (transposed) std::swap(shape[0], shape[1]);
    Tensor tensor = Tensor::Zeros(dtype, shape).value();
    VisitArithmetic(dtype, [&]<typename T>() {
      for (T& x : absl::MakeSpan(tensor.mutable_data<T>(), tensor.size())) {
        x = Below(10) == 0 ? std::numeric_limits<T>::quiet_NaN()
                           : static_cast<T>(DrawInteger());
      }
    });
    return transposed ? tensor.Permuted({1, 0}) : tensor;
  }

  Strings DrawNames() {
    const Strings known = {"0", "1", "-2.5", "True", "nan", "1e999", "", "eye"};
    Strings names(Below(4));
    for (std::string& name : names) name = known[Below(std::ssize(known))];
    return names;
  }

  Attribute DrawAttribute(AttributeType type) {
    switch (type) {
      case AttributeType::kBool:
        return Below(2) == 0;
      case AttributeType::kInt:
        return DrawInteger();
      case AttributeType::kFloat:
        return static_cast<double>(DrawInteger());
      case AttributeType::kString:
        return Below(2) == 0 ? "clamp" : "error";
      case AttributeType::kDType:
        return DrawDType();
      case AttributeType::kStrings:
        return DrawNames();
      case AttributeType::kInts:
        break;
    }
    Ints list(Below(4));
    for (int64_t& item : list) item = DrawInteger();
    return list;
  }

  std::mt19937 random_;
};

// Returns whether the call was valid and ran.
bool TryCall(const OpDef& op, bool as_primitive, CallDrawer& draw) {
  const std::vector<Tensor> inputs = draw.DrawInputs(op);
  const Attributes attributes = draw.DrawAttributes(op);
  Graph graph;
  Operands operands;
  std::string call = std::string(op.name) + " " + attributes.Text();
  for (const Tensor& input : inputs) {
    operands.push_back({graph.AddParameter({input.dtype(), input.shape()})});
    call += " " + TypeText({input.dtype(), input.shape()});
  }
  Lowering lowering(graph, nullptr);
  absl::Status status =
      (as_primitive ? lowering.EmitAll(op.name, operands, attributes)
                    : lowering.Apply(op, operands, attributes))
          .status();
  std::vector<Tensor> values = BindValues(graph, inputs);
  for (const Node& node : graph.nodes()) {
    if (status.ok()) status = RunLocalNode(graph, node, values);
    for (ValueId output : node.outputs) {
      const TensorType& type = graph.type(output);
      if (!status.ok() || std::ranges::count(type.shape, kUnknownDim) > 0)
        continue;
      EXPECT_EQ(TypeText({values[output].dtype(), values[output].shape()}),
                TypeText(type))
          << call;
      EXPECT_THAT(values[output].Contiguous(), IsOk()) << call;
    }
  }
  EXPECT_NE(status.code(), StatusCode::kInternal) << call << ": " << status;
  return status.ok();
}

TEST(Kernels, AnyCallIsRejectedOrGivesItsInferredType) {
  CallDrawer draw(/*seed=*/1);
  for (const OpDef& op : Catalogue()) {
    // These need a site's rows, or a model.
    if (op.takes_table || op.inputs.empty() || op.name == "compress") continue;
    if (op.runs_model) continue;
    // These split or join movable rows, which takes a pass.
    if (op.name == "pool.scatter" || op.name == "pool.gather") continue;
    int ran = 0;
    // Few draws suit an op whose inputs must all fit one another.
    for (int i = 0; i < (ran > 0 ? 2000 : 200'000); ++i) {
      ran += TryCall(op, i % 2 == 0, draw) ? 1 : 0;
    }
    EXPECT_GT(ran, 0) << op.name;
  }
}

}  // namespace
}  // namespace insitu
