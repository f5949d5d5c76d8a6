// Reads a call's arguments, in any of the forms that ND4J allows.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "common/program/instruction.h"
#include "server/catalogue/mappings/nd4j_table.h"
#include "server/catalogue/mappings/recipes.h"

namespace insitu::nd4j {
namespace {

using Arg = org::nd4j::ir::ArgDescriptor;
using Given = std::vector<Attribute>;

// No list is useful beyond this, and it bounds what a plan reads.
constexpr int64_t kLongestList = 1 << 16;

// By their numbers in libnd4j's DataType, which are not the wire's.
constexpr std::array<std::pair<int64_t, DType>, 14> kNativeTypes = {
    {{1, DType::kBool},
     {3, DType::kFloat16},
     {5, DType::kFloat32},
     {6, DType::kFloat64},
     {7, DType::kInt8},
     {8, DType::kInt16},
     {9, DType::kInt32},
     {10, DType::kInt64},
     {11, DType::kUint8},
     {12, DType::kUint16},
     {13, DType::kUint32},
     {14, DType::kUint64},
     {17, DType::kBfloat16},
     {50, DType::kString}}};

std::optional<int64_t> WholeNumber(const Attribute& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return *integer;
  const auto* real = std::get_if<double>(&value);
  if (real == nullptr || std::abs(*real) >= 0x1p63 ||
      std::trunc(*real) != *real) {
    return std::nullopt;
  }
  return static_cast<int64_t>(*real);
}

absl::StatusOr<Attribute> AsType(const Slot& slot, const Attribute& value) {
  if (std::holds_alternative<DType>(value)) return value;
  for (const auto& [number, dtype] : kNativeTypes) {
    if (WholeNumber(value) == number) return dtype;
  }
  return PlanError("`", slot.name,
                   "` must be an element type, or its number in libnd4j");
}

absl::StatusOr<Attribute> AsKind(const Slot& slot, const Given& given) {
  if (slot.kind == Kind::kList) {
    Ints list;
    for (const Attribute& value : given) {
      const std::optional<int64_t> whole = WholeNumber(value);
      if (!whole)
        return PlanError("`", slot.name, "` must be a list of integers");
      list.push_back(*whole);
    }
    return list;
  }
  if (given.size() != 1) return PlanError("`", slot.name, "` takes one value");
  const Attribute& value = given[0];
  const std::optional<int64_t> whole = WholeNumber(value);
  switch (slot.kind) {
    case Kind::kType:
      return AsType(slot, value);
    case Kind::kFlag:
      if (std::holds_alternative<bool>(value)) return value;
      if (whole == 0 || whole == 1) return whole == 1;
      return PlanError("`", slot.name, "` must be true, false, 0 or 1");
    case Kind::kInteger:
      if (whole) return *whole;
      return PlanError("`", slot.name, "` must be an integer");
    default:
      if (whole || std::holds_alternative<double>(value)) return value;
      return PlanError("`", slot.name, "` must be a number");
  }
}

absl::Status Record(const Slot& slot, const Given& given,
                    Arguments& arguments) {
  if (slot.kind == Kind::kUnused) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Attribute value, AsKind(slot, given));
  const Attribute& held =
      arguments.values.emplace(slot.key, value).first->second;
  const auto text = [](const Attribute& shown) {
    return Attributes{{"", shown}}.Text().substr(1);
  };
  // Texts, so that 2 equals 2.0 and NaN equals itself.
  if (text(held) == text(value)) return absl::OkStatus();
  return PlanError("`", slot.name, "` is given twice, as ", text(held),
                   " and as ", text(value));
}

absl::Status RecordNamed(const Op& op, std::string_view name,
                         const Given& given, Arguments& arguments) {
  auto lists = [&](const Slots& slots) {
    return std::ranges::count(slots, name, &Slot::name) > 0;
  };
  // libnd4j and ONNX number the types differently.
  if (lists(op.types) && !lists(op.integers) && !lists(op.doubles) &&
      given.size() == 1 && WholeNumber(given[0])) {
    return PlanError("`", name, "` must be a DATA_TYPE, not a number");
  }
  for (const Slots* slots :
       {&op.types, &op.integers, &op.doubles, &op.flags, &op.inputs}) {
    for (const Slot& slot : *slots) {
      const bool is_no_argument =
          slot.kind == Kind::kArray ||
          (slots == &op.inputs && slot.kind == Kind::kUnused);
      if (slot.name == name && !is_no_argument)
        return Record(slot, given, arguments);
    }
  }
  return PlanError("has no attribute `", name, "`");
}

// ND4J has one list of integers and one of floats, whatever their widths.
Arg::ArgType ListOf(Arg::ArgType type) {
  if (type == Arg::INT32) return Arg::INT64;
  return type == Arg::FLOAT ? Arg::DOUBLE : type;
}

const Slots* SlotsOf(const Op& op, Arg::ArgType type) {
  if (type == Arg::INT64) return &op.integers;
  if (type == Arg::DOUBLE) return &op.doubles;
  if (type == Arg::BOOL) return &op.flags;
  return type == Arg::DATA_TYPE ? &op.types : nullptr;
}

absl::Status RecordUnnamed(const Op& op, Arg::ArgType type,
                           const std::map<int64_t, Attribute>& by_index,
                           Arguments& arguments) {
  const Slots* slots = SlotsOf(op, type);
  for (auto next = by_index.begin(); next != by_index.end();) {
    const int64_t index = next->first;
    if (slots == nullptr || index < 0 || index >= std::ssize(*slots)) {
      return PlanError("has no ", Arg::ArgType_Name(type),
                       " argument with argIndex ", index);
    }
    const Slot& slot = (*slots)[index];
    Given given;
    do {
      given.push_back((next++)->second);
    } while (slot.kind == Kind::kList && next != by_index.end() &&
             next->first == index + std::ssize(given));
    RETURN_IF_ERROR(Record(slot, given, arguments));
    arguments.unnamed.insert(slot.key);
  }
  return absl::OkStatus();
}

absl::StatusOr<Given> ValuesOf(const onnx::AttributeProto& proto) {
  switch (proto.type()) {
    case onnx::AttributeProto::INT:
      return Given{int64_t{proto.i()}};
    case onnx::AttributeProto::FLOAT:
      return Given{double{proto.f()}};
    case onnx::AttributeProto::INTS:
      return Given(proto.ints().begin(), proto.ints().end());
    default:
      return PlanError("`", proto.name(),
                       "` is of a type that no ND4J op takes");
  }
}

std::optional<Given> ConstantElements(Lowering& lowering,
                                      const Operand& input) {
  if (auto integers = recipes::KnownIntegers(lowering, input, kLongestList)) {
    if (std::ranges::count(*integers, Operand::kRowCount) > 0)
      return std::nullopt;
    return Given(integers->begin(), integers->end());
  }
  const std::optional<Tensor> value = lowering.ValueOf(input);
  if (!value || value->size() > kLongestList) return std::nullopt;
  std::optional<Given> given;
  VisitAmong<double, float, _Float16>(value->dtype(), [&]<typename T>() {
    given.emplace();
    for (T element : value->elements<T>())
      given->emplace_back(static_cast<double>(element));
  });
  return given;
}

}  // namespace

