#include "client/cli/program_job.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "client/cli/text.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"

namespace insitu::cli {
namespace {

// By id, the names of the bindings. An id may be used without being declared.
absl::StatusOr<std::map<uint64_t, std::string>> BoundIds(
    const v1::Program& program, const Bindings& bindings) {
  std::set<uint64_t> bindable(program.outputs().begin(),
                              program.outputs().end());
  for (const v1::Instruction& instruction : program.instructions()) {
    bindable.insert(instruction.inputs().begin(), instruction.inputs().end());
  }
  for (const v1::Instruction& instruction : program.instructions()) {
    for (uint64_t id : instruction.outputs()) bindable.erase(id);
  }
  std::map<uint64_t, std::string> ids;
  for (const std::string& name : bindings.Names()) {
    const bool is_parameter = bindings.parameters.contains(name);
    std::set<uint64_t> meant;
    for (const v1::Constant& constant : program.constants()) {
      if (is_parameter && constant.parameter() == name)
        meant.insert(constant.id());
    }
    if (uint64_t id = 0;
        meant.empty() && absl::SimpleAtoi(name, &id) && bindable.contains(id)) {
      meant.insert(id);
    }
    if (meant.empty()) {
      return PlanError("`", name, "` is not ",
                       is_parameter ? "a declared parameter, nor " : "",
                       "the id of a constant that the Program uses");
    }
    for (uint64_t id : meant) {
      if (!ids.emplace(id, name).second)
        return PlanError("`", id, "` is bound twice");
    }
  }
  return ids;
}

// A declared parameter stays one, under its name, however it is bound.
Bindings KeepingDeclarations(Bindings bindings, const v1::Program& program,
                             const std::map<uint64_t, std::string>& ids) {
  for (const v1::Constant& constant : program.constants()) {
    if (constant.parameter().empty() || !ids.contains(constant.id())) continue;
    bindings.parameters[ids.at(constant.id())] = constant.parameter();
  }
  return bindings;
}

absl::Status CheckIsComplete(
    const v1::Program& program,
    const std::vector<std::shared_ptr<const sdk::internal::ModelFile>>&
        models) {
  for (const v1::Constant& constant : program.constants()) {
    if (constant.has_value()) continue;
    if (!constant.parameter().empty()) {
      return PlanError("parameter `", constant.parameter(),
                       "` has no value in the file; give --parameter ",
                       constant.parameter(), "=FILE.npy");
    }
    return PlanError("constant ", constant.id(),
                     " has no value in the file; give --input ", constant.id(),
                     "=FILE.npy");
  }
  for (const std::string& sha256 : program.models()) {
    if (std::ranges::none_of(models, [&](const auto& model) {
          return model->metadata.sha256() == sha256;
        })) {
      return PlanError("the Program needs the model with SHA-256 ", sha256,
                       "; give its file with --model");
    }
  }
  return absl::OkStatus();
}

// A flag that did nothing could make the result pass for another.
absl::Status CheckFlagsApply(const v1::Program& program,
                             const ProgramOptions& options) {
  if (options.row_by_row) {
    return PlanError(
        "--row-by-row is for an ONNX graph; in a Program, set `row_by_row` on "
        "the `model` instruction");
  }
  const bool has_tables = std::ranges::any_of(
      program.instructions(),
      [](const v1::Instruction& each) { return each.op().name() == "table"; });
  if (has_tables &&
      (options.dropna || !options.sites.empty() || !options.exclude.empty())) {
    return PlanError(
        "--sites, --exclude and --dropna cannot reach the Program's own "
        "`table` instructions; say it there");
  }
  return absl::OkStatus();
}

// The instructions that read datasets were added last, and must run first. An
// error counts an instruction that has no source line, so those keep theirs.
void MoveBindingsFirst(int own_count, v1::Program& program) {
  auto& instructions = *program.mutable_instructions();
  if (instructions.size() == own_count) return;
  std::rotate(instructions.pointer_begin(),
              instructions.pointer_begin() + own_count,
              instructions.pointer_end());
  ProgramBuilder places(program);
  for (int i = 0; i < own_count; ++i) {
    v1::Instruction& own = instructions[instructions.size() - own_count + i];
    if (!StackAt(program.debug_info(), own.location()).empty()) continue;
    own.set_location(places.AddPlace(absl::StrCat("instruction ", i)));
  }
  *program.mutable_debug_info() = places.Build({})->debug_info();
}

}  // namespace

absl::StatusOr<BoundJob> ProgramJob(
    v1::Program program,
    const std::vector<std::shared_ptr<const sdk::internal::ModelFile>>& models,
    const Bindings& bindings, const ProgramOptions& options) {
  RETURN_IF_ERROR(CheckFlagsApply(program, options));
  // Before the bindings add files, which a bad index could then mean.
  RETURN_IF_ERROR(CheckDebugInfo(program.debug_info()));
  ASSIGN_OR_RETURN(const auto ids, BoundIds(program, bindings));
  const Bindings declared = KeepingDeclarations(bindings, program, ids);
  google::protobuf::erase_if(
      *program.mutable_constants(),
      [&](const v1::Constant& each) { return ids.contains(each.id()); });
  RETURN_IF_ERROR(CheckIsComplete(program, models));

  JobBuilder builder(declared, program);
  for (const auto& model : models) builder.AddModel(model);
  std::map<uint64_t, Ref> replacements;
  for (const auto& [id, name] : ids) {
    ASSIGN_OR_RETURN(replacements[id], builder.AddInput(name, {}));
  }
  auto replaced = [&](uint64_t id) {
    return replacements.contains(id) ? replacements[id].id : id;
  };
  Strings names;
  std::vector<Ref> outputs;
  for (uint64_t id : program.outputs()) {
    names.push_back(absl::StrCat(id));
    outputs.push_back({replaced(id)});
  }
  ASSIGN_OR_RETURN(BoundJob bound, std::move(builder).Finish(
                                       names, outputs, options.job.outputs));
  for (v1::Instruction& each : *bound.job.program.mutable_instructions()) {
    for (uint64_t& id : *each.mutable_inputs()) id = replaced(id);
  }
  MoveBindingsFirst(program.instructions_size(), bound.job.program);
  return bound;
}

}  // namespace insitu::cli
