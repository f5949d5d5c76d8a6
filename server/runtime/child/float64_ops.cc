// Float64 for the elementwise ops that ONNX Runtime has, or computes, in
// float32 alone.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <string>
#include <string_view>

#include "onnx/defs/attr_proto_util.h"
#include "server/runtime/child/own_ops.h"

namespace insitu {
namespace {

struct Function {
  std::string_view name;
  double (*apply)(double x, double a, double b);
  // The op's attributes that `a` and `b` stand for.
  std::string_view a;
  std::string_view b;
};

template <double (*kFunction)(double)>
double Plain(double x, double /*a*/, double /*b*/) {
  return kFunction(x);
}

double Softplus(double x) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}
double HardSigmoid(double x, double a, double b) {
  return std::clamp(a * x + b, 0.0, 1.0);
}
double Elu(double x, double a, double /*b*/) {
  return x < 0 ? a * std::expm1(x) : x;
}
double TanhGelu(double x) {
  const double scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x / (1 + std::exp(-2 * scale * (x + 0.044715 * x * x * x)));
}

// The last three are no ops, only parts of rewritten ones.
constexpr auto kFunctions = std::to_array<Function>({
    {"Acos", Plain<std::acos>},
    {"Acosh", Plain<std::acosh>},
    {"Asin", Plain<std::asin>},
    {"Asinh", Plain<std::asinh>},
    {"Atan", Plain<std::atan>},
    {"Atanh", Plain<std::atanh>},
    {"Cos", Plain<std::cos>},
    {"Cosh", Plain<std::cosh>},
    {"Erf", Plain<std::erf>},
    {"Sinh", Plain<std::sinh>},
    {"Tan", Plain<std::tan>},
    {"Softplus", Plain<Softplus>},
    {"Elu", Elu, "alpha"},
    {"HardSigmoid", HardSigmoid, "alpha", "beta"},
    {"Selu", [](double x, double a, double b) { return b * Elu(x, a, 0); },
     "alpha", "gamma"},
    {"LeakyRelu", [](double x, double a, double) { return x < 0 ? a * x : x; },
     "alpha"},
    {"ThresholdedRelu",
     [](double x, double a, double) { return x > a ? x : 0; }, "alpha"},
    {"Shrink",
     [](double x, double a, double b) {
       return x < -a ? x + b : (x > a ? x - b : 0);
     },
     "lambd", "bias"},
    {"Binarizer", [](double x, double a, double) { return x > a ? 1.0 : 0.0; },
     "threshold"},
    {"Swish",
     [](double x, double a, double) { return x / (1 + std::exp(-a * x)); },
     "alpha"},
    {"Sigmoid",
     [](double x, double, double) { return 1 / (1 + std::exp(-x)); }},
    {"Softsign",
     [](double x, double, double) { return x / (1 + std::abs(x)); }},
    {"HardSwish",
     [](double x, double, double) { return x * HardSigmoid(x, 1.0 / 6, 0.5); }},
    {"Mish",
     [](double x, double, double) { return x * std::tanh(Softplus(x)); }},
    {"Gelu",
     [](double x, double, double) {
       return x / 2 * std::erfc(-x / std::numbers::sqrt2);
     }},
    {"tanh Gelu", Plain<TanhGelu>},
    {"divided", [](double x, double a, double) { return x / a; }},
    {"zero", [](double, double, double) { return 0.0; }},
});

const Function* FindFunction(std::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &Function::name);
  return found == kFunctions.end() ? nullptr : found;
}

class FunctionKernel {
 public:
  explicit FunctionKernel(Ort::ConstKernelInfo info)
      : function_(*FindFunction(info.GetAttribute<std::string>("function"))),
        a_(info.GetAttribute<float>("a")),
        b_(info.GetAttribute<float>("b")) {}

  void Compute(OrtKernelContext* raw_context) const {
    const Ort::KernelContext context(raw_context);
    const Ort::ConstValue x = context.GetInput(0);
    const Ort::TensorTypeAndShapeInfo type = x.GetTensorTypeAndShapeInfo();
    const auto* first = x.GetTensorData<double>();
    std::transform(
        first, first + type.GetElementCount(),
        context.GetOutput(0, type.GetShape()).GetTensorMutableData<double>(),
        [&](double element) { return function_.apply(element, a_, b_); });
  }

 private:
  const Function& function_;
  const double a_;
  const double b_;
};

onnx::NodeProto FunctionNode(std::string_view function, const std::string& x,
                             const std::string& y, float a = 0, float b = 0) {
  onnx::NodeProto node = OwnNode("Function", DType::kFloat64, x, y);
  *node.add_attribute() =
      onnx::MakeAttribute("function", std::string(function));
  *node.add_attribute() = onnx::MakeAttribute("a", a);
  *node.add_attribute() = onnx::MakeAttribute("b", b);
  return node;
}

}  // namespace

void AddFloat64Op(Ort::CustomOpDomain& domain) {
  AddOwnOp<FunctionKernel, double>("Function", domain);
}

bool LacksFloat64(const onnx::NodeProto& node) {
  if (node.output_size() != 1) return false;
  if (node.op_type() == "Mean") return node.input_size() >= 1;
  if (node.op_type() == "PRelu") return node.input_size() == 2;
  return node.input_size() == 1 && FindFunction(node.op_type()) != nullptr;
}

Nodes InFloat64(onnx::NodeProto node) {
  const std::string x = node.input(0);
  const std::string y = node.output(0);
  auto part = [&](std::string_view name) { return PartName(y, name); };
  if (node.op_type() == "Mean") {
    const auto count = static_cast<float>(node.input_size());
    node.set_op_type("Sum");
    node.set_output(0, part("sum"));
    return {node, FunctionNode("divided", part("sum"), y, count)};
  }
  if (node.op_type() == "PRelu") {
    return {FunctionNode("zero", x, part("zero")),
            OpNode("Less", {x, part("zero")}, part("negative")),
            OpNode("Mul", {x, node.input(1)}, part("scaled")),
            OpNode("Where", {part("negative"), part("scaled"), x}, y)};
  }
  const Function& function = *FindFunction(node.op_type());
  const bool is_tanh = AttributeOf(node, "approximate").s() == "tanh";
  return {FunctionNode(is_tanh ? "tanh Gelu" : function.name, x, y,
                       AttributeOf(node, function.a).f(),
                       AttributeOf(node, function.b).f())};
}

}  // namespace insitu
