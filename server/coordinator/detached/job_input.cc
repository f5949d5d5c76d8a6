#include "server/coordinator/detached/job_input.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "common/program/value_codec.h"
#include "internal/stored_job.pb.h"
#include "server/coordinator/debug/debugged_jobs.h"
#include "server/coordinator/job_runner.h"

namespace insitu {
namespace {

constexpr size_t kMaxJobNameBytes = 64;
constexpr size_t kMaxResultNameBytes = 1024;

// It is typed into commands, where it must not pass for a flag.
bool IsJobName(std::string_view name) {
  return name.size() <= kMaxJobNameBytes && !name.starts_with('-') &&
         std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
         });
}

std::map<uint64_t, Value> UploadsOf(const JobInput& input) {
  const v1::Program& program = input.request.submit().program();
  std::map<uint64_t, Value> uploads;
  for (int i = 0; i < program.constants_size(); ++i) {
    if (!program.constants(i).has_uploaded()) continue;
    uploads[program.constants(i).uploaded()] =
        input.constants.slots[input.constants.slot_of[i]];
  }
  return uploads;
}

int ResultCount(const v1::DetachJobRequest& request) {
  const v1::SubmitRequest& submit = request.submit();
  if (submit.has_procedure()) return 0;
  if (submit.program().has_sink()) return 1;
  return submit.program().outputs_size() - 2 * request.checks_size();
}

}  // namespace

absl::StatusOr<JobInput> JobInput::Parse(std::string_view bytes,
                                         const ModelFactory& make_model) {
  absl::Status damaged =
      absl::DataLossError("the coordinator's database has a damaged job");
  internal::JobInput stored;
  if (!stored.ParseFromString(bytes) || !stored.has_request()) return damaged;
  JobInput input = {std::move(*stored.mutable_request())};
  const v1::Program& program = input.request.submit().program();
  RETURN_IF_ERROR(CheckDebugInfo(program.debug_info()));
  ASSIGN_OR_RETURN(
      input.constants,
      DecodeConstants(program, [&](uint64_t id) -> absl::StatusOr<Value> {
        const auto upload = stored.uploads().find(id);
        if (upload == stored.uploads().end()) return damaged;
        return DecodeInline(upload->second);
      }));
  if (stored.models_size() != program.models_size()) return damaged;
  for (std::string& file : *stored.mutable_models()) {
    ASSIGN_OR_RETURN(input.constants.models.emplace_back(),
                     make_model(std::move(file)));
  }
  return input;
}

absl::StatusOr<std::string> JobInput::Serialise() const {
  internal::JobInput stored;
  *stored.mutable_request() = request;
  for (const auto& [id, value] : UploadsOf(*this)) {
    RETURN_IF_ERROR(ValueWriter(std::numeric_limits<int64_t>::max())
                        .Add(value, (*stored.mutable_uploads())[id]));
  }
  for (const ModelRef& model : constants.models) {
    ASSIGN_OR_RETURN(const Tensor file, model->Bytes());
    stored.add_models(file.data<uint8_t>(), file.size());
  }
  // NotResumable does not count the characters of text.
  if (stored.ByteSizeLong() > 2 * kMaxStoredBytes) {
    return absl::ResourceExhaustedError("the job's text is too large to store");
  }
  return stored.SerializeAsString();
}

std::string JobInput::NotResumable() const {
  if (request.submit().program().has_sink()) {
    return "it writes a folder, which may be complete by then";
  }
  if (!constants.pool_data.empty()) {
    return "it reads files or persisted values on the pool, which belong to "
           "its session";
  }
  int64_t bytes = static_cast<int64_t>(request.ByteSizeLong());
  for (const auto& [id, value] : UploadsOf(*this)) bytes += MemoryBytes(value);
  for (const ModelRef& model : constants.models) {
    bytes += model->Bytes().value_or(Tensor()).size();
  }
  if (bytes <= kMaxStoredBytes) return "";
  return absl::StrCat("its arrays and models take more than the ",
                      kMaxStoredBytes >> 20, " MiB that are stored of a job");
}

absl::Status CheckDetachable(const v1::DetachJobRequest& request) {
  const v1::SubmitRequest& submit = request.submit();
  if (!IsJobName(submit.job())) {
    return PlanError("a detached job's name has at most ", kMaxJobNameBytes,
                     " letters, digits and `._-`, and starts with no `-`");
  }
  if (DebuggedJobs::MayPause(submit)) {
    return PlanError("a detached job cannot pause; remove its breakpoints");
  }
  if (submit.procedure().dry_run()) {
    return PlanError("a dry run cannot be detached");
  }
  const v1::Program& program = submit.program();
  if (program.has_sink() && !program.sink().has_write_parquet()) {
    return PlanError(
        "a detached job cannot persist or export, which is for its session");
  }
  const int results = ResultCount(request);
  if (results < 0 ||
      (!request.checks().empty() &&
       (submit.has_procedure() || program.has_sink())) ||
      (!request.result_names().empty() &&
       request.result_names_size() != results)) {
    return PlanError(
        "`result_names` and `checks` do not fit the job's outputs");
  }
  for (const auto* texts : {&request.result_names(), &request.checks()}) {
    for (const std::string& text : *texts) {
      if (text.size() <= kMaxResultNameBytes) continue;
      return PlanError("a result's name, or a check's text, is longer than ",
                       kMaxResultNameBytes, " bytes");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::JobSummary> SummaryOf(const JobInput& input) {
  const v1::SubmitRequest& submit = input.request.submit();
  ASSIGN_OR_RETURN(const absl::Time deadline,
                   DeadlineAfter(submit.timeout_ms()));
  v1::JobSummary summary;
  summary.set_job(submit.job().empty() ? NewJobId() : submit.job());
  summary.set_state(v1::JOB_STATE_RUNNING);
  summary.set_procedure(submit.procedure().name());
  summary.set_line(SourceLineOf(submit));
  summary.set_submitted_ms(absl::ToUnixMillis(absl::Now()));
  summary.set_deadline_ms(absl::ToUnixMillis(deadline));
  *summary.mutable_result_names() = input.request.result_names();
  for (int i = summary.result_names_size(); i < ResultCount(input.request);
       ++i) {
    summary.add_result_names(absl::StrCat(i));
  }
  summary.set_not_resumable(input.NotResumable());
  return summary;
}

}  // namespace insitu
