// NumPy's ufuncs.
#include "common/ops/elementwise_ops.h"

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/lowering.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

// How a ufunc picks the type that it computes in.
enum class Typing : uint8_t {
  kAnyReal,     // The promoted type.
  kNoBool,      // Likewise, but bool is an error.
  kBoolAsInt8,  // Likewise, but bool counts as int8.
  kBitwise,     // Likewise, but floats are an error.
  kFloat,       // The smallest float that holds each input.
  kTrueDivide,  // The promoted type if it is a float, else float64.
  // These give bool.
  kFloatTest,
  kMissingTest,  // As kFloatTest, and takes text.
  kOrder,
  kEquality,  // As kOrder, and takes text.
  kLogical,
};

bool GivesBool(Typing typing) { return typing >= Typing::kFloatTest; }

bool Compares(Typing typing) {
  return typing == Typing::kOrder || typing == Typing::kEquality;
}

// Whether the primitive has a kernel for inputs of this type.
bool Accepts(Typing typing, DType dtype) {
  if (dtype == DType::kString) {
    return typing == Typing::kEquality || typing == Typing::kMissingTest;
  }
  if (!IsReal(dtype) || dtype == DType::kFloat16) return false;
  switch (typing) {
    case Typing::kAnyReal:
    case Typing::kOrder:
    case Typing::kEquality:
      return true;
    case Typing::kNoBool:
    case Typing::kBoolAsInt8:
      return dtype != DType::kBool;
    case Typing::kBitwise:
      return !IsFloat(dtype);
    case Typing::kLogical:
      return dtype == DType::kBool;
    default:
      return IsFloat(dtype);
  }
}

absl::StatusOr<DType> ComputeType(Typing typing, const Lowering& lowering,
                                  const Operands& inputs) {
  ASSIGN_OR_RETURN(const DType promoted, lowering.ResultType(inputs));
  if (!IsReal(promoted)) return promoted;
  switch (typing) {
    case Typing::kBoolAsInt8:
      return promoted == DType::kBool ? DType::kInt8 : promoted;
    case Typing::kFloat: {
      DType smallest = DType::kFloat16;
      for (const Operand& input : inputs) {
        smallest = Promote(smallest,
                           input.weak ? promoted : lowering.type(input).dtype);
      }
      return smallest;
    }
    case Typing::kTrueDivide:
    case Typing::kFloatTest:
    case Typing::kMissingTest:
      return IsFloat(promoted) ? promoted : DType::kFloat64;
    case Typing::kLogical:
      return DType::kBool;
    default:
      return promoted;
  }
}

// Integers compare exactly in NumPy, even a Python int that is out of the
// array's range, and even uint64 with a signed type.
Expr CompareIntegers(std::string_view name, Lowering& lowering,
                     const Operands& inputs) {
  auto compare = [&](const Operand& x, const Operand& y, DType dtype) {
    return lowering.Emit(name, {lowering.Cast(Operand{x.value}, dtype),
                                lowering.Cast(Operand{y.value}, dtype)});
  };
  const DType first = lowering.type(inputs[0]).dtype;
  const DType common = Promote(first, lowering.type(inputs[1]).dtype);
  if (IsInteger(common)) return compare(inputs[0], inputs[1], common);
  const int negative = IsSigned(first) ? 0 : 1;
  const Operand zero = lowering.Integer(0);
  return lowering.Call("where",
                       {lowering.Call("less", {inputs[negative], zero}),
                        compare(lowering.Integer(negative),
                                lowering.Integer(1 - negative), DType::kInt64),
                        compare(inputs[0], inputs[1], DType::kUint64)});
}

Expr LowerUfunc(std::string_view name, Typing typing, Lowering& lowering,
                const Operands& inputs) {
  if (Compares(typing) && IsInteger(lowering.type(inputs[0]).dtype) &&
      IsInteger(lowering.type(inputs[1]).dtype)) {
    return CompareIntegers(name, lowering, inputs);
  }
  ASSIGN_OR_RETURN(const DType dtype, ComputeType(typing, lowering, inputs));
  const DType wide = dtype == DType::kFloat16 ? DType::kFloat32 : dtype;
  Operands converted;
  for (const Operand& input : inputs) {
    ASSIGN_OR_RETURN(converted.emplace_back(),
                     lowering.Cast(lowering.Cast(input, dtype), wide));
  }
  ASSIGN_OR_RETURN(const Operands result, lowering.EmitAll(name, converted));
  return GivesBool(typing) ? result[0] : lowering.Cast(result[0], dtype);
}