absl::StatusOr<Arguments> DecodeArguments(const Op& op,
                                          const v1::Instruction& instruction) {
  // One name may be listed, and so given, under several types.
  std::map<std::pair<std::string_view, Arg::ArgType>, Given> named;
  std::map<Arg::ArgType, std::map<int64_t, Attribute>> unnamed;
  for (const Arg& arg : instruction.op().argdescriptor()) {
    const Arg::ArgType type = ListOf(arg.argtype());
    // A client may fill in a copy of the op's descriptor.
    if (type == Arg::INPUT_TENSOR || type == Arg::OUTPUT_TENSOR) continue;
    ASSIGN_OR_RETURN(Attribute value, ValueOf(arg));
    if (!arg.name().empty()) {
      named[{arg.name(), type}].push_back(std::move(value));
    } else if (!unnamed[type]
                    .emplace(arg.argindex(), std::move(value))
                    .second) {
      return PlanError("two ", Arg::ArgType_Name(type),
                       " arguments have argIndex ", arg.argindex());
    }
  }
  Arguments arguments;
  for (const auto& [id, given] : named) {
    RETURN_IF_ERROR(RecordNamed(op, id.first, given, arguments));
  }
  for (const onnx::AttributeProto& proto : instruction.attributes()) {
    ASSIGN_OR_RETURN(const Given given, ValuesOf(proto));
    RETURN_IF_ERROR(RecordNamed(op, proto.name(), given, arguments));
  }
  for (const auto& [type, by_index] : unnamed) {
    RETURN_IF_ERROR(RecordUnnamed(op, type, by_index, arguments));
  }
  return arguments;
}

absl::Status DecodeConstant(const Slot& slot, const Operand& input,
                            Call& call) {
  const std::optional<Given> given = ConstantElements(call.lowering, input);
  if (!given) {
    return PlanError("the input `", slot.name,
                     "` must be a constant of at most ", kLongestList,
                     " numbers, whose value is known before anything runs");
  }
  call.unnamed.insert(slot.key);
  return Record(slot, *given, call);
}

absl::Status DecodeInputs(const Op& op, const Operands& inputs, Call& call) {
  if (!inputs.empty())
    call.first_input_type = call.lowering.type(inputs[0]).dtype;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Slot& slot = op.is_variadic ? kInput : op.inputs[i];
    if (slot.kind == Kind::kScalar &&
        ElementCount(call.lowering.type(inputs[i]).shape) != 1) {
      return PlanError("the input `", slot.name, "` must be one number");
    }
    const bool is_array =
        slot.kind == Kind::kArray || slot.kind == Kind::kScalar;
    if (is_array) call.in.push_back(inputs[i]);
    if (!is_array ||
        (slot.kind == Kind::kScalar && call.values.contains(slot.key))) {
      RETURN_IF_ERROR(DecodeConstant(slot, inputs[i], call));
    }
  }
  return absl::OkStatus();
}

std::optional<Operand> Call::Number(std::string_view key) const {
  if (const auto* integer = Find<int64_t>(key))
    return lowering.Integer(*integer);
  if (const auto* real = Find<double>(key)) return lowering.Float(*real);
  return std::nullopt;
}

DType Call::TakeDType(DType fallback) {
  const DType dtype = Get(kDTypeKey, fallback);
  values.erase(std::string(kDTypeKey));
  return dtype;
}

}  // namespace insitu::nd4j
