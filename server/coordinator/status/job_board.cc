#include "server/coordinator/status/job_board.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"

namespace insitu {
namespace {

template <typename T>
void AddNewest(T item, size_t kept, std::deque<T>& items) {
  items.push_front(std::move(item));
  if (items.size() > kept) items.pop_back();
}

std::string ValueNames(
    const google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& values) {
  return Shortened(absl::StrJoin(
      values, ", ", [](std::string* out, const onnx::ValueInfoProto& value) {
        *out += value.name();
      }));
}

}  // namespace

void JobBoard::Open(const std::shared_ptr<Job>& job,
                    JobRecord::Heading heading) {
  heading.procedure = Shortened(heading.procedure);
  heading.line = Shortened(heading.line);
  heading.submitted = absl::Now();
  job->record = std::make_shared<JobRecord>(std::move(heading), job);
  absl::MutexLock lock(mutex_);
  open_.insert(job->record);
}

void JobBoard::Close(const std::shared_ptr<JobRecord>& record,
                     const absl::Status& outcome, const v1::RunReport& report,
                     const char* state) {
  const JobRecord::Heading& heading = record->heading();
  const std::string ending = state != nullptr ? state : OutcomeName(outcome);
  std::vector<JobRecord::Refusal> refusals =
      record->End(ending, outcome, report);
  reports_.JobEnded(heading, ending, outcome, report, refusals);
  absl::MutexLock lock(mutex_);
  open_.erase(record);
  AddNewest(record, kEndedJobsKept, ended_);
  for (JobRecord::Refusal& refusal : refusals) {
    AddNewest({heading.id, heading.analyst, std::move(refusal)}, kRefusalsKept,
              refusals_);
  }
}

void JobBoard::NoteModel(const std::string& analyst,
                         const v1::ModelMetadata& model) {
  LoadedModel loaded = {.sha256 = model.sha256(),
                        .analyst = analyst,
                        .bytes = model.size(),
                        .producer = Shortened(model.producer()),
                        .inputs = ValueNames(model.inputs()),
                        .outputs = ValueNames(model.outputs()),
                        .loaded = absl::Now()};
  absl::MutexLock lock(mutex_);
  const auto known = std::ranges::find_if(models_, [&](const auto& other) {
    return other.sha256 == loaded.sha256 && other.analyst == analyst;
  });
  if (known != models_.end()) {
    loaded.jobs = known->jobs;
    models_.erase(known);
  }
  AddNewest(std::move(loaded), kModelsKept, models_);
}

void JobBoard::NoteUseOfModels(const std::string& analyst,
                               const v1::Program& program) {
  if (program.models().empty()) return;
  absl::MutexLock lock(mutex_);
  for (LoadedModel& model : models_) {
    if (model.analyst == analyst &&
        std::ranges::count(program.models(), model.sha256) > 0) {
      ++model.jobs;
    }
  }
}

JobBoard::Records JobBoard::OpenJobs() const {
  absl::MutexLock lock(mutex_);
  return {open_.begin(), open_.end()};
}

JobBoard::Records JobBoard::EndedJobs() const {
  absl::MutexLock lock(mutex_);
  return {ended_.begin(), ended_.end()};
}

std::deque<JobBoard::Refusal> JobBoard::Refusals() const {
  absl::MutexLock lock(mutex_);
  return refusals_;
}

std::deque<JobBoard::LoadedModel> JobBoard::Models() const {
  absl::MutexLock lock(mutex_);
  return models_;
}

}  // namespace insitu