absl::StatusOr<TensorTypes> InferUfunc(Typing typing, const OpCall& call) {
  RETURN_IF_ERROR(CheckSameDTypes(call.inputs));
  const DType dtype = call.inputs[0].dtype;
  if (!Accepts(typing, dtype)) {
    const bool needs_mask = typing == Typing::kBitwise && IsFloat(dtype);
    return PlanError(
        "does not take ", dtype, " values",
        needs_mask ? "; compare first, as in (x > 0) & (y == 1)" : "");
  }
  return BroadcastResult(call, GivesBool(typing) ? DType::kBool : dtype);
}

void Declare(std::vector<OpDef>& ops,
             const std::vector<std::string_view>& inputs, Typing typing,
             std::initializer_list<std::string_view> names) {
  for (std::string_view name : names) {
    ops.push_back({
        .name = name,
        .inputs = inputs,
        .takes_weak = true,
        .lower =
            [=](Lowering& lowering, const Operands& in, const Attributes&) {
              return Single(LowerUfunc(name, typing, lowering, in));
            },
        .infer = [=](const OpCall& call) { return InferUfunc(typing, call); },
        .axis_rule = BroadcastRule,
        .element_flow = ElementFlow::kElementwise,
    });
  }
}

}  // namespace

absl::StatusOr<TensorTypes> BroadcastResult(const OpCall& call, DType dtype) {
  Shape shape = call.inputs[0].shape;
  for (const TensorType& input : call.inputs.subspan(1)) {
    ASSIGN_OR_RETURN(shape, BroadcastShapes(shape, input.shape));
  }
  return TensorTypes{{dtype, std::move(shape)}};
}

AxisRule BroadcastRule(const OpCall& call, int input, int axis) {
  const int from_end = call.inputs[input].rank() - axis;
  AxisRule rule = {.kind = AxisRule::Kind::kKeep};
  for (const TensorType& type : call.inputs) {
    rule.aligned.push_back(AlignedAxis(type.shape, from_end));
    rule.output_axis = std::max(rule.output_axis, type.rank() - from_end);
  }
  return rule;
}

void DeclareElementwiseOps(std::vector<OpDef>& ops) {
  const std::vector<std::string_view> unary = {"x"};
  Declare(ops, unary, Typing::kAnyReal, {"absolute", "floor", "ceil", "trunc"});
  Declare(ops, unary, Typing::kNoBool, {"negative", "positive", "sign"});
  Declare(ops, unary, Typing::kBoolAsInt8, {"square", "reciprocal"});
  Declare(ops, unary, Typing::kBitwise, {"invert"});
  Declare(
      ops, unary, Typing::kFloat,
      {"fabs",    "sqrt",    "cbrt",    "exp",  "exp2", "expm1",   "log",
       "log2",    "log10",   "log1p",   "sin",  "cos",  "tan",     "arcsin",
       "arccos",  "arctan",  "sinh",    "cosh", "tanh", "arcsinh", "arccosh",
       "arctanh", "deg2rad", "rad2deg", "rint"});
  Declare(ops, unary, Typing::kFloatTest, {"isinf", "isfinite", "signbit"});
  Declare(ops, unary, Typing::kMissingTest, {"isnan"});
  Declare(ops, unary, Typing::kLogical, {"logical_not"});

  const std::vector<std::string_view> binary = {"x", "y"};
  Declare(ops, binary, Typing::kAnyReal,
          {"add", "multiply", "maximum", "minimum", "fmax", "fmin"});
  Declare(ops, binary, Typing::kNoBool, {"subtract"});
  Declare(ops, binary, Typing::kBoolAsInt8,
          {"power", "floor_divide", "remainder", "fmod"});
  Declare(ops, binary, Typing::kBitwise,
          {"bitwise_and", "bitwise_or", "bitwise_xor"});
  Declare(ops, binary, Typing::kFloat,
          {"arctan2", "hypot", "logaddexp", "copysign"});
  Declare(ops, binary, Typing::kTrueDivide, {"divide"});
  Declare(ops, binary, Typing::kOrder,
          {"less", "less_equal", "greater", "greater_equal"});
  Declare(ops, binary, Typing::kEquality, {"equal", "not_equal"});
  Declare(ops, binary, Typing::kLogical,
          {"logical_and", "logical_or", "logical_xor"});
}

}  // namespace insitu
