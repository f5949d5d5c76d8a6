#include "server/runtime/child/float64_ops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <string>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "common/base/errors.h"
#include "onnx/defs/attr_proto_util.h"
#include "onnx/defs/schema.h"
#include "onnx/shape_inference/implementation.h"
#include "server/runtime/child/onnx_walk.h"

namespace insitu {
namespace {

// No caller's model may use it: the model check refuses other domains.
constexpr char kFloat64Domain[] = "insitu.float64";
constexpr char kFloat64Op[] = "Function";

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

struct FunctionOp : Ort::CustomOpBase<FunctionOp, FunctionKernel> {
  static void* CreateKernel(const OrtApi&, const OrtKernelInfo* info) {
    return new FunctionKernel(Ort::ConstKernelInfo(info));
  }
  static const char* GetName() { return kFloat64Op; }
  static size_t GetInputTypeCount() { return 1; }
  static size_t GetOutputTypeCount() { return 1; }
  static ONNXTensorElementDataType GetInputType(size_t) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE;
  }
  static ONNXTensorElementDataType GetOutputType(size_t) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE;
  }
};

onnx::NodeProto OpNode(std::string_view op,
                       std::initializer_list<std::string> inputs,
                       const std::string& output) {
  onnx::NodeProto node;
  node.set_op_type(op);
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  node.add_output(output);
  return node;
}

onnx::NodeProto FunctionNode(std::string_view function, const std::string& x,
                             const std::string& y, float a = 0, float b = 0) {
  onnx::NodeProto node = OpNode(kFloat64Op, {x}, y);
  node.set_domain(kFloat64Domain);
  *node.add_attribute() =
      onnx::MakeAttribute("function", std::string(function));
  *node.add_attribute() = onnx::MakeAttribute("a", a);
  *node.add_attribute() = onnx::MakeAttribute("b", b);
  return node;
}

// As given, or else the default.
const onnx::AttributeProto& AttributeOf(const onnx::NodeProto& node,
                                        std::string_view name) {
  auto given =
      std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
  if (given != node.attribute().end()) return *given;
  const auto& declared =
      onnx::OpSchemaRegistry::Schema(node.op_type(),
                                     IsStandardOp(node) ? "" : node.domain())
          ->attributes();
  auto found = declared.find(std::string(name));
  return found == declared.end() ? onnx::AttributeProto::default_instance()
                                 : found->second.default_value;
}

bool IsRewritable(const onnx::NodeProto& node) {
  if (node.output_size() != 1) return false;
  if (node.op_type() == "Mean") return node.input_size() >= 1;
  if (node.op_type() == "PRelu") return node.input_size() == 2;
  return node.input_size() == 1 && FindFunction(node.op_type()) != nullptr;
}

std::vector<onnx::NodeProto> Rewritten(onnx::NodeProto node) {
  const std::string x = node.input(0);
  const std::string y = node.output(0);
  auto part = [&](std::string_view name) {
    return absl::StrCat(y, "/", kFloat64Domain, "/", name);
  };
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

// `typed` is `graph` after type inference. `doubles` names the float64 values
// of the graphs around it.
bool RewriteGraph(onnx::GraphProto& graph, const onnx::GraphProto& typed,
                  absl::flat_hash_set<std::string> doubles) {
  for (const auto* values :
       {&typed.input(), &typed.value_info(), &typed.output()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      if (value.type().tensor_type().elem_type() == onnx::TensorProto::DOUBLE)
        doubles.insert(value.name());
    }
  }
  for (const onnx::TensorProto& tensor : typed.initializer()) {
    if (tensor.data_type() == onnx::TensorProto::DOUBLE)
      doubles.insert(tensor.name());
  }
  bool changed = false;
  google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes;
  nodes.Swap(graph.mutable_node());
  for (int i = 0; i < nodes.size(); ++i) {
    onnx::NodeProto& node = nodes[i];
    for (int j = 0; j < node.attribute_size(); ++j) {
      if (!node.attribute(j).has_g()) continue;
      changed |= RewriteGraph(*node.mutable_attribute(j)->mutable_g(),
                              typed.node(i).attribute(j).g(), doubles);
    }
    if (!IsRewritable(node) || !doubles.contains(node.input(0))) {
      *graph.add_node() = std::move(node);
      continue;
    }
    for (onnx::NodeProto& part : Rewritten(std::move(node)))
      *graph.add_node() = std::move(part);
    changed = true;
  }
  return changed;
}

// A cheap test that spares most models a copy and an inference.
bool MayNeedRewriting(const onnx::ModelProto& model) {
  using google::protobuf::DynamicCastMessage;
  bool has_op = false;
  bool has_double = false;
  ForEachMessage(model, [&](const google::protobuf::Message& part) {
    if (const auto* node = DynamicCastMessage<onnx::NodeProto>(&part)) {
      has_op |= IsRewritable(*node);
    } else if (const auto* tensor =
                   DynamicCastMessage<onnx::TensorProto>(&part)) {
      has_double |= tensor->data_type() == onnx::TensorProto::DOUBLE;
    } else if (const auto* type =
                   DynamicCastMessage<onnx::TypeProto::Tensor>(&part)) {
      has_double |= type->elem_type() == onnx::TensorProto::DOUBLE;
    } else if (const auto* attribute =
                   DynamicCastMessage<onnx::AttributeProto>(&part)) {
      has_double |= attribute->i() == onnx::TensorProto::DOUBLE;
    }
    return absl::OkStatus();
  }).IgnoreError();
  return has_op && has_double;
}

}  // namespace

void SupplyFloat64Ops(onnx::ModelProto& model, Ort::SessionOptions& options) {
  if (!MayNeedRewriting(model)) return;
  onnx::ModelProto typed = model;
  try {
    onnx::shape_inference::InferShapes(typed);
  } catch (const std::runtime_error&) {
    return;  // ONNX Runtime says what is wrong, if anything is.
  }
  if (!RewriteGraph(*model.mutable_graph(), typed.graph(), {})) return;
  onnx::OperatorSetIdProto& opset = *model.add_opset_import();
  opset.set_domain(kFloat64Domain);
  opset.set_version(1);
  static const FunctionOp kOp;
  static const absl::NoDestructor<Ort::CustomOpDomain> kDomainOfOp([] {
    Ort::CustomOpDomain domain(kFloat64Domain);
    domain.Add(&kOp);
    return domain;
  }());
  options.Add(*kDomainOfOp);
}

}  // namespace insitu
