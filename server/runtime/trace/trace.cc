#include "server/runtime/trace/trace.h"

#include <algorithm>
#include <list>
#include <unordered_map>

#include "absl/container/node_hash_map.h"
#include "common/base/errors.h"
#include "common/ops/shape_rules.h"
#include "server/runtime/trace/determinism.h"
#include "server/runtime/trace/node_facts.h"
#include "server/runtime/trace/output_types.h"
#include "server/runtime/trace/subgraphs.h"

namespace insitu {
namespace tracing {
namespace {

// The values of one graph.
struct Scope {
  const Scope* outer = nullptr;
  absl::node_hash_map<std::string, Fact> values;

  const Fact* Find(const std::string& name) const {
    const auto found = values.find(name);
    if (found != values.end()) return &found->second;
    return outer ? outer->Find(name) : nullptr;
  }
};

std::string DomainOf(const std::string& spelled) {
  return spelled == "ai.onnx" ? "" : spelled;
}

absl::Status Named(std::string_view subject, const absl::Status& refusal) {
  return RowAxisError(absl::StrCat(subject, " ", refusal.message()));
}

absl::Status CheckAgainstSchema(const Step& step) {
  try {
    step.schema.Verify(step.node);
  } catch (const std::exception& error) {
    return CannotFollow(error.what());
  }
  const auto& formals = step.schema.inputs();
  for (int i = 0; i < std::ssize(formals); ++i) {
    if (!step.Has(i) && i < step.schema.min_input() &&
        formals[i].GetOption() != onnx::OpSchema::Optional) {
      return CannotFollow("an input is left out");
    }
  }
  return absl::OkStatus();
}

// Walks a model's nodes in order. Unless it is `proving`, whatever it cannot
// follow only leaves types unknown.
class Tracer {
 public:
  explicit Tracer(bool proving) : proving_(proving) {}

  int64_t row_bytes() const { return row_bytes_; }

  absl::Status ImportOpsets(const onnx::ModelProto& model) {
    for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
      const int version =
          static_cast<int>(std::clamp<int64_t>(opset.version(), 0, INT32_MAX));
      const auto entry = opsets_.emplace(DomainOf(opset.domain()), version);
      if (proving_ && entry.first->second != version) {
        return Named("the model",
                     CannotFollow("it imports two versions of one opset"));
      }
    }
    return absl::OkStatus();
  }

  // `scope` holds the graph's inputs. Returns its outputs.
  absl::StatusOr<Facts> Walk(const onnx::GraphProto& graph, Scope scope) {
    for (const auto& [name, input] : scope.values) Measure(input);
    for (const onnx::TensorProto& tensor : graph.initializer()) {
      RETURN_IF_ERROR(Define(scope, tensor.name(), FactOfTensor(tensor)));
    }
    for (const onnx::SparseTensorProto& sparse : graph.sparse_initializer()) {
      onnx::TensorProto dense;
      dense.set_data_type(sparse.values().data_type());
      *dense.mutable_dims() = sparse.dims();
      const Fact type = FactOfTensor(dense);
      RETURN_IF_ERROR(
          Define(scope, sparse.values().name(), {type.dtype, type.shape}));
    }
    for (int position = 0; position < graph.node_size(); ++position) {
      const onnx::NodeProto& node = graph.node(position);
      absl::StatusOr<Facts> outputs = Visit(node, scope);
      if (!outputs.ok() && proving_) {
        // The innermost node is the one at fault.
        if (std::exchange(names_culprit_, true)) return outputs.status();
        return Named(NodeText(node, position), outputs.status());
      }
      Facts facts = std::move(outputs).value_or(Facts());
      facts.resize(node.output_size());
      for (int i = 0; i < node.output_size(); ++i) {
        RETURN_IF_ERROR(Define(scope, node.output(i), std::move(facts[i])));
      }
    }
    Facts outputs;
    for (const onnx::ValueInfoProto& output : graph.output()) {
      ASSIGN_OR_RETURN(const Fact* fact, Use(scope, output.name()));
      outputs.push_back(*fact);
    }
    return outputs;
  }

