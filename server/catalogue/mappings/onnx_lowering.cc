#include "server/catalogue/mappings/onnx_lowering.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "common/ops/catalogue.h"
#include "common/ops/shape_rules.h"
#include "onnx/defs/schema.h"
#include "server/catalogue/mappings/onnx_table.h"
#include "server/catalogue/mappings/recipes.h"

namespace insitu {
namespace native {
namespace {

using Formal = onnx::OpSchema::FormalParameter;
// The element type that each of a schema's type variables stands for.
using Bindings = std::map<std::string_view, DType>;

const Rule* FindRule(const onnx::OpSchema& schema) {
  static const absl::NoDestructor<Rules> kRules([] {
    Rules all;
    for (const Rules& family :
         {ConstantRules(), MathRules(), ReductionRules(), ShapeRules()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    return all;
  }());
  auto found = std::ranges::find(*kRules, schema.Name(), &Rule::name);
  const bool applies = found != kRules->end() && schema.domain().empty() &&
                       schema.since_version() >= found->since;
  return applies ? &*found : nullptr;
}

bool Allows(const Formal& formal, DType dtype) {
  const std::string name = absl::StrCat(
      "tensor(",
      absl::AsciiStrToLower(
          onnx::TensorProto::DataType_Name(static_cast<int>(dtype))),
      ")");
  return std::ranges::any_of(
      formal.GetTypes(),
      [&](const std::string* allowed) { return *allowed == name; });
}

absl::StatusOr<Bindings> BindTypes(const Call& call) {
  const onnx::OpSchema& schema = *call.onnx.schema;
  // OneNodeModel explains what is wrong with a count.
  if (std::ssize(call.in) > schema.max_input() || call.onnx.output_count > 1)
    return LeaveToRuntime();
  Bindings bindings;
  for (size_t i = 0; i < std::max<size_t>(call.in.size(), schema.min_input());
       ++i) {
    const Formal& formal =
        schema.inputs()[std::min(i, schema.inputs().size() - 1)];
    if (!call.Has(i)) {
      if (formal.GetOption() == onnx::OpSchema::Optional) continue;
      return LeaveToRuntime();
    }
    const DType dtype = call.type(i).dtype;
    if (!Allows(formal, dtype)) {
      return PlanError("the input `", formal.GetName(), "` cannot be ", dtype,
                       " in opset ", call.onnx.opset);
    }
    const DType bound =
        bindings.emplace(formal.GetTypeStr(), dtype).first->second;
    if (bound != dtype)
      return PlanError("cannot combine ", bound, " with ", dtype,
                       "; ONNX does not promote types");
  }
  return bindings;
}

Expr ApplyRule(const Rule& rule, Call call) {
  ASSIGN_OR_RETURN(const Bindings bindings, BindTypes(call));
  for (Operand& input : call.in) {
    if (input.omitted()) continue;
    const DType dtype = call.lowering.type(input).dtype;
    if (recipes::HasUnknownLength(call.lowering, input) ||
        (rule.role != Role::kAnyType && !IsReal(dtype))) {
      return LeaveToRuntime();
    }
    if (rule.role == Role::kInSteps && dtype == DType::kFloat16) {
      ASSIGN_OR_RETURN(input, call.lowering.Cast(input, DType::kFloat32));
    }
  }
  Operand result;
  if (rule.lower != nullptr) {
    ASSIGN_OR_RETURN(result, rule.lower(call));
  } else {
    ASSIGN_OR_RETURN(const OpDef* target, FindOp(rule.target));
    ASSIGN_OR_RETURN(const Operands results,
                     call.lowering.Apply(*target, call.in, {}));
    result = results[0];
  }
  result.weak = false;
  const Formal& output = call.onnx.schema->outputs()[0];
  const DType computed = call.lowering.type(result).dtype;
  auto bound = bindings.find(output.GetTypeStr());
  if (bound != bindings.end() && bound->second != computed)
    return call.lowering.Cast(result, bound->second);
  if (!Allows(output, computed))
    return PlanError("cannot give ", computed, " in opset ", call.onnx.opset);
  return result;
}

}  // namespace

int Call::version() const { return onnx.schema->since_version(); }

const onnx::AttributeProto* Call::Find(std::string_view name) const {
  for (const onnx::AttributeProto& given : onnx.node.attribute()) {
    if (given.name() == name) return &given;
  }
  auto declared = onnx.schema->attributes().find(std::string(name));
  if (declared == onnx.schema->attributes().end()) return nullptr;
  const onnx::AttributeProto& fallback = declared->second.default_value;
  return fallback.has_type() ? &fallback : nullptr;
}

int64_t Call::Int(std::string_view name) const {
  const onnx::AttributeProto* attribute = Find(name);
  return attribute != nullptr ? attribute->i() : 0;
}

Operand Call::Float(std::string_view name) const {
  const onnx::AttributeProto* attribute = Find(name);
  return lowering.Float(attribute != nullptr ? attribute->f() : 0);
}

absl::StatusOr<std::optional<Ints>> Call::List(std::string_view name,
                                               size_t input) const {
  if (const onnx::AttributeProto* attribute = Find(name)) {
    return Ints(attribute->ints().begin(), attribute->ints().end());
  }
  if (!Has(input)) return std::nullopt;
  std::optional<Ints> known =
      recipes::KnownIntegers(lowering, in[input], kMaxRank);
  if (type(input).rank() != 1 || !known ||
      std::ranges::count(*known, Operand::kRowCount) > 0)
    return LeaveToRuntime();
  return known;
}

absl::Status CheckBroadcastsTo(const Call& c, const Operand& x, Dims shape) {
  const Shape from = c.lowering.type(x).shape;
  ASSIGN_OR_RETURN(const Shape common, BroadcastShapes(from, shape));
  if (Dims(common) == shape) return absl::OkStatus();
  return PlanError("cannot broadcast ", ShapeText(from), " to ",
                   ShapeText(shape));
}

}  // namespace native

absl::StatusOr<Operands> LowerOnnxOp(Lowering& lowering, const OnnxCall& call,
                                     const Operands& inputs) {
  if (const native::Rule* rule = native::FindRule(*call.schema)) {
    Expr result = native::ApplyRule(*rule, {lowering, call, inputs});
    if (!absl::IsUnimplemented(result.status()))
      return Single(std::move(result));
  }
  return LowerAsModel(lowering, call, inputs);
}

}  // namespace insitu
