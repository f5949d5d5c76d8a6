#include "server/catalogue/mappings/nd4j_ops.h"

#include <algorithm>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "common/ops/catalogue.h"
#include "common/ops/shape_rules.h"
#include "common/program/instruction.h"
#include "server/catalogue/mappings/nd4j_table.h"
#include "server/catalogue/mappings/recipes.h"

namespace insitu {
namespace nd4j {
namespace {

const Ops& AllOps() {
  static const absl::NoDestructor<Ops> kOps([] {
    Ops ops;
    DeclareMath(ops);
    DeclareReductions(ops);
    DeclareShapes(ops);
    DeclareSelection(ops);
    DeclareCreation(ops);
    DeclareLinearAlgebra(ops);
    DeclareConvolution(ops);
    std::ranges::sort(ops, {}, &Op::name);
    return ops;
  }());
  return *kOps;
}

Descriptor Describe(const Op& op) {
  using Listed = ArgList::Arg;
  Descriptor descriptor;
  descriptor.set_name(op.name);
  descriptor.set_opdeclarationtype(op.declaration);
  ArgList args(descriptor);
  auto list = [&](const Slots& slots, Listed::ArgType type) {
    for (const Slot& slot : slots) {
      if (slot.is_listed) args.Add(slot.name, type, /*is_array=*/false);
    }
  };
  list(op.inputs, Listed::INPUT_TENSOR);
  for (std::string_view name : op.outputs)
    args.Add(name, Listed::OUTPUT_TENSOR, /*is_array=*/false);
  list(op.integers, Listed::INT64);
  list(op.doubles, Listed::DOUBLE);
  list(op.flags, Listed::BOOL);
  list(op.types, Listed::DATA_TYPE);
  return descriptor;
}

absl::StatusOr<const Op*> FindByName(std::string_view name) {
  const Ops& ops = AllOps();
  auto found = std::ranges::find(ops, name, &Op::name);
  if (found != ops.end()) return &*found;
  for (const Op& op : ops) {
    if (absl::EqualsIgnoreCase(op.name, name)) {
      return PlanError("there is no op `", name, "` in `nd4j`; did you mean `",
                       op.name, "`?");
    }
  }
  return PlanError("there is no op `", name, "` in `nd4j`");
}

absl::StatusOr<const Op*> Resolve(const v1::Instruction& instruction,
                                  size_t input_count) {
  ASSIGN_OR_RETURN(const Op* op, FindByName(instruction.op().name()));
  if (instruction.opset() != 0 && instruction.opset() != 1) {
    return PlanError("opset ", instruction.opset(),
                     " of `nd4j` is not supported, only 1");
  }
  if (!instruction.omitted_inputs().empty())
    return PlanError("can leave out only its last inputs");
  if (input_count < op->required_inputs) {
    return PlanError("needs at least ", op->required_inputs, " input(s), not ",
                     input_count);
  }
  const auto most = std::ranges::find(op->inputs, Kind::kUnused, &Slot::kind) -
                    op->inputs.begin();
  if (!op->is_variadic && std::cmp_greater(input_count, most)) {
    return PlanError("takes at most ", most, " input(s), not ", input_count);
  }
  return op;
}

absl::StatusOr<DType> CommonType(const Call& call) {
  RETURN_IF_ERROR(call.lowering.ResultType(call.in).status());
  Operands floats;
  for (const Operand& input : call.in) {
    if (!input.weak && IsFloat(call.lowering.type(input).dtype))
      floats.push_back(input);
  }
  return call.lowering.ResultType(floats.empty() ? call.in : floats);
}

absl::Status ConvertArrays(Conversion conversion, Call& call) {
  if (conversion == Conversion::kNone) return absl::OkStatus();
  ASSIGN_OR_RETURN(DType dtype, CommonType(call));
  if (conversion == Conversion::kBool) return CheckDType(dtype, {DType::kBool});
  if (!IsReal(dtype)) return CheckDType(dtype, {});
  if (conversion == Conversion::kFloat && !IsFloat(dtype))
    dtype = DType::kFloat64;
  for (Operand& input : call.in) {
    ASSIGN_OR_RETURN(input, call.lowering.Cast(input, dtype));
  }
  return absl::OkStatus();
}

absl::StatusOr<Operands> Compute(const Op& op, Call& call) {
  if (op.lower != nullptr) return Single(op.lower(call));
  if (op.lower_many != nullptr) return op.lower_many(call);
  Attributes attributes;
  for (const auto& [key, value] : call.values) {
    if (key != kDTypeKey) attributes.Set(key, value);
  }
  ASSIGN_OR_RETURN(const OpDef* target, FindOp(op.target));
  return call.lowering.Apply(*target, call.in, attributes);
}

absl::StatusOr<Operands> Lower(const Op& op, Call& call) {
  RETURN_IF_ERROR(ConvertArrays(op.conversion, call));
  if (op.keeps_type) call.values.emplace(kDTypeKey, call.type().dtype);
  ASSIGN_OR_RETURN(Operands outputs, Compute(op, call));
  const auto* dtype = call.Find<DType>(kDTypeKey);
  for (Operand& output : outputs) {
    output.weak = false;
    const DType computed = call.lowering.type(output).dtype;
    if (dtype == nullptr || *dtype == computed) continue;
    if (recipes::HasUnknownLength(call.lowering, output)) {
      return PlanError("gives ", computed, " here, so `dtype` cannot be ",
                       *dtype);
    }
    ASSIGN_OR_RETURN(output, call.lowering.Cast(output, *dtype));
  }
  return outputs;
}

}  // namespace

void DeclareAlike(Ops& ops, const Op& shared,
                  std::initializer_list<Variant> variants) {
  for (const Variant& variant : variants) {
    Op& op = ops.emplace_back(shared);
    op.name = variant.name;
    op.target = variant.target;
    op.lower = variant.lower;
  }
}

}  // namespace nd4j

const org::nd4j::ir::OpDescriptorList& Nd4jDescriptors() {
  static const absl::NoDestructor<org::nd4j::ir::OpDescriptorList> kList([] {
    org::nd4j::ir::OpDescriptorList list;
    for (const nd4j::Op& op : nd4j::AllOps())
      *list.add_oplist() = nd4j::Describe(op);
    return list;
  }());
  return *kList;
}

absl::Status CheckNd4jSignature(const v1::Instruction& instruction,
                                size_t input_count) {
  ASSIGN_OR_RETURN(const nd4j::Op* op, nd4j::Resolve(instruction, input_count));
  return nd4j::DecodeArguments(*op, instruction).status();
}

absl::StatusOr<Operands> LowerNd4jOp(Lowering& lowering,
                                     const v1::Instruction& instruction,
                                     const Operands& inputs, int output_count) {
  ASSIGN_OR_RETURN(const nd4j::Op* op,
                   nd4j::Resolve(instruction, inputs.size()));
  for (const Operand& input : inputs) {
    if (recipes::HasUnknownLength(lowering, input)) {
      return PlanError(
          "an input's length depends on the data; compute it first and go on "
          "with the result");
    }
  }
  ASSIGN_OR_RETURN(nd4j::Arguments arguments,
                   nd4j::DecodeArguments(*op, instruction));
  nd4j::Call call = {std::move(arguments), lowering};
  RETURN_IF_ERROR(nd4j::DecodeInputs(*op, inputs, call));
  ASSIGN_OR_RETURN(Operands outputs, nd4j::Lower(*op, call));
  if (output_count > std::ssize(outputs)) {
    return PlanError("has ", outputs.size(), " output(s), not ", output_count);
  }
  if (output_count > 0) outputs.resize(output_count);
  return outputs;
}

}  // namespace insitu
