#include "server/worker/stage_outline.h"

#include "absl/container/flat_hash_set.h"
#include "common/base/errors.h"
#include "common/program/id_table.h"
#include "common/program/instruction.h"
#include "common/types/column_spelling.h"
#include "server/worker/release_gate.h"

namespace insitu {
namespace {

struct Provenance {
  const Policy* policy = nullptr;  // Null for a value without rows behind it.
  int instruction = kNone;
};

absl::StatusOr<const Policy*> PolicyOfRead(const Attributes& attributes,
                                           const std::string& site,
                                           const OpenDatasets& datasets) {
  const auto name = attributes.Get<std::string>("dataset");
  auto found = datasets.find(name);
  if (found == datasets.end()) {
    return PlanError("the request gives no version of `", name, "`");
  }
  ASSIGN_OR_RETURN(const ReadForm form,
                   ReadFormFromName(attributes.Get<std::string>("form")));
  const std::vector<ColumnSchema>& schema = found->second.data->columns();
  const ColumnRead read =
      AsSpelledIn(schema, {form, attributes.Get<Strings>("columns")});
  RETURN_IF_ERROR(WithPrefix(CheckRead(schema, read),
                             absl::StrCat("`", name, "` at ", site)));
  return &found->second.policy;
}

// An instruction on the rows of two datasets does not compile.
absl::Status TraceInstruction(const v1::Instruction& instruction, int position,
                              const std::string& site,
                              const OpenDatasets& datasets,
                              IdTable<Provenance>& values) {
  ASSIGN_OR_RETURN(const DecodedCall call, DecodeCall(instruction));
  const Policy* policy = nullptr;
  for (uint64_t id : instruction.inputs()) {
    ASSIGN_OR_RETURN(const Provenance input, values.Find(id));
    if (input.policy == nullptr) continue;
    policy = input.policy;
    if (call.op->runs_model && !AllowsModels(*policy)) {
      return ModelsRefusal(position);
    }
  }
  if (call.op->reads_dataset) {
    ASSIGN_OR_RETURN(policy, PolicyOfRead(call.attributes, site, datasets));
  }
  for (uint64_t id : instruction.outputs()) {
    RETURN_IF_ERROR(values.Define(id, {policy, position}));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckOutline(const v1::RunStage& request, const std::string& site,
                          const OpenDatasets& datasets) {
  const v1::Stage& stage = request.stage();
  IdTable<Provenance> values;
  for (const v1::Stage::Input& input : stage.inputs()) {
    RETURN_IF_ERROR(values.Define(input.id(), {}));
  }
  for (int i = 0; i < stage.instructions_size(); ++i) {
    RETURN_IF_ERROR(WithDetail(
        TraceInstruction(stage.instructions(i), i, site, datasets, values),
        {.instruction = i}));
  }
  if (request.propose()) return absl::OkStatus();
  absl::flat_hash_set<uint64_t> masked;
  for (const v1::SecureRun::Group& group : request.secure_run().groups()) {
    masked.insert(group.outputs().begin(), group.outputs().end());
  }
  for (const v1::Stage::Output& output : stage.outputs()) {
    ASSIGN_OR_RETURN(const Provenance value, values.Find(output.id()));
    if (value.policy == nullptr) continue;
    RETURN_IF_ERROR(CheckMasked({.masked = masked.contains(output.id()),
                                 .instruction = value.instruction},
                                *value.policy));
  }
  return absl::OkStatus();
}

}  // namespace insitu
