#include "server/coordinator/stage_request.h"

#include <algorithm>

#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "server/coordinator/stage_inputs.h"

namespace insitu {
namespace {

// Smaller inputs are cheaper to send again than to keep track of.
constexpr int64_t kSmallestKeptBytes = 4096;

void AttachInputs(const Plan& plan, const RoundToSend& round,
                  const PlannedStage& stage, std::set<ValueId>& kept,
                  Envelope& envelope) {
  v1::RunStage& request = *envelope.message.mutable_run_stage();
  auto is_needed_later = [&](ValueId value) {
    return plan.last_round_sent[value] > round.number;
  };
  for (ValueId input : stage.inputs) {
    if (kept.contains(input)) {
      request.add_reuse(input);
      continue;
    }
    envelope.values.emplace_back(round.values[input]);
    if (is_needed_later(input) &&
        round.values[input].ByteSize() >= kSmallestKeptBytes) {
      request.add_keep(input);
      kept.insert(input);
    }
  }
  for (ValueId value : kept) {
    if (!is_needed_later(value)) request.add_frees(value);
  }
  for (uint64_t value : request.frees()) kept.erase(static_cast<int>(value));
}

void AttachLiterals(const RoundToSend& round, const PlannedStage& stage,
                    Envelope& envelope) {
  std::set<uint64_t> open;
  for (const v1::OpenInput& input : envelope.message.run_stage().open_inputs())
    open.insert(input.id());
  for (ValueId input : stage.inputs) {
    if (!open.contains(input))
      envelope.values.emplace_back(round.values[input]);
  }
}

}  // namespace

absl::StatusOr<Envelope> StageRequest(const PlannedJob& job,
                                      const RoundToSend& round,
                                      const PlannedStage& stage,
                                      const std::string& site,
                                      std::set<ValueId>& kept) {
  const JobContext& context = job.context;
  Envelope envelope;
  v1::RunStage& request = *envelope.message.mutable_run_stage();
  request.set_protocol_version(kProtocolVersion);
  request.set_analyst(context.analyst);
  request.set_job_id(context.id);
  request.set_device(context.device);
  v1::StageKey& key = *request.mutable_key();
  key.set_session(context.session);
  key.set_job(context.job);
  key.set_step(round.number + 1);
  // A second late, so that the job's own timeout is the one that is reported.
  request.set_deadline_ms(absl::ToInt64Milliseconds(
      context.stop.deadline() - context.clock.TimeNow() + absl::Seconds(1)));
  const auto& versions = stage.sites.at(site);
  request.mutable_dataset_versions()->insert(versions.begin(), versions.end());
  *request.mutable_stage() = stage.proto;
  request.set_program(job.plan.program_sha256);
  const std::string line = LocationText(
      job.program, job.plan.program.graph.ProducerOf(stage.outputs[0]).origin);
  // The analyst's folders are none of a site's business.
  request.set_location(line.substr(line.find_last_of("/\\") + 1));
  if (stage.approving_sites.contains(site)) {
    ASSIGN_OR_RETURN(*request.mutable_open_inputs(),
                     OpenInputsOf(job.plan, stage, job.constants));
  }
  request.set_propose(round.is_proposal);
  if (round.is_proposal) {
    AttachLiterals(round, stage, envelope);
  } else {
    AttachInputs(job.plan, round, stage, kept, envelope);
  }
  return envelope;
}

}  // namespace insitu
