// From an instruction's arguments to a node's attributes.
#include <algorithm>
#include <map>
#include <utility>

#include "common/base/errors.h"
#include "common/program/instruction.h"
#include "onnx/defs/schema.h"
#include "server/catalogue/onnx/onnx_call.h"
#include "server/catalogue/onnx/schemas.h"

namespace insitu {
namespace {

using AttributeProto = onnx::AttributeProto;
using Declared = onnx::OpSchema::Attribute;

absl::Status WrongTypeError(const Declared& declared) {
  return PlanError("`", declared.name, "` must be of ONNX's type ",
                   AttributeProto::AttributeType_Name(declared.type));
}

// A flag or an element type also serves as an integer, and that as a number.
absl::Status AddElement(const Declared& declared, Attribute value,
                        AttributeProto& out) {
  if (const auto* flag = std::get_if<bool>(&value)) value = int64_t{*flag};
  if (const auto* dtype = std::get_if<DType>(&value)) {
    value = static_cast<int64_t>(*dtype);
  }
  const bool wants_float = declared.type == AttributeProto::FLOAT ||
                           declared.type == AttributeProto::FLOATS;
  if (const auto* whole = std::get_if<int64_t>(&value); whole && wants_float) {
    value = static_cast<double>(*whole);
  }
  if (out.has_f() || out.has_i() || out.has_s()) {
    return PlanError("`", declared.name, "` takes one value");
  }
  const auto* number = std::get_if<double>(&value);
  const auto* integer = std::get_if<int64_t>(&value);
  const auto* text = std::get_if<std::string>(&value);
  if (number && declared.type == AttributeProto::FLOAT) {
    out.set_f(static_cast<float>(*number));
  } else if (number && declared.type == AttributeProto::FLOATS) {
    out.add_floats(static_cast<float>(*number));
  } else if (integer && declared.type == AttributeProto::INT) {
    out.set_i(*integer);
  } else if (integer && declared.type == AttributeProto::INTS) {
    out.add_ints(*integer);
  } else if (text && declared.type == AttributeProto::STRING) {
    out.set_s(*text);
  } else if (text && declared.type == AttributeProto::STRINGS) {
    out.add_strings(*text);
  } else {
    return WrongTypeError(declared);
  }
  return absl::OkStatus();
}

absl::Status Adopt(const Declared& declared, const AttributeProto& given,
                   AttributeProto& out) {
  if (given.has_ref_attr_name()) {
    return PlanError("`", declared.name, "` refers to a function's attribute");
  }
  if (given.type() == declared.type) {
    out = given;
    return absl::OkStatus();
  }
  if (given.type() == AttributeProto::INT) {
    return AddElement(declared, int64_t{given.i()}, out);
  }
  // Empty INTS stand for any empty list.
  if (given.type() != AttributeProto::INTS ||
      (declared.type != AttributeProto::FLOATS &&
       declared.type != AttributeProto::STRINGS)) {
    return WrongTypeError(declared);
  }
  for (int64_t element : given.ints()) {
    RETURN_IF_ERROR(AddElement(declared, element, out));
  }
  return absl::OkStatus();
}

// The attributes given so far, by name.
class NodeAttributes {
 public:
  explicit NodeAttributes(const onnx::OpSchema& schema) : schema_(schema) {}

  absl::Status Add(const ArgList::Arg& arg) {
    if (arg.argtype() == ArgList::Arg::INPUT_TENSOR ||
        arg.argtype() == ArgList::Arg::OUTPUT_TENSOR) {
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const Declared* declared, Find(arg.name()));
    ASSIGN_OR_RETURN(Attribute value, ValueOf(arg));
    return AddElement(*declared, std::move(value), Entry(*declared));
  }

  absl::Status Add(const AttributeProto& proto) {
    ASSIGN_OR_RETURN(const Declared* declared, Find(proto.name()));
    if (given_.contains(proto.name())) {
      return PlanError("`", proto.name(), "` is given twice");
    }
    return Adopt(*declared, proto, Entry(*declared));
  }

  absl::Status MoveTo(onnx::NodeProto& node) {
    for (const auto& [name, declared] : schema_.attributes()) {
      if (declared.required && !given_.contains(name)) {
        return PlanError("needs the attribute `", name, "`");
      }
    }
    for (auto& [name, attribute] : given_) {
      *node.add_attribute() = std::move(attribute);
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<const Declared*> Find(const std::string& name) const {
    auto found = schema_.attributes().find(name);
    if (found != schema_.attributes().end()) return &found->second;
    const bool is_input =
        std::ranges::count(schema_.inputs(), name,
                           &onnx::OpSchema::FormalParameter::GetName) > 0;
    return PlanError("has no attribute `", name, "`",
                     is_input ? "; in this opset that is an input" : "");
  }

  AttributeProto& Entry(const Declared& declared) {
    AttributeProto& entry = given_[declared.name];
    entry.set_name(declared.name);
    entry.set_type(declared.type);
    return entry;
  }

  const onnx::OpSchema& schema_;
  std::map<std::string, AttributeProto> given_;
};

bool HasAttributesOf(const onnx::OpSchema& schema,
                     const v1::Instruction& instruction) {
  auto is_known = [&](const auto& given) {
    return schema.attributes().contains(given.name());
  };
  return std::ranges::all_of(instruction.attributes(), is_known) &&
         std::ranges::all_of(
             instruction.op().argdescriptor(), [&](const ArgList::Arg& arg) {
               return arg.argtype() == ArgList::Arg::INPUT_TENSOR ||
                      arg.argtype() == ArgList::Arg::OUTPUT_TENSOR ||
                      is_known(arg);
             });
}

// Without an opset, the newest form that has the call's attributes: many, such
// as `axes`, have since become inputs.
absl::StatusOr<OnnxOp> FormOf(const v1::Instruction& instruction) {
  auto find = [&](int64_t opset) {
    return FindOnnxOp(instruction.op().name(), instruction.domain(), opset);
  };
  absl::StatusOr<OnnxOp> newest = find(instruction.opset());
  if (instruction.opset() != 0) return newest;
  for (absl::StatusOr<OnnxOp> op = newest; op.ok();
       op = find(op->schema->SinceVersion() - 1)) {
    if (HasAttributesOf(*op->schema, instruction)) return op;
    if (op->schema->SinceVersion() == 1) break;
  }
  return newest;
}

}  // namespace

absl::StatusOr<OnnxCall> DecodeOnnxCall(const v1::Instruction& instruction,
                                        int output_count) {
  ASSIGN_OR_RETURN(const OnnxOp op, FormOf(instruction));
  OnnxCall call = {
      .schema = op.schema, .opset = op.opset, .output_count = output_count};
  call.node.set_op_type(op.schema->Name());
  call.node.set_domain(op.schema->domain());
  NodeAttributes attributes(*op.schema);
  for (const ArgList::Arg& arg : instruction.op().argdescriptor()) {
    RETURN_IF_ERROR(attributes.Add(arg));
  }
  for (const AttributeProto& proto : instruction.attributes()) {
    RETURN_IF_ERROR(attributes.Add(proto));
  }
  RETURN_IF_ERROR(attributes.MoveTo(call.node));
  return call;
}

}  // namespace insitu
