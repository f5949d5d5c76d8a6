#include "server/coordinator/stage_inputs.h"

#include <algorithm>
#include <string>
#include <utility>

#include "common/approvals/expressions.h"
#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "common/program/stage_digests.h"
#include "server/engine/local_values.h"

namespace insitu {
namespace {

// A longer part of a description becomes "...". Descriptions are hashed.
constexpr size_t kMaxDescriptionBytes = 200;
constexpr int64_t kMaxElementsDescribed = 8;

// For each of the graph's values.
std::vector<bool> FindOpenValues(const LoweredProgram& program) {
  const Graph& graph = program.graph;
  std::vector<bool> open(graph.values().size());
  for (size_t value = 0; value < open.size(); ++value) {
    const ValueInfo& info = graph.values()[value];
    if (info.node == kNone) {
      open[value] = info.parameter != kNone &&
                    !program.parameter_names[info.parameter].empty();
      continue;
    }
    const Node& node = graph.nodes()[info.node];
    open[value] = node.row_set != kNone ||
                  std::ranges::any_of(node.inputs, [&](ValueId input) -> bool {
                    return open[input];
                  });
  }
  return open;
}

// A Merkle hash of how each value is computed, and the same for people.
class Formulas {
 public:
  struct Formula {
    std::string digest;
    Expression expression;
  };

  Formulas(const LoweredProgram& program, const Constants& constants)
      : program_(program),
        parameters_(constants.Parameters()),
        formulas_(program.graph.values().size()) {}

  // The nodes that give its inputs must have been added.
  absl::Status Add(const Node& node) {
    Fields call("insitu formula 1");
    call.Add(node.op->name).Add(node.attributes.Text()).Add(node.inputs.size());
    std::vector<Expression> inputs;
    for (ValueId input : node.inputs) {
      ASSIGN_OR_RETURN(const Formula* formula, Of(input));
      call.Add(formula->digest);
      inputs.push_back(formula->expression);
    }
    const Expression expression = Describe(node, std::move(inputs));
    const int count = static_cast<int>(node.outputs.size());
    for (int i = 0; i < count; ++i) {
      formulas_[node.outputs[i]] = {
          Fields(call).Add(i).Digest(),
          OutputExpression(*node.op, expression, i, count)};
    }
    return absl::OkStatus();
  }

  absl::StatusOr<const Formula*> Of(ValueId value) {
    Formula& formula = formulas_[value];
    if (!formula.digest.empty()) return &formula;
    const ValueInfo& info = program_.graph.values()[value];
    if (info.literal) return OfLiteral(*info.literal, formula);
    const std::string& name = program_.parameter_names[info.parameter];
    if (name.empty()) return OfLiteral(parameters_[info.parameter], formula);
    formula = {Fields("insitu parameter 1")
                   .Add(name)
                   .Add(TypeText(info.type))
                   .Digest(),
               {absl::StrCat("parameter(", NameText(name), ")")}};
    return &formula;
  }

 private:
  static absl::StatusOr<const Formula*> OfLiteral(const Tensor& tensor,
                                                  Formula& formula) {
    ASSIGN_OR_RETURN(formula.digest, TensorDigest(tensor));
    formula.expression.text =
        ElementsText(tensor, kMaxElementsDescribed).value_or("[...]");
    return &formula;
  }

  // The digest is exact, so this may leave out casts and filters.
  static Expression Describe(const Node& node, std::vector<Expression> inputs) {
    if (node.op->name == "astype" ||
        node.rule.kind == AxisRule::Kind::kFilter) {
      return inputs[0];
    }
    const Attributes attributes = node.read ? node.attributes : Attributes();
    Expression whole = CallExpression(*node.op, attributes, inputs);
    if (whole.text.size() <= kMaxDescriptionBytes) return whole;
    for (Expression& input : inputs) {
      if (input.text.size() > kMaxDescriptionBytes / 4) input = {"..."};
    }
    whole = CallExpression(*node.op, attributes, inputs);
    if (whole.text.size() <= kMaxDescriptionBytes) return whole;
    return {absl::StrCat(node.op->name, "(...)")};
  }

  const LoweredProgram& program_;
  const std::vector<Tensor> parameters_;
  std::vector<Formula> formulas_;
};

}  // namespace

absl::StatusOr<OpenInputs> OpenInputsOf(const Plan& plan,
                                        const PlannedStage& stage,
                                        const Constants& constants) {
  const Graph& graph = plan.program.graph;
  const std::vector<bool> is_open = FindOpenValues(plan.program);
  std::vector<ValueId> open = stage.inputs;
  std::erase_if(open, [&](ValueId input) { return !is_open[input]; });

  Formulas formulas(plan.program, constants);
  const std::vector<bool> behind = NodesBehind(graph, open);
  for (size_t node = 0; node < behind.size(); ++node) {
    if (!behind[node]) continue;
    RETURN_IF_ERROR(formulas.Add(graph.nodes()[node]));
  }
  OpenInputs inputs;
  for (ValueId value : open) {
    ASSIGN_OR_RETURN(const Formulas::Formula* formula, formulas.Of(value));
    v1::OpenInput& input = *inputs.Add();
    input.set_id(value);
    input.set_description(formula->expression.text);
    input.set_formula(formula->digest);
  }
  return inputs;
}

absl::StatusOr<std::vector<Tensor>> EvaluateLiteralInputs(
    const Plan& plan, const Constants& constants, const StopToken& stop) {
  const Graph& graph = plan.program.graph;
  const std::vector<bool> is_open = FindOpenValues(plan.program);
  std::vector<ValueId> literals;
  for (const Round& round : plan.rounds) {
    for (const PlannedStage& stage : round.stages) {
      for (ValueId input : stage.inputs) {
        if (!is_open[input]) literals.push_back(input);
      }
    }
  }
  std::vector<Tensor> values = BindValues(graph, constants.Parameters());
  const std::vector<bool> behind = NodesBehind(graph, literals);
  for (size_t node = 0; node < behind.size(); ++node) {
    if (!behind[node]) continue;
    RETURN_IF_ERROR(stop.Check());
    RETURN_IF_ERROR(RunLocalNode(graph, graph.nodes()[node], values, &stop));
  }
  return values;
}

}  // namespace insitu