 private:
  void Measure(const Fact& fact) {
    if (!fact.rows) return;
    row_bytes_ =
        std::max(row_bytes_, ElementCount(*fact.shape) * SizeOf(*fact.dtype));
  }

  absl::Status Define(Scope& scope, const std::string& name, Fact fact) {
    if (name.empty()) return absl::OkStatus();
    if (proving_ && scope.Find(name)) {
      names_culprit_ = true;
      return RowAxisError(
          absl::StrCat("the name `", name, "` is defined twice"));
    }
    Measure(fact);
    scope.values[name] = std::move(fact);
    return absl::OkStatus();
  }

  absl::StatusOr<const Fact*> Use(const Scope& scope, const std::string& name) {
    if (const Fact* fact = scope.Find(name)) return fact;
    if (!proving_) return &unknown_;
    return CannotFollow(absl::StrCat("`", name, "` is used before it is made"));
  }

  const onnx::OpSchema* SchemaOf(const onnx::NodeProto& node) const {
    const std::string domain = DomainOf(node.domain());
    const auto opset = opsets_.find(domain);
    if (opset == opsets_.end() ||
        (!domain.empty() && domain != onnx::AI_ONNX_ML_DOMAIN)) {
      return nullptr;
    }
    return onnx::OpSchemaRegistry::Schema(node.op_type(), opset->second,
                                          domain);
  }

  absl::StatusOr<Facts> Visit(const onnx::NodeProto& node, const Scope& scope) {
    const onnx::OpSchema* schema = SchemaOf(node);
    if (schema == nullptr) {
      return CannotFollow("it is not a standard op of the model's opset");
    }
    Step step = {node, *schema};
    bool from_container = false;
    for (const std::string& name : node.input()) {
      const Fact*& input = step.inputs.emplace_back();
      if (name.empty()) continue;
      ASSIGN_OR_RETURN(input, Use(scope, name));
      from_container |= input->container != nullptr;
    }
    RETURN_IF_ERROR(CheckAgainstSchema(step));
    if (step.op() == "If") return VisitIf(step, scope);
    if (step.Find("body")) return VisitLoop(step, scope);
    ASSIGN_OR_RETURN(Facts outputs, NodeFacts(std::move(step)));
    return from_container ? Distrusted(std::move(outputs)) : outputs;
  }

  // A proof does not rest on the shapes inferred through loops and sequences.
  Facts Distrusted(Facts facts) const {
    for (Fact& fact : facts) {
      if (proving_) fact = {.dtype = fact.dtype, .container = fact.container};
    }
    return facts;
  }

  absl::StatusOr<Facts> VisitIf(const Step& step, const Scope& scope) {
    if (step[0].DependsOnRows())
      return Mixes("its condition depends on the rows");
    auto branch = [&](bool taken) {
      return Walk(step.Attribute(taken ? "then_branch" : "else_branch").g(),
                  {.outer = &scope});
    };
    if (const auto known = step[0].Integers(); known && known->size() == 1) {
      return branch(known->front() != 0);
    }
    ASSIGN_OR_RETURN(const Facts if_true, branch(true));
    ASSIGN_OR_RETURN(const Facts if_false, branch(false));
    return EitherBranch(if_true, if_false);
  }

  absl::StatusOr<Facts> VisitScan(const Step& step, const Scope& scope) {
    const onnx::GraphProto& body = step.Attribute("body").g();
    ASSIGN_OR_RETURN(Facts inputs, ScanBodyInputs(step));
    if (body.input_size() != step.input_count()) {
      return CannotFollow("its body takes another number of inputs");
    }
    Scope inner = {.outer = &scope};
    for (int i = 0; i < body.input_size(); ++i) {
      RETURN_IF_ERROR(
          Define(inner, body.input(i).name(), std::move(inputs[i])));
    }
    ASSIGN_OR_RETURN(Facts outputs, Walk(body, std::move(inner)));
    return ScanOutputs(step, std::move(outputs));
  }

