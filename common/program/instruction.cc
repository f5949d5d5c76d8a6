#include "common/program/instruction.h"

#include <algorithm>
#include <array>

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/program/type_proto.h"
#include "utf8_validity.h"

namespace insitu {
namespace {

using Arg = org::nd4j::ir::ArgDescriptor;

// By AttributeType.
constexpr std::array<Arg::ArgType, 7> kArgTypes = {
    Arg::BOOL,      Arg::INT64, Arg::DOUBLE, Arg::STRING,
    Arg::DATA_TYPE, Arg::INT64, Arg::STRING};

bool IsList(AttributeType type) {
  return type == AttributeType::kInts || type == AttributeType::kStrings;
}

void SetValue(Arg& arg, bool value) { arg.set_boolvalue(value); }
void SetValue(Arg& arg, int64_t value) { arg.set_int64value(value); }
void SetValue(Arg& arg, double value) { arg.set_doublevalue(value); }
void SetValue(Arg& arg, const std::string& value) {
  arg.set_stringvalue(value);
}
void SetValue(Arg& arg, DType value) {
  arg.set_datatypevalue(static_cast<org::nd4j::ir::DataType>(value));
}

// The values given under each name: one, or the elements of a list.
using GivenValues = std::map<std::string_view, std::vector<Attribute>>;

absl::Status Collect(const onnx::AttributeProto& proto, GivenValues& given) {
  using Proto = onnx::AttributeProto;
  const bool is_text =
      std::ranges::all_of(proto.strings(), utf8_range::IsStructurallyValid) &&
      utf8_range::IsStructurallyValid(proto.s());
  auto [entry, is_new] = given.try_emplace(proto.name());
  if (!is_text || !is_new) {
    return PlanError("`", proto.name(), "` is given twice, or is not UTF-8");
  }
  std::vector<Attribute>& values = entry->second;
  switch (proto.type()) {
    case Proto::INT:
      values = {int64_t{proto.i()}};
      break;
    case Proto::FLOAT:
      values = {double{proto.f()}};
      break;
    case Proto::STRING:
      values = {proto.s()};
      break;
    case Proto::INTS:
      values.assign(proto.ints().begin(), proto.ints().end());
      break;
    case Proto::STRINGS:
      values.assign(proto.strings().begin(), proto.strings().end());
      break;
    default:
      return PlanError("`", proto.name(), "` is of a type that no op takes");
  }
  return absl::OkStatus();
}

// If an element is of another type, returns that for CheckSignature to reject.
template <typename T>
Attribute ListOf(const std::vector<Attribute>& values) {
  std::vector<T> list;
  for (const Attribute& value : values) {
    if (!std::holds_alternative<T>(value)) return value;
    list.push_back(std::get<T>(value));
  }
  return list;
}

// An integer also serves as a number, a flag or an element type.
absl::StatusOr<Attribute> Convert(const AttributeSpec& spec,
                                  const std::vector<Attribute>& values) {
  if (spec.type == AttributeType::kInts) return ListOf<int64_t>(values);
  if (spec.type == AttributeType::kStrings) return ListOf<std::string>(values);
  if (values.size() != 1) return PlanError("`", spec.name, "` takes one value");
  const auto* integer = std::get_if<int64_t>(values.data());
  if (integer == nullptr) return values[0];
  if (spec.type == AttributeType::kFloat) return static_cast<double>(*integer);
  if (spec.type == AttributeType::kBool) return *integer != 0;
  if (spec.type == AttributeType::kDType) return DTypeFromNumber(*integer);
  return values[0];
}

absl::StatusOr<Attributes> DecodeAttributes(const v1::Instruction& instruction,
                                            const OpDef& op) {
  GivenValues given;
  for (const Arg& arg : instruction.op().argdescriptor()) {
    // A client may fill in a copy of the catalogue's descriptor.
    if (arg.argtype() == Arg::INPUT_TENSOR ||
        arg.argtype() == Arg::OUTPUT_TENSOR) {
      continue;
    }
    ASSIGN_OR_RETURN(given[arg.name()].emplace_back(), ValueOf(arg));
  }
  for (const onnx::AttributeProto& proto : instruction.attributes()) {
    RETURN_IF_ERROR(Collect(proto, given));
  }
  Attributes attributes;
  for (const auto& [name, values] : given) {
    auto spec = std::ranges::find(op.attributes, name, &AttributeSpec::name);
    if (spec == op.attributes.end()) {
      return PlanError("has no attribute `", name, "`");
    }
    ASSIGN_OR_RETURN(Attribute value, Convert(*spec, values));
    attributes.Set(name, std::move(value));
  }
  return attributes;
}

}  // namespace

ArgList::ArgList(org::nd4j::ir::OpDescriptor& op) : op_(op) {
  for (const Arg& arg : op.argdescriptor()) ++counts_.at(arg.argtype());
}

Arg& ArgList::Add(std::string_view name, Arg::ArgType type, bool is_array) {
  Arg& arg = *op_.add_argdescriptor();
  arg.set_name(name);
  arg.set_argtype(type);
  arg.set_argindex(counts_[type]++);
  arg.set_isarray(is_array);
  return arg;
}

org::nd4j::ir::OpDescriptor DescriptorOf(const OpDef& op) {
  org::nd4j::ir::OpDescriptor descriptor;
  descriptor.set_name(op.name);
  ArgList args(descriptor);
  for (std::string_view name : op.inputs) {
    args.Add(name, Arg::INPUT_TENSOR, op.variadic_inputs);
  }
  for (std::string_view name : op.outputs) {
    args.Add(name, Arg::OUTPUT_TENSOR, op.variadic_outputs);
  }
  for (const AttributeSpec& spec : op.attributes) {
    args.Add(spec.name, kArgTypes[static_cast<int>(spec.type)],
             IsList(spec.type))
        .set_argoptional(!spec.required);
  }
  return descriptor;
}

absl::StatusOr<Attribute> ValueOf(const Arg& arg) {
  switch (arg.argtype()) {
    case Arg::FLOAT:
      return double{arg.floatvalue()};
    case Arg::DOUBLE:
      return arg.doublevalue();
    case Arg::INT32:
      return int64_t{arg.int32value()};
    case Arg::INT64:
      return int64_t{arg.int64value()};
    case Arg::BOOL:
      return arg.boolvalue();
    case Arg::STRING:
      return arg.stringvalue();
    case Arg::DATA_TYPE:
      return DTypeFromNumber(arg.datatypevalue());
    default:
      return PlanError("`", arg.name(), "` has an unknown argType");
  }
}

absl::StatusOr<DecodedCall> DecodeCall(const v1::Instruction& instruction) {
  ASSIGN_OR_RETURN(const OpDef* op,
                   FindOp(instruction.op().name(), instruction.domain(),
                          instruction.opset()));
  if (!instruction.omitted_inputs().empty()) {
    return PlanError("has no optional inputs");
  }
  ASSIGN_OR_RETURN(Attributes attributes, DecodeAttributes(instruction, *op));
  return DecodedCall{op, std::move(attributes)};
}

void EncodeCall(std::string_view op, const Attributes& attributes,
                v1::Instruction& out) {
  out.mutable_op()->set_name(op);
  out.set_domain(kDomain);
  out.set_opset(kOpset);
  ArgList args(*out.mutable_op());
  for (const auto& entry : attributes.entries()) {
    const std::string& name = entry.first;
    const Arg::ArgType type = kArgTypes[entry.second.index()];
    auto encode = [&]<typename T>(const T& value) {
      if constexpr (std::is_same_v<T, Ints> || std::is_same_v<T, Strings>) {
        for (const auto& item : value)
          SetValue(args.Add(name, type, true), item);
        if (!value.empty()) return;
        onnx::AttributeProto& empty = *out.add_attributes();
        empty.set_name(name);
        empty.set_type(type == Arg::INT64 ? onnx::AttributeProto::INTS
                                          : onnx::AttributeProto::STRINGS);
      } else {
        SetValue(args.Add(name, type, false), value);
      }
    };
    std::visit(encode, entry.second);
  }
}

v1::Instruction EncodeNode(const Graph& graph, const Node& node) {
  v1::Instruction instruction;
  EncodeCall(node.op->name, node.attributes, instruction);
  instruction.mutable_inputs()->Assign(node.inputs.begin(), node.inputs.end());
  for (ValueId output : node.outputs) {
    instruction.add_outputs(output);
    *instruction.add_output_types() = ToTypeProto(graph.type(output));
  }
  if (node.row_set != kNone) {
    instruction.set_type(graph.MovableRowsOf(node.row_set) ? v1::SPARK
                                                           : v1::FEDERATED);
  }
  return instruction;
}

}  // namespace insitu
