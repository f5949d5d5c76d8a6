#include "server/worker/stage_answer.h"

#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "common/program/value_codec.h"
#include "server/daemon/log_fields.h"
#include "server/worker/audit_records.h"
#include "server/worker/worker_reports.h"

namespace insitu {
namespace {

Envelope RequestForModels(const v1::StageKey& key, const Strings& ids) {
  Envelope envelope;
  v1::StageResult& result = *envelope.message.mutable_stage_result();
  *result.mutable_key() = key;
  result.mutable_missing_models()->Assign(ids.begin(), ids.end());
  return envelope;
}

Envelope ResultOf(const v1::StageKey& key,
                  const absl::StatusOr<std::vector<Release>>& releases) {
  Envelope envelope;
  v1::StageResult& result = *envelope.message.mutable_stage_result();
  *result.mutable_key() = key;
  if (!releases.ok()) {
    *result.mutable_error() = ToProto(releases.status());
    const ErrorDetail detail = DetailOf(releases.status());
    if (detail.instruction) result.set_instruction(*detail.instruction);
    if (detail.operand) result.set_operand(*detail.operand);
    if (detail.column) result.set_column(*detail.column);
    return envelope;
  }
  for (const Release& release : *releases) {
    v1::StageResult::Output& output = *result.add_outputs();
    output.set_tensor_count(release.tensors.size());
    output.set_rows(release.rows);
    // With the pooled flags, it would tell which cells are small at this site.
    output.set_withheld(release.withheld && !release.masked);
    output.set_masked(release.masked);
    envelope.values.insert(envelope.values.end(), release.tensors.begin(),
                           release.tensors.end());
  }
  return envelope;
}

// What may leave once the log has it. A refusal tells of the data too, so it
// waits like a result.
absl::StatusOr<std::vector<Release>> Recorded(
    absl::StatusOr<std::vector<Release>> releases, const v1::StageCosts& costs,
    SiteAudit::Entry& entry) {
  absl::StatusOr<AuditOutcome> outcome =
      releases.ok() ? OutcomeOfReleases(*releases) : releases.status();
  const absl::Status status = outcome.status();
  if (status.ok() && !costs.costs().empty()) {
    outcome->set_profile(costs.detail() == v1::PROFILE_DETAIL_EXACT ? "exact"
                                                                    : "coarse");
  }
  RETURN_IF_ERROR(entry.Finish(status.ok() ? *std::move(outcome)
                                           : OutcomeOfStatus(status)));
  RETURN_IF_ERROR(status);
  return releases;
}

LogFields FieldsOf(const v1::RunStage& request) {
  return {{"job", request.job_id()},
          {"analyst", request.analyst()},
          {"line", request.location()},
          {"round", static_cast<int64_t>(request.key().step())}};
}

int64_t BytesOf(const Envelope& answer) {
  int64_t bytes = 0;
  for (const Value& value : answer.values) {
    bytes += WireBytes(*value.As<Tensor>());
  }
  return bytes;
}

}  // namespace

Envelope AnswerStage(Site& site, const v1::RunStage& request,
                     const StageValues& values, const StopToken& stop) {
  // The audit log and the model store must be able to hold the whole name.
  if (request.analyst().size() > kMaxAnalystBytes) {
    return AnswerUnstarted(site, request,
                           PlanError("the analyst's name is longer than ",
                                     kMaxAnalystBytes, " bytes"));
  }
  const LogFields fields = FieldsOf(request);
  const absl::Time start = absl::Now();
  SiteAudit::Entry entry = site.audit().BeginStage(request, values.inputs);
  const absl::StatusOr<Strings> missing =
      site.AdmitModels(request, values.inputs, values.models, stop);
  if (missing.ok() && !missing->empty()) {
    const absl::Status recorded =
        entry.Finish(OutcomeOfMissingModels(*missing));
    return recorded.ok() ? RequestForModels(request.key(), *missing)
                         : FailureOf(request.key(), recorded);
  }
  v1::StageResult notes;
  absl::StatusOr<std::vector<Release>> releases =
      missing.ok() ? site.RunStage(request, values.inputs, stop, notes)
                   : missing.status();
  if (site.audit().is_on()) {
    releases = Recorded(std::move(releases), notes.costs(), entry);
  }
  Envelope answer = ResultOf(request.key(), releases);
  if (releases.ok()) answer.message.mutable_stage_result()->MergeFrom(notes);
  ReportStage(releases.status(), absl::Now() - start, BytesOf(answer));
  return answer;
}

Envelope AnswerUnstarted(Site& site, const v1::RunStage& request,
                         const absl::Status& why) {
  const LogFields fields = FieldsOf(request);
  ReportStage(why, absl::ZeroDuration(), /*bytes_released=*/0);
  site.audit().NoteUnstarted(request, why);
  return FailureOf(request.key(), why);
}

Envelope FailureOf(const v1::StageKey& key, const absl::Status& why) {
  return ResultOf(key, why);
}

}  // namespace insitu
