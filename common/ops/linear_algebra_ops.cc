// Matrix products, and factorisations of small matrices.
#include <algorithm>

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/lowering.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

// The axes before the last two.
Dims BatchOf(const TensorType& type) {
  return Dims(type.shape).first(std::max(type.rank() - 2, 0));
}

int InnerAxisOfRight(const TensorType& b) { return std::max(b.rank() - 2, 0); }

absl::StatusOr<Operands> LowerMatmul(Lowering& lowering, const Operands& in,
                                     const Attributes&) {
  ASSIGN_OR_RETURN(const DType dtype, lowering.ResultType(in));
  if (!IsReal(dtype)) return PlanError("does not take ", dtype, " values");
  // Integers wrap alike in every width and sign.
  const DType wide =
      IsFloat(dtype) ? Promote(dtype, DType::kFloat32) : DType::kInt64;
  return Single(lowering.Cast(
      lowering.Emit("matmul",
                    {lowering.Cast(in[0], wide), lowering.Cast(in[1], wide)}),
      dtype));
}

absl::StatusOr<TensorTypes> InferMatmul(const OpCall& call) {
  const TensorType& a = call.inputs[0];
  const TensorType& b = call.inputs[1];
  RETURN_IF_ERROR(CheckSameDTypes(call.inputs));
  RETURN_IF_ERROR(
      CheckDType(a.dtype, {DType::kFloat64, DType::kFloat32, DType::kInt64}));
  if (a.rank() == 0 || b.rank() == 0) {
    return PlanError("an operand is a scalar; use * instead");
  }
  const int64_t inner = b.shape[InnerAxisOfRight(b)];
  if (a.shape.back() != inner) {
    return MismatchError(a.shape.back(), inner, a.shape, b.shape);
  }
  ASSIGN_OR_RETURN(Shape shape, BroadcastShapes(BatchOf(a), BatchOf(b)));
  if (a.rank() > 1) shape.push_back(a.shape[a.rank() - 2]);
  if (b.rank() > 1) shape.push_back(b.shape.back());
  return TensorTypes{{a.dtype, std::move(shape)}};
}

AxisRule MatmulRule(const OpCall& call, int input, int axis) {
  constexpr int kNoAxis = AxisRule::kNoAxis;
  constexpr auto kKeep = AxisRule::Kind::kKeep;
  const TensorType& a = call.inputs[0];
  const TensorType& b = call.inputs[1];
  AxisRule inner = {AxisRule::Kind::kReduce,
                    {a.rank() - 1, InnerAxisOfRight(b)}};
  if (axis == inner.aligned[input]) return inner;
  const int batch_rank = std::max({a.rank(), b.rank(), 2}) - 2;
  const int from_end = call.inputs[input].rank() - 2 - axis;
  if (from_end > 0) {
    return {
        kKeep,
        {AlignedAxis(BatchOf(a), from_end), AlignedAxis(BatchOf(b), from_end)},
        batch_rank - from_end};
  }
  if (input == 0) return {kKeep, {axis, kNoAxis}, batch_rank};
  return {kKeep, {kNoAxis, axis}, batch_rank + (a.rank() > 1 ? 1 : 0)};
}

absl::StatusOr<Operands> LowerDot(Lowering& lowering, const Operands& in,
                                  const Attributes&) {
  const int b_rank = lowering.type(in[1]).rank();
  const bool scales = lowering.type(in[0]).rank() == 0 || b_rank == 0;
  if (!scales && b_rank > 2) {
    return PlanError("the second operand has more than two axes; use matmul");
  }
  return Single(lowering.Call(scales ? "multiply" : "matmul", {in[0], in[1]}));
}

absl::StatusOr<Operands> LowerOuter(Lowering& lowering, const Operands& in,
                                    const Attributes&) {
  auto flatten = [&](const Operand& x, size_t position) {
    Ints shape = {1, 1};
    const Shape from = lowering.type(x).shape;
    shape[position] = RowAxisOf(from) >= 0 ? -1 : ElementCount(from);
    return lowering.Emit("reshape", {x}, {{"shape", std::move(shape)}});
  };
  return Single(
      lowering.Call("multiply", {flatten(in[0], 0), flatten(in[1], 1)}));
}

