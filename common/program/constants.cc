// A program's constants, and the key under which its plan is cached.
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "common/base/errors.h"
#include "common/ops/movable.h"
#include "common/program/compilation_key.h"
#include "common/program/instruction.h"
#include "common/program/lowered_program.h"
#include "common/program/value_codec.h"

namespace insitu {
namespace {

constexpr size_t kMaxParameterNameBytes = 128;

// Equal for the constants that share a slot.
std::string SlotKey(const v1::Constant& constant) {
  if (!constant.parameter().empty()) return "p" + constant.parameter();
  if (constant.has_uploaded()) return absl::StrCat("u", constant.uploaded());
  return "v" + constant.value().SerializeAsString();
}

// `first` is the value that its name had the first time.
absl::Status CheckParameter(const std::string& name, const Value& value,
                            const Value& first) {
  if (name.size() > kMaxParameterNameBytes) {
    return PlanError("a parameter's name may have at most ",
                     kMaxParameterNameBytes, " bytes");
  }
  if (value.As<Tensor>() == nullptr) {
    return PlanError("the parameter `", name, "` must be a tensor");
  }
  if (value.As<Tensor>()->SameBits(*first.As<Tensor>())) {
    return absl::OkStatus();
  }
  return PlanError("the parameter `", name,
                   "` has two values in one program; give each its own name");
}

}  // namespace

std::vector<Tensor> Constants::Parameters() const {
  std::vector<Tensor> tensors;
  for (const Value& value : slots) {
    if (const auto* tensor = value.As<Tensor>()) tensors.push_back(*tensor);
  }
  return tensors;
}

absl::StatusOr<Constants> DecodeConstants(const v1::Program& program,
                                          UploadLookup find_upload) {
  Constants constants;
  absl::flat_hash_map<std::string, int> slots;
  for (const v1::Constant& constant : program.constants()) {
    const std::string& name = constant.parameter();
    auto [entry, is_new] =
        slots.try_emplace(SlotKey(constant), constants.slots.size());
    constants.slot_of.push_back(entry->second);
    if (!is_new && name.empty()) continue;
    ASSIGN_OR_RETURN(const Value value, constant.has_uploaded()
                                            ? find_upload(constant.uploaded())
                                            : DecodeInline(constant.value()));
    if (is_new) {
      constants.slots.push_back(value);
      constants.names.push_back(name);
    }
    if (name.empty()) continue;
    RETURN_IF_ERROR(
        CheckParameter(name, value, constants.slots[entry->second]));
  }
  return constants;
}

std::string ProgramKey(const v1::Program& program, const Constants& constants) {
  CompilationKey key;
  key.AddNumber(program.format_version());
  key.AddNumber(program.secure_aggregation() ? 1 : 0);
  key.AddNumber(program.constants_size());
  for (int i = 0; i < program.constants_size(); ++i) {
    const auto* tensor = constants.slots[constants.slot_of[i]].As<Tensor>();
    key.AddId(program.constants(i).id());
    key.AddNumber(constants.slot_of[i]);
    key.AddNumber(program.constants(i).weak() ? 1 : 0);
    key.AddText(program.constants(i).parameter());
    key.AddText(tensor ? TypeText({tensor->dtype(), tensor->shape()}) : "");
  }
  key.AddNumber(program.models_size());
  for (const std::string& model : program.models()) key.AddText(model);
  key.AddInstructions(program.instructions());
  for (uint64_t id : program.outputs()) key.AddId(id);
  for (const auto& [id, data] : constants.pool_data) {
    key.AddText(absl::StrCat("data ", id, " ", data->fingerprint, data->name));
  }
  for (int64_t rows : constants.row_counts) {
    key.AddText(absl::StrCat("rows ", rows));
  }
  if (program.has_sink()) {
    key.AddText(absl::StrCat("sink ", program.sink().kind_case()));
    for (const std::string& name : program.sink().columns()) key.AddText(name);
  }
  return std::move(key).Take();
}

}  // namespace insitu