  // Loop, Scan and SequenceMap.
  absl::StatusOr<Facts> VisitLoop(const Step& step, const Scope& scope) {
    bool on_rows = std::ranges::any_of(step.inputs, [](const Fact* input) {
      return input != nullptr && input->DependsOnRows();
    });
    std::list<onnx::TypeProto> types;
    std::unordered_map<std::string, onnx::TypeProto*> captured;
    for (const std::string& name : CapturedNames(step.node)) {
      ASSIGN_OR_RETURN(const Fact* fact, Use(scope, name));
      on_rows |= fact->DependsOnRows();
      captured[name] = &types.emplace_back(TypeAt(*fact, 1));
    }
    if (on_rows) {
      if (step.op() == "Scan") return VisitScan(step, scope);
      return CannotFollow("the op has no axis rule");
    }
    const onnx::shape_inference::ModelLocalFunctionsMap no_functions;
    onnx::shape_inference::GraphInferenceContext outer(captured, opsets_,
                                                       nullptr, no_functions);
    return Distrusted(OutputTypes(step, 1, &outer).value_or(Facts()));
  }

  const bool proving_;
  const Fact unknown_;
  std::unordered_map<std::string, int> opsets_;
  int64_t row_bytes_ = 0;
  // The error on its way out already says what is at fault.
  bool names_culprit_ = false;
};

absl::StatusOr<Fact> InputFact(const TracedInput& input) {
  Fact fact = {input.type.dtype, input.type.shape};
  if (const int axis = RowAxisOf(*fact.shape); axis >= 0) {
    fact.rows = {.axis = axis};
    (*fact.shape)[axis] = 1;
  }
  if (std::ranges::any_of(*fact.shape, [](int64_t n) { return n < 0; })) {
    return RowAxisError(absl::StrCat("input `", input.name, "` has the shape ",
                                     ShapeText(input.type.shape),
                                     "; only one length may be open"));
  }
  RETURN_IF_ERROR(CheckShapeLimits(*fact.shape));
  return fact;
}

absl::StatusOr<TensorType> ProvedType(const std::string& name,
                                      const Fact& fact) {
  const std::string subject = absl::StrCat("output `", name, "`");
  if (!fact.rows) {
    return RowAxisError(absl::StrCat(subject, fact.IsExtent()
                                                  ? " holds the number of rows"
                                                  : " has no row axis"));
  }
  TensorType type = {*fact.dtype, *fact.shape};
  int64_t& length = type.shape[fact.rows->axis];
  if (length != 1) {
    return RowAxisError(absl::StrCat(subject, " has ", length,
                                     " entries for each row on axis ",
                                     fact.rows->axis, ", and needs one"));
  }
  length = RowDim(0);
  return type;
}

}  // namespace
}  // namespace tracing

absl::StatusOr<Trace> TraceModel(const onnx::ModelProto& model,
                                 absl::Span<const TracedInput> inputs) {
  tracing::Scope scope;
  bool proving = false;
  for (const TracedInput& input : inputs) {
    ASSIGN_OR_RETURN(scope.values[input.name], tracing::InputFact(input));
    proving |= scope.values[input.name].rows.has_value();
  }
  if (proving) {
    RETURN_IF_ERROR(CheckDeterministic(model));
  }
  tracing::Tracer tracer(proving);
  RETURN_IF_ERROR(tracer.ImportOpsets(model));
  ASSIGN_OR_RETURN(const tracing::Facts outputs,
                   tracer.Walk(model.graph(), std::move(scope)));
  Trace trace = {.row_bytes = tracer.row_bytes()};
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const tracing::Fact& fact = outputs[i];
    std::optional<TensorType>& type = trace.outputs.emplace_back();
    if (proving) {
      ASSIGN_OR_RETURN(
          type, tracing::ProvedType(model.graph().output(i).name(), fact));
    } else if (fact.dtype && fact.shape) {
      type = {*fact.dtype, *fact.shape};
    }
  }
  return trace;
}

}  // namespace insitu
