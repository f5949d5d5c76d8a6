// Ops on follow-up times that end in an event or are censored.
#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/cells.h"
#include "common/ops/lowering.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

constexpr int64_t kMaxCoxColumns = 2000;

// `inputs` are float64, and all but the first are vectors of the first's rows.
absl::Status CheckSurvivalRows(absl::Span<const TensorType> inputs) {
  const Shape& first = inputs[0].shape;
  for (const TensorType& input : inputs) {
    RETURN_IF_ERROR(CheckDType(input.dtype, {DType::kFloat64}));
  }
  for (const TensorType& input : inputs.subspan(1)) {
    if (input.rank() != 1) {
      return PlanError("needs a vector, and not ", TypeText(input));
    }
    if (input.shape[0] != first[0]) {
      return MismatchError(first[0], input.shape[0], first, input.shape);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorTypes> InferSurvivalCells(const OpCall& call) {
  if (call.inputs[0].rank() != 1) return PlanError("`time` must be a vector");
  RETURN_IF_ERROR(CheckSurvivalRows(call.inputs.first(2)));
  const TensorType& grid = call.inputs[2];
  RETURN_IF_ERROR(CheckDType(grid.dtype, {DType::kFloat64}));
  if (grid.rank() != 1 || grid.shape[0] < 1 || grid.shape[0] > kMaxCells) {
    return PlanError("`grid` must be a vector of 1 to ", kMaxCells, " times");
  }
  return TensorTypes{call.inputs[0]};
}

absl::StatusOr<TensorTypes> InferSurvivalCount(const OpCall& call) {
  RETURN_IF_ERROR(CheckSurvivalRows(call.inputs));
  if (call.inputs[0].rank() != 1) return PlanError("`cell` must be a vector");
  const auto cells = call.attributes.Get<int64_t>("cells");
  RETURN_IF_ERROR(CheckCellCount(cells, 0));
  return TensorTypes{{DType::kFloat64, {cells}}};
}

absl::StatusOr<TensorTypes> InferCoxSums(const OpCall& call) {
  const Shape& x = call.inputs[0].shape;
  if (x.size() != 2 || x[1] < 1 || x[1] > kMaxCoxColumns) {
    return PlanError("`x` must be a matrix with its rows in front, and 1 to ",
                     kMaxCoxColumns, " columns");
  }
  RETURN_IF_ERROR(CheckSurvivalRows(call.inputs));
  const TensorType scalar = {DType::kFloat64, {}};
  return TensorTypes{scalar,
                     {DType::kFloat64, {x[1]}},
                     {DType::kFloat64, {x[1], x[1]}},
                     scalar,
                     scalar};
}

AxisRule SurvivalCellsRule(const OpCall& /*call*/, int input, int /*axis*/) {
  if (input == 2) return {};
  return {AxisRule::Kind::kKeep, {0, 0, AxisRule::kNoAxis}, 0};
}

AxisRule CoxSumsRule(const OpCall& /*call*/, int /*input*/, int axis) {
  if (axis != 0) return {};
  return {AxisRule::Kind::kSiteWhole, {0, 0, 0, 0}};
}

OpDef OnFloats(OpDef op) {
  op.lower = [name = op.name](
                 Lowering& lowering, Operands inputs,
                 const Attributes& attributes) -> absl::StatusOr<Operands> {
    for (Operand& input : inputs) {
      if (!IsReal(lowering.type(input).dtype)) continue;
      ASSIGN_OR_RETURN(input, lowering.Cast(input, DType::kFloat64));
    }
    return lowering.EmitAll(name, inputs, attributes);
  };
  return op;
}

}  // namespace

void DeclareSurvivalOps(std::vector<OpDef>& ops) {
  ops.push_back(OnFloats({
      .name = "survival.cells",
      .inputs = {"time", "event", "grid"},
      .infer = InferSurvivalCells,
      .axis_rule = SurvivalCellsRule,
      .gives_missing = true,
  }));
  ops.push_back(OnFloats({
      .name = "survival.count",
      .inputs = {"cell"},
      .attributes = {{"cells", AttributeType::kInt, true}},
      .infer = InferSurvivalCount,
      .axis_rule = ReduceFirstAxes,
      .disclosure =
          [](const OpCall&) {
            return Disclosure{.permission = kEventTimesPermission,
                              .additive = AdditiveForm::kSums};
          },
  }));
  ops.push_back(OnFloats({
      .name = "survival.cox",
      .inputs = {"x", "eta", "time", "event"},
      .outputs = {"log_likelihood", "score", "information", "rows", "events"},
      .infer = InferCoxSums,
      .axis_rule = CoxSumsRule,
      .disclosure =
          [](const OpCall&) {
            return Disclosure{.support = true,
                              .product = true,
                              .additive = AdditiveForm::kSums};
          },
  }));
}

}  // namespace insitu
