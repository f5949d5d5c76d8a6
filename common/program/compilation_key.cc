#include "common/program/compilation_key.h"

#include <tuple>

#include "absl/strings/str_cat.h"

namespace insitu {

void CompilationKey::AddNumber(uint64_t number) {
  absl::StrAppend(&key_, number, ",");
}

void CompilationKey::AddText(std::string_view text) {
  AddNumber(text.size());
  key_.append(text);
}

void CompilationKey::AddId(uint64_t id) {
  AddNumber(numbers_.try_emplace(id, numbers_.size()).first->second);
}

void CompilationKey::AddMessage(const google::protobuf::MessageLite& message) {
  AddNumber(message.ByteSizeLong());
  // Fails only above 2 GiB, which no request reaches.
  std::ignore = message.AppendToString(&key_);
}

void CompilationKey::AddInstructions(
    const google::protobuf::RepeatedPtrField<v1::Instruction>& instructions) {
  AddNumber(instructions.size());
  for (const v1::Instruction& instruction : instructions) {
    AddMessage(instruction.op());
    AddText(instruction.domain());
    AddNumber(instruction.opset());
    AddNumber(instruction.type());
    for (const auto* ids : {&instruction.inputs(), &instruction.outputs()}) {
      AddNumber(ids->size());
      for (uint64_t id : *ids) AddId(id);
    }
    AddNumber(instruction.omitted_inputs_size());
    for (uint32_t position : instruction.omitted_inputs()) AddNumber(position);
    AddNumber(instruction.attributes_size());
    for (const auto& attribute : instruction.attributes())
      AddMessage(attribute);
    AddNumber(instruction.output_types_size());
    for (const auto& type : instruction.output_types()) AddMessage(type);
  }
}

}  // namespace insitu