absl::StatusOr<Operands> LowerNorm(Lowering& lowering, const Operands& in,
                                   const Attributes& attributes) {
  const DType dtype = lowering.type(in[0]).dtype;
  if (attributes.Get<Ints>("axis").size() > 2) {
    return PlanError("takes at most two axes");
  }
  const Expr squares =
      lowering.Call("square", {lowering.Cast(in[0], DType::kFloat64)});
  return Single(lowering.Cast(
      lowering.Call("sqrt", {lowering.Call("sum", {squares}, attributes)}),
      IsFloat(dtype) ? dtype : DType::kFloat64));
}

using Shapes = absl::InlinedVector<Shape, 3>;
// The outputs' shapes for one matrix, given the rows and columns of the first
// input.
using FactorShapes =
    std::function<absl::StatusOr<Shapes>(const OpCall&, int64_t m, int64_t n)>;

// As in NumPy, these take stacks of matrices, compute in float64, and give
// float32 only for float32.
OpDef Factorisation(OpDef op, bool square, const FactorShapes& shapes_of) {
  op.lower = [name = op.name](
                 Lowering& lowering, Operands values,
                 const Attributes& attributes) -> absl::StatusOr<Operands> {
    DType dtype = DType::kFloat32;
    for (Operand& input : values) {
      const DType given = lowering.type(input).dtype;
      if (given == DType::kFloat16) return CheckDType(given, {});
      if (given != DType::kFloat32) dtype = DType::kFloat64;
      ASSIGN_OR_RETURN(input, lowering.Cast(input, DType::kFloat64));
    }
    ASSIGN_OR_RETURN(values, lowering.EmitAll(name, values, attributes));
    for (Operand& output : values) {
      if (!IsFloat(lowering.type(output).dtype)) continue;
      ASSIGN_OR_RETURN(output, lowering.Cast(output, dtype));
    }
    return values;
  };
  op.infer = [=](const OpCall& call) -> absl::StatusOr<TensorTypes> {
    const TensorType& a = call.inputs[0];
    RETURN_IF_ERROR(CheckSameDTypes(call.inputs));
    RETURN_IF_ERROR(CheckDType(a.dtype, {DType::kFloat64}));
    if (RowAxisOf(a.shape) >= 0) return NeedsWholeRowsError();
    const Dims batch = BatchOf(a);
    if (a.rank() < 2 || (square && a.shape[batch.size()] != a.shape.back())) {
      return PlanError("needs a ", square ? "square " : "", "matrix, not ",
                       ShapeText(a.shape));
    }
    ASSIGN_OR_RETURN(Shapes shapes,
                     shapes_of(call, a.shape[batch.size()], a.shape.back()));
    TensorTypes types;
    for (Shape& shape : shapes) {
      shape.insert(shape.begin(), batch.begin(), batch.end());
      types.push_back({DType::kFloat64, shape});
    }
    return types;
  };
  return op;
}

absl::StatusOr<Shapes> SolveShapes(const OpCall& call, int64_t m, int64_t) {
  const TensorType& a = call.inputs[0];
  const TensorType& b = call.inputs[1];
  if (b.rank() == 0 || BatchOf(a) != BatchOf(b)) {
    return PlanError(
        "`b` must be a vector or a matrix, or be stacked as `a` is, not ",
        ShapeText(b.shape));
  }
  const Shape one(b.shape.begin() + BatchOf(b).size(), b.shape.end());
  if (one[0] != m) return MismatchError(m, one[0], a.shape, b.shape);
  return Shapes{one};
}

Shapes OneNumber(const OpCall&, int64_t, int64_t) { return {Shape{}}; }

