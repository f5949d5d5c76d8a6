#include "common/program/stage_digests.h"

#include <bit>
#include <type_traits>
#include <variant>

#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "common/program/id_table.h"
#include "common/program/instruction.h"

namespace insitu {
namespace {

template <typename T>
void AddAttributeValue(const T& value, Fields& fields) {
  if constexpr (std::is_same_v<T, Ints> || std::is_same_v<T, Strings>) {
    fields.Add(value.size());
    for (const auto& item : value) AddAttributeValue(item, fields);
  } else if constexpr (std::is_same_v<T, std::string>) {
    fields.Add(value);
  } else if constexpr (std::is_same_v<T, double>) {
    fields.Add(std::bit_cast<uint64_t>(value));
  } else {
    fields.Add(static_cast<uint64_t>(value));
  }
}

absl::StatusOr<std::string> CallDigest(const v1::Instruction& instruction,
                                       const IdTable<std::string>& digests) {
  ASSIGN_OR_RETURN(const DecodedCall call, DecodeCall(instruction));
  Fields fields("insitu call 1");
  fields.Add(call.op->name).Add(call.attributes.entries().size());
  for (const auto& [name, attribute] : call.attributes.entries()) {
    fields.Add(name).Add(attribute.index());
    std::visit([&](const auto& value) { AddAttributeValue(value, fields); },
               attribute);
  }
  for (uint64_t id : instruction.inputs()) {
    ASSIGN_OR_RETURN(const std::string input, digests.Find(id));
    fields.Add(input);
  }
  return fields.Digest();
}

}  // namespace

absl::StatusOr<std::string> TensorDigest(const Tensor& tensor) {
  ASSIGN_OR_RETURN(const Tensor dense, tensor.Contiguous());
  Fields fields("insitu tensor 1");
  fields.Add(static_cast<uint64_t>(dense.dtype())).Add(dense.rank());
  for (int64_t length : dense.shape()) fields.Add(length);
  if (dense.dtype() == DType::kString) {
    for (const std::string& text : dense.elements<std::string>()) {
      fields.Add(text);
    }
  } else {
    fields.Add(
        Sha256({dense.data<char>(), static_cast<size_t>(dense.ByteSize())}));
  }
  return fields.Digest();
}

absl::StatusOr<StageDigests> StageDigests::Of(
    const v1::Stage& stage, absl::Span<const std::string> inputs) {
  if (std::ssize(inputs) != stage.inputs_size()) {
    return PlanError("the stage has ", stage.inputs_size(), " input(s), not ",
                     inputs.size());
  }
  IdTable<std::string> digests;
  Fields whole("insitu stage 1");
  whole.Add(inputs.size());
  for (int i = 0; i < stage.inputs_size(); ++i) {
    const std::string digest = Fields("insitu input 1").Add(inputs[i]).Digest();
    RETURN_IF_ERROR(digests.Define(stage.inputs(i).id(), digest));
    whole.Add(digest);
  }
  whole.Add(stage.instructions_size());
  for (const v1::Instruction& instruction : stage.instructions()) {
    ASSIGN_OR_RETURN(const std::string call, CallDigest(instruction, digests));
    whole.Add(call);
    for (int i = 0; i < instruction.outputs_size(); ++i) {
      RETURN_IF_ERROR(
          digests.Define(instruction.outputs(i),
                         Fields("insitu output 1").Add(call).Add(i).Digest()));
    }
  }
  whole.Add(stage.models_size());
  for (const std::string& model : stage.models()) whole.Add(model);
  StageDigests result;
  for (const v1::Stage::Output& output : stage.outputs()) {
    ASSIGN_OR_RETURN(result.outputs.emplace_back(), digests.Find(output.id()));
    whole.Add(result.outputs.back());
  }
  result.whole = whole.Digest();
  return result;
}

}  // namespace insitu
