// Least squares over a site's rows: the triangular factor, the weighted Gram
// matrix, and products in extended precision.
#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/glm_ops.h"
#include "common/ops/lowering.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

// A state's SVD cannot be cancelled, and takes seconds at this width.
constexpr int64_t kMaxTriangleColumns = 2048;

absl::Status CheckAllFloat64(const OpCall& call) {
  RETURN_IF_ERROR(CheckSameDTypes(call.inputs));
  return CheckDType(call.inputs[0].dtype, {DType::kFloat64});
}

absl::Status CheckRowsByColumns(const TensorType& a) {
  if (a.rank() != 2) {
    return PlanError("needs a matrix, not ", ShapeText(a.shape));
  }
  return IsRowDim(a.shape[1]) ? NeedsWholeRowsError() : absl::OkStatus();
}

// `vector` must have an element for each place along one axis of `a`.
absl::Status CheckVectorAlong(const TensorType& a, int axis,
                              const TensorType& vector) {
  if (vector.rank() != 1) {
    return PlanError("needs a vector, not ", ShapeText(vector.shape));
  }
  if (vector.shape[0] == a.shape[axis]) return absl::OkStatus();
  return MismatchError(a.shape[axis], vector.shape[0], a.shape, vector.shape);
}

// Rows that may be gathered keep NumPy's signs and shape.
absl::StatusOr<Operands> LowerQrR(Lowering& lowering, const Operands& in,
                                  const Attributes&) {
  const TensorType a = lowering.type(in[0]);
  if (a.rank() != 2 || !IsRowDim(a.shape[0]) ||
      lowering.graph().IsMovable(in[0].value)) {
    ASSIGN_OR_RETURN(const OpDef* qr, FindOp("linalg.qr"));
    ASSIGN_OR_RETURN(const Operands factors, lowering.Apply(*qr, in, {}));
    return Operands{factors[1]};
  }
  if (!IsReal(a.dtype) || a.dtype == DType::kFloat16) {
    return CheckDType(a.dtype, {});
  }
  return Single(lowering.Cast(
      lowering.Emit("linalg.triangle", {lowering.Cast(in[0], DType::kFloat64)}),
      a.dtype == DType::kFloat32 ? a.dtype : DType::kFloat64));
}

absl::StatusOr<TensorTypes> InferTriangle(const OpCall& call) {
  RETURN_IF_ERROR(CheckAllFloat64(call));
  RETURN_IF_ERROR(CheckRowsByColumns(call.inputs[0]));
  const int64_t columns = call.inputs[0].shape[1];
  if (columns > kMaxTriangleColumns) {
    return PlanError("takes at most ", kMaxTriangleColumns, " columns");
  }
  return TensorTypes{{DType::kFloat64, {columns, columns}}};
}

Disclosure TriangleDisclosure(const OpCall& call) {
  // For one column, `product` would ask for a second vector's support.
  return {.support = true, .product = call.inputs[0].shape[1] > 1};
}

absl::StatusOr<TensorTypes> InferResidual(const OpCall& call) {
  const TensorType& a = call.inputs[0];
  RETURN_IF_ERROR(CheckAllFloat64(call));
  RETURN_IF_ERROR(CheckRowsByColumns(a));
  RETURN_IF_ERROR(CheckVectorAlong(a, 1, call.inputs[1]));
  RETURN_IF_ERROR(CheckVectorAlong(a, 0, call.inputs[2]));
  return TensorTypes{call.inputs[2]};
}

absl::StatusOr<TensorTypes> InferExtendedProduct(const OpCall& call) {
  const TensorType& a = call.inputs[0];
  RETURN_IF_ERROR(CheckAllFloat64(call));
  RETURN_IF_ERROR(CheckRowsByColumns(a));
  RETURN_IF_ERROR(CheckVectorAlong(a, 0, call.inputs[1]));
  return TensorTypes{{DType::kFloat64, {a.shape[1]}}};
}

absl::StatusOr<TensorTypes> InferScaledGram(const OpCall& call) {
  ASSIGN_OR_RETURN(const TensorTypes product, InferExtendedProduct(call));
  const int64_t columns =
      product[0].shape[0] + (call.attributes.Get<bool>("intercept") ? 1 : 0);
  return TensorTypes{{DType::kFloat64, {columns, columns}}};
}

AxisRule ReduceBothOperands(const OpCall&, int, int) {
  return {AxisRule::Kind::kReduce, {0, 0}};
}

Disclosure AsMatrixProduct(const OpCall&) {
  return {.support = true, .product = true, .additive = AdditiveForm::kSums};
}

}  // namespace

void DeclareQrOps(std::vector<OpDef>& ops) {
  using Kind = AxisRule::Kind;
  ops.push_back({.name = "linalg.qr_r", .inputs = {"a"}, .lower = LowerQrR});
  ops.push_back({
      .name = "linalg.triangle",
      .inputs = {"a"},
      .infer = InferTriangle,
      .axis_rule = [](const OpCall&, int,
                      int) { return AxisRule{Kind::kReduce, {0}}; },
      .disclosure = TriangleDisclosure,
  });
  ops.push_back({
      .name = "linalg.residual",
      .inputs = {"a", "x", "b"},
      .infer = InferResidual,
      .axis_rule =
          [](const OpCall&, int, int) {
            return AxisRule{Kind::kKeep, {0, AxisRule::kNoAxis, 0}, 0};
          },
  });
  ops.push_back({
      .name = "linalg.extended_product",
      .inputs = {"a", "b"},
      .infer = InferExtendedProduct,
      .axis_rule = ReduceBothOperands,
      .disclosure = AsMatrixProduct,
  });
  ops.push_back({
      .name = "linalg.scaled_gram",
      .inputs = {"a", "factors"},
      .attributes = {{"intercept", AttributeType::kBool}},
      .infer = InferScaledGram,
      .axis_rule = ReduceBothOperands,
      .disclosure = AsMatrixProduct,
  });
  DeclareGlmOps(ops);
}

}  // namespace insitu