Shapes SameShape(const OpCall&, int64_t m, int64_t n) { return {{m, n}}; }

Shapes EighShapes(const OpCall&, int64_t m, int64_t n) { return {{m}, {m, n}}; }

Shapes SvdShapes(const OpCall& call, int64_t m, int64_t n) {
  const int64_t k = std::min(m, n);
  if (call.attributes.Get("full_matrices", true)) return {{m, m}, {k}, {n, n}};
  return {{m, k}, {k}, {k, n}};
}

Shapes QrShapes(const OpCall& call, int64_t m, int64_t n) {
  const int64_t k = call.attributes.Get<bool>("complete") ? m : std::min(m, n);
  return {{m, k}, {k, n}};
}

OpDef LuOp() {
  OpDef op = Factorisation(
      {.name = "linalg.lu", .inputs = {"a"}, .outputs = {"factors", "rows"}},
      /*square=*/true,
      [](const OpCall&, int64_t m, int64_t n) { return Shapes{{m, n}, {m}}; });
  op.infer = [as_floats = op.infer](const OpCall& call) {
    absl::StatusOr<TensorTypes> types = as_floats(call);
    if (types.ok()) types->back().dtype = DType::kInt64;
    return types;
  };
  return op;
}

}  // namespace

void DeclareLinearAlgebraOps(std::vector<OpDef>& ops) {
  ops.push_back({
      .name = "matmul",
      .inputs = {"a", "b"},
      .lower = LowerMatmul,
      .infer = InferMatmul,
      .axis_rule = MatmulRule,
      .disclosure =
          [](const OpCall&) {
            return Disclosure{.support = true,
                              .product = true,
                              .additive = AdditiveForm::kSums};
          },
  });
  ops.push_back({.name = "dot", .inputs = {"a", "b"}, .lower = LowerDot});
  ops.push_back({.name = "outer", .inputs = {"a", "b"}, .lower = LowerOuter});
  ops.push_back({
      .name = "linalg.norm",
      .attributes = {{"axis", AttributeType::kInts},
                     {"keepdims", AttributeType::kBool}},
      .lower = LowerNorm,
  });

  // Only the columns of `b` can be rows, and each is solved for on its own.
  auto solve_rule = [](const OpCall&, int, int axis) -> AxisRule {
    return {AxisRule::Kind::kKeep, {AxisRule::kNoAxis, axis}, axis};
  };
  ops.push_back(Factorisation(
      {.name = "linalg.solve", .inputs = {"a", "b"}, .axis_rule = solve_rule},
      /*square=*/true, SolveShapes));
  ops.push_back(Factorisation({.name = "linalg.solve_triangular",
                               .inputs = {"a", "b"},
                               .attributes = {{"lower", AttributeType::kBool}},
                               .axis_rule = solve_rule},
                              /*square=*/true, SolveShapes));
  ops.push_back(Factorisation({.name = "linalg.det", .inputs = {"a"}},
                              /*square=*/true, OneNumber));
  ops.push_back(LuOp());
  for (std::string_view name : {"linalg.inv", "linalg.cholesky"}) {
    ops.push_back(Factorisation({.name = name, .inputs = {"a"}},
                                /*square=*/true, SameShape));
  }
  ops.push_back(Factorisation({.name = "linalg.eigh",
                               .inputs = {"a"},
                               .outputs = {"eigenvalues", "eigenvectors"}},
                              /*square=*/true, EighShapes));
  ops.push_back(
      Factorisation({.name = "linalg.svd",
                     .inputs = {"a"},
                     .attributes = {{"full_matrices", AttributeType::kBool}},
                     .outputs = {"u", "s", "vh"}},
                    /*square=*/false, SvdShapes));
  ops.push_back(
      Factorisation({.name = "linalg.qr",
                     .inputs = {"a"},
                     .attributes = {{"complete", AttributeType::kBool}},
                     .outputs = {"q", "r"}},
                    /*square=*/false, QrShapes));
}

}  // namespace insitu
