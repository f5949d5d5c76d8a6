// ND4J's elementwise ops and activations.
#include "server/catalogue/mappings/nd4j_table.h"
#include "server/catalogue/mappings/recipes.h"

namespace insitu::nd4j {
namespace {

Expr Divide(Call& c) { return recipes::Quotient(c.lowering, c.in[0], c.in[1]); }

// Floors the rounded quotient, so 1 and 0.1 give 10 where NumPy has 9.
Expr FloorDivide(Call& c) {
  if (!IsFloat(c.type().dtype)) return c.Op("floor_divide", {c.in[0], c.in[1]});
  return c.Op("floor", {Divide(c)});
}

// The quotient of integers is already truncated when ND4J floors it.
Expr Mod(Call& c) {
  if (!IsFloat(c.type().dtype)) return c.Op("fmod", {c.in[0], c.in[1]});
  return c.Op("subtract",
              {c.in[0], c.Op("multiply", {FloorDivide(c), c.in[1]})});
}

Expr SquaredDifference(Call& c) {
  return c.Op("square", {c.Op("subtract", {c.in[0], c.in[1]})});
}

// The exponent does not widen the result.
Expr ScalarPower(Call& c) {
  const std::optional<Operand> given =
      c.in.size() == 2 ? c.in[1] : c.Number("pow");
  if (!given) return PlanError("needs `pow`");
  const DType dtype =
      IsFloat(c.type().dtype) ? c.type().dtype : DType::kFloat64;
  return c.Op("power", {c.in[0], c.lowering.Cast(c.lowering.Reshape(*given, {}),
                                                 dtype)});
}

// Halves go away from zero. Adding 0.5 first would round some numbers twice.
Expr Round(Call& c) {
  const Operand& x = c.in[0];
  if (!IsFloat(c.type().dtype)) return x;
  const Expr whole = c.Op("trunc", {x});
  const Expr rest = c.Op("absolute", {c.Op("subtract", {x, whole})});
  return c.Op("where", {c.Op("greater_equal", {rest, c.lowering.Float(0.5)}),
                        c.Op("add", {whole, c.Op("sign", {x})}), whole});
}

Expr Unchanged(Call& c) { return c.in[0]; }

Expr Sigmoid(Call& c) { return recipes::Sigmoid(c.lowering, c.in[0]); }

// What is below the cutoff becomes the cutoff, not 0.
Expr Relu(Call& c) {
  const Operand cutoff = c.Number("cutoff").value_or(c.lowering.Integer(0));
  return c.Op("maximum", {c.in[0], c.lowering.Cast(cutoff, c.type().dtype)});
}

template <bool kTakeLog>
Expr Softmax(Call& c) {
  return recipes::Softmax(c.lowering, c.in[0],
                          {c.Get<int64_t>("dimension", -1)}, kTakeLog);
}

Expr Cast(Call& c) {
  RETURN_IF_ERROR(c.Require<DType>(kDTypeKey).status());
  return c.in[0];
}

void DeclareBinary(Ops& ops) {
  Op op = {.declaration = Descriptor::BROADCASTABLE_OP_IMPL,
           .inputs = {kInput, {"y"}},
           .flags = {kInPlace},
           .types = {kDataType},
           .required_inputs = 2,
           .conversion = Conversion::kCommon};
  DeclareAlike(ops, op,
               {{"add", "add"},
                {"subtract", "subtract"},
                {"multiply", "multiply"},
                {"divide", {}, Divide},
                {"realdiv", "divide"},
                {"floordiv", {}, FloorDivide},
                {"mod", {}, Mod},
                {"floormod", "remainder"},
                {"maximum", "maximum"},
                {"minimum", "minimum"},
                {"squaredsubtract", {}, SquaredDifference}});

  Op comparison = op;
  comparison.declaration = Descriptor::BROADCASTABLE_BOOL_OP_IMPL;
  comparison.conversion = Conversion::kNone;
  DeclareAlike(ops, comparison,
               {{"equals", "equal"},
                {"not_equals", "not_equal"},
                {"greater", "greater"},
                {"greater_equal", "greater_equal"},
                {"less", "less"},
                {"less_equal", "less_equal"}});

  op.flags = op.types = {};
  DeclareAlike(ops, op, {{"Pow", "power"}});
  op.conversion = Conversion::kBool;
  DeclareAlike(ops, op,
               {{"boolean_and", "logical_and"}, {"boolean_or", "logical_or"}});
}

void DeclareUnary(Ops& ops) {
  Op op = {.declaration = Descriptor::OP_IMPL,
           .flags = {kInPlace},
           .types = {kDataType}};
  DeclareAlike(ops, op, {{"square", "square"}, {"identity", {}, Unchanged}});
  op.declaration = Descriptor::LEGACY_XYZ;
  op.conversion = Conversion::kCommon;
  DeclareAlike(ops, op,
               {{"abs", "absolute"},
                {"neg", "negative"},
                {"round", {}, Round},
                {"floor", "floor"},
                {"ceil", "ceil"},
                {"sign", "sign"}});
  op.conversion = Conversion::kFloat;
  DeclareAlike(ops, op,
               {{"exp", "exp"},
                {"log", "log"},
                {"sqrt", "sqrt"},
                {"sin", "sin"},
                {"cos", "cos"}});
  op.declaration = Descriptor::CONFIGURABLE_OP_IMPL;
  DeclareAlike(ops, op, {{"tanh", "tanh"}, {"sigmoid", {}, Sigmoid}});
  op.integers = {{"dimension", Kind::kInteger}};
  DeclareAlike(ops, op, {{"softmax", {}, Softmax<false>}});
  op.flags = op.types = {};
  DeclareAlike(ops, op, {{"log_softmax", {}, Softmax<true>}});
}

}  // namespace

void DeclareMath(Ops& ops) {
  DeclareBinary(ops);
  DeclareUnary(ops);
  ops.push_back({.name = "pow",
                 .declaration = Descriptor::LEGACY_XYZ,
                 .inputs = {kInput, {"pow", Kind::kScalar}},
                 .doubles = {{"pow", Kind::kNumber}},
                 .flags = {kInPlace},
                 .types = {},
                 .lower = ScalarPower});
  ops.push_back({.name = "boolean_not",
                 .declaration = Descriptor::OP_IMPL,
                 .inputs = {kInput, {"y", Kind::kUnused}},
                 .types = {},
                 .conversion = Conversion::kBool,
                 .target = "logical_not"});
  ops.push_back({.name = "relu",
                 .declaration = Descriptor::CONFIGURABLE_OP_IMPL,
                 .doubles = {{"cutoff", Kind::kNumber}},
                 .flags = {kInPlace},
                 .types = {},
                 .lower = Relu});
  ops.push_back({.name = "cast",
                 .integers = {{"dst", Kind::kType, kDTypeKey}},
                 .flags = {kInPlace},
                 .lower = Cast});
}

}  // namespace insitu::nd4j
