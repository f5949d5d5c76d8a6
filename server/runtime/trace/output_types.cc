#include "server/runtime/trace/output_types.h"

#include <algorithm>
#include <exception>
#include <list>

#include "common/base/errors.h"
#include "server/runtime/trace/einsum.h"
#include "server/runtime/trace/quirks.h"
#include "server/runtime/trace/subgraphs.h"

namespace insitu::tracing {
namespace {

using onnx::shape_inference::GraphInferenceContext;
using onnx::shape_inference::GraphInferencerImpl;

// Shows a step to libonnx.
class StepContext final : public onnx::InferenceContext {
 public:
  StepContext(const Step& step, int64_t row_count, GraphInferenceContext* outer)
      : step_(step),
        outer_(outer),
        types_(step.inputs.size()),
        elements_(step.inputs.size()),
        outputs_(step.node.output_size()) {
    for (int i = 0; i < step.input_count(); ++i) {
      if (!step.Has(i)) continue;
      types_[i] = TypeAt(step[i], row_count);
      if (step[i].elements) elements_[i] = ElementsAt(step[i], row_count);
    }
  }

  const onnx::AttributeProto* getAttribute(
      const std::string& name) const override {
    return step_.Find(name);
  }
  size_t getNumInputs() const override { return types_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override {
    return step_.inputs.at(index) ? &types_[index] : nullptr;
  }
  const onnx::TensorProto* getInputData(size_t index) const override {
    const Fact* input = step_.inputs.at(index);
    if (input == nullptr) return nullptr;
    return input->elements ? &elements_[index] : input->literal;
  }
  const onnx::SparseTensorProto* getInputSparseData(size_t) const override {
    return nullptr;
  }
  const onnx::TensorShapeProto* getSymbolicInput(size_t) const override {
    return nullptr;
  }
  size_t getNumOutputs() const override { return outputs_.size(); }
  onnx::TypeProto* getOutputType(size_t index) override {
    return &outputs_.at(index);
  }
  onnx::GraphInferencer* getGraphAttributeInferencer(
      const std::string& name) override {
    if (outer_ == nullptr) return nullptr;
    graphs_.push_back(WithoutDeclaredTypes(step_.Attribute(name).g()));
    return &inferencers_.emplace_back(graphs_.back(), *outer_);
  }

 private:
  const Step& step_;
  GraphInferenceContext* outer_;
  std::vector<onnx::TypeProto> types_;
  std::vector<onnx::TensorProto> elements_;
  std::vector<onnx::TypeProto> outputs_;
  std::list<onnx::GraphProto> graphs_;
  std::list<GraphInferencerImpl> inferencers_;
};

// The schema whose inference describes what ONNX Runtime does.
const onnx::OpSchema& InferringSchema(const Step& step) {
  const std::string& op = step.op();
  // Older schemas mishandle the negative and unsorted axes that it accepts.
  constexpr int kNegativeAxesOpset = 11;
  if (step.version() < kNegativeAxesOpset &&
      (op == "Concat" || op == "Flatten" || op == "Split" || op == "Squeeze" ||
       op == "Unsqueeze")) {
    return *onnx::OpSchemaRegistry::Schema(op, kNegativeAxesOpset);
  }
  const char* stand_in = nullptr;
  if (op == "GlobalLpPool") stand_in = "GlobalMaxPool";
  if (op == "PRelu" && step.version() >= 7) stand_in = "Add";
  if (op == "GreaterOrEqual" || op == "LessOrEqual") stand_in = "Greater";
  if (op == "GroupNormalization" || op == "MeanVarianceNormalization" ||
      (op == "StringNormalizer" &&
       step.Attribute("stopwords").strings().empty() && step[0].IsSized() &&
       ElementCount(*step[0].shape) > 0)) {
    stand_in = "Relu";
  }
  // ONNX Runtime applies the newest rule for `ceil_mode` in every opset.
  if (op == "MaxPool" || op == "AveragePool" || op == "LpPool") {
    stand_in = op.c_str();
  }
  return stand_in ? *onnx::OpSchemaRegistry::Schema(stand_in) : step.schema;
}

Fact Sized(DType dtype, Shape shape) {
  if (std::ranges::any_of(shape, [](int64_t n) { return n < kUnknownDim; }) ||
      !CheckShapeLimits(shape).ok()) {
    return {.dtype = dtype};
  }
  return {.dtype = dtype, .shape = std::move(shape)};
}

Facts ClassifierTypes(const Step& step, int64_t batch) {
  const int64_t names = step.Attribute("classlabels_strings").strings_size();
  int64_t scores = names > 0
                       ? names
                       : step.Attribute("classlabels_ints").ints_size() +
                             step.Attribute("classlabels_int64s").ints_size();
  // Without probabilities, support vectors give a score to each pair.
  if (step.op() == "SVMClassifier" &&
      step.Attribute("prob_a").floats().empty() &&
      std::ranges::any_of(step.Attribute("vectors_per_class").ints(),
                          [](int64_t count) { return count > 0; })) {
    scores = scores > 2 ? scores * (scores - 1) / 2 : 2;
  }
  return {Sized(names > 0 ? DType::kString : DType::kInt64, {batch}),
          Sized(DType::kFloat32, {batch, scores})};
}

// For the ML ops that libonnx does not infer in full. `x` is the first input.
std::optional<Facts> MlTypes(const Step& step, const Fact& x) {
  const std::string& op = step.op();
  if (op == "Imputer") return Facts{x};
  if (op == "Scaler" || op == "Normalizer") {
    return Facts{{.dtype = DType::kFloat32, .shape = x.shape}};
  }
  int64_t batch = kUnknownDim;
  if (x.shape) batch = x.rank() > 1 ? x.shape->front() : 1;
  auto matrix = [batch](int64_t width) {
    return Facts{Sized(DType::kFloat32, {batch, width})};
  };
  if (op == "LinearRegressor") return matrix(step.Int("targets"));
  if (op == "SVMRegressor") return matrix(1);
  if (op == "TreeEnsembleRegressor") return matrix(step.Int("n_targets"));
  if (op == "SVMClassifier" || op == "TreeEnsembleClassifier") {
    return ClassifierTypes(step, batch);
  }
  if (op == "FeatureVectorizer") {
    int64_t width = 0;
    for (const int64_t part : step.Attribute("inputdimensions").ints()) {
      if (part < 0 || part > INT32_MAX) return matrix(kUnknownDim);
      width += part;
    }
    return matrix(width);
  }
  return std::nullopt;
}

Facts ExtractedFeatureTypes(const Fact& x, const Fact& indices) {
  if (!x.dtype || !x.shape || x.rank() == 0) return {{.dtype = x.dtype}};
  Shape shape = x.rank() == 1 ? Shape{1, 0} : *x.shape;
  shape.back() = indices.IsSized() ? ElementCount(*indices.shape) : kUnknownDim;
  return {Sized(*x.dtype, std::move(shape))};
}

// libonnx's inference crashes on some valid equations.
Fact EinsumType(const Step& step, const StepContext& context) {
  const std::optional<Equation> equation = EquationOf(step);
  if (!equation || !step[0].dtype) return {.dtype = step[0].dtype};
  Shape shape(equation->output.size(), 1);
  for (int i = 0; i < step.input_count(); ++i) {
    const Fact input = FactOfType(*context.getInputType(i));
    if (!input.shape) return {.dtype = step[0].dtype};
    for (int axis = 0; axis < input.rank(); ++axis) {
      const size_t at = equation->output.find(equation->inputs[i][axis]);
      if (at != Labels::npos && shape[at] == 1)
        shape[at] = (*input.shape)[axis];
    }
  }
  return Sized(*step[0].dtype, std::move(shape));
}

Facts InferOrThrow(const Step& step, int64_t row_count,
                   GraphInferenceContext* outer) {
  StepContext context(step, row_count, outer);
  if (step.op() == "Einsum") return {EinsumType(step, context)};
  if (step.schema.domain() == onnx::AI_ONNX_ML_DOMAIN) {
    const Fact x = FactOfType(*context.getInputType(0));
    if (step.op() == "ArrayFeatureExtractor") {
      return ExtractedFeatureTypes(x, FactOfType(*context.getInputType(1)));
    }
    if (std::optional<Facts> types = MlTypes(step, x)) return *std::move(types);
  }
  InferringSchema(step).GetTypeAndShapeInferenceFunction()(context);
  Facts outputs;
  outputs.reserve(context.getNumOutputs());
  for (size_t i = 0; i < context.getNumOutputs(); ++i) {
    outputs.push_back(FactOfType(*context.getOutputType(i)));
  }
  // libonnx lets this pass, and ONNX Runtime's optimiser may repair it.
  if (step.op() == "Reshape" && step[0].IsSized() && !step[0].rows &&
      outputs.at(0).IsSized() &&
      ElementCount(*step[0].shape) != ElementCount(*outputs[0].shape)) {
    outputs[0].shape.reset();
  }
  // Before opset 10, Dropout's mask has the type of its data.
  if (step.op() == "Dropout" && outputs.size() == 2) {
    outputs[1].shape = outputs[0].shape;
    if (step.version() < 10) outputs[1].dtype = outputs[0].dtype;
  }
  return outputs;
}

}  // namespace

absl::StatusOr<Facts> OutputTypes(const Step& step, int64_t row_count,
                                  GraphInferenceContext* outer) {
  for (const Fact* input : step.inputs) {
    if (input != nullptr && !input->dtype && !input->container) {
      return PlanError("the type of an input is unknown");
    }
  }
  Facts outputs;
  try {
    outputs = InferOrThrow(step, row_count, outer);
  } catch (const std::exception& error) {
    return PlanError(error.what());
  }
  outputs.resize(step.node.output_size());
  if (const std::optional<Quirk> quirk = FindQuirk(step)) {
    for (Fact& output : outputs) {
      if (quirk->changes_rank) output.shape.reset();
      if (output.shape) std::ranges::fill(*output.shape, kUnknownDim);
    }
  }
  return outputs;
}

}  // namespace insitu::tracing
