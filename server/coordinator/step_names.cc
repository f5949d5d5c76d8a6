#include "server/coordinator/step_names.h"

#include "common/base/sha256.h"
#include "common/program/stable_bytes.h"

namespace insitu {

std::string NameOfJournal(const ProcedureJob& job,
                          const std::string& input_sha256) {
  return Sha256Hex(Fields("insitu journal 1")
                       .Add(job.context.analyst)
                       .Add(job.context.session)
                       .Add(job.detached_name)
                       .Add(job.context.device)
                       .Add(job.procedure.name())
                       .Add(StableBytes(job.procedure.options()))
                       .Add(input_sha256)
                       .bytes());
}

std::string NameOfStep(uint32_t position, const v1::Program& program,
                       const Constants& constants, const PinnedInput& pinned) {
  Fields fields("insitu step 1");
  fields.Add(position).Add(ProgramKey(program, constants));
  // Those that were uploaded belong to the input.
  for (const v1::Constant& constant : program.constants()) {
    fields.Add(StableBytes(constant.value()));
  }
  for (const auto& [place, version] : pinned.versions) {
    fields.Add(place.first).Add(place.second).Add(version);
  }
  return Sha256Hex(fields.bytes());
}

}  // namespace insitu
