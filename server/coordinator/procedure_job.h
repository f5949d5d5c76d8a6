#ifndef SERVER_COORDINATOR_PROCEDURE_JOB_H_
#define SERVER_COORDINATOR_PROCEDURE_JOB_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "insitu/v1/coordinator.pb.h"
#include "server/coordinator/scheduler.h"

namespace insitu {

class StepJournal;
class StepJournals;

struct ProcedureJob {
  Scheduler& scheduler;
  const JobContext& context;
  const v1::Procedure& procedure;
  // It gives the input, unless the procedure names a dataset.
  const v1::Program& program;
  const Constants& constants;
  std::function<void(const v1::Progress&)> on_progress;
  // If set, it can resume after a restart: as the same call of the same
  // session, or as the detached job of this name.
  StepJournals* journals = nullptr;
  std::string detached_name;
  // If set, it takes the journal, whose steps then outlast the call.
  std::shared_ptr<StepJournal>* journal = nullptr;
};

// Blocks until the procedure has its tables. Each step is a job of the
// scheduler's. If a file changes or a site comes or goes between two of them,
// the procedure starts over, so that no result mixes two sets of rows.
absl::StatusOr<std::vector<Value>> RunProcedure(const ProcedureJob& job,
                                                v1::RunReport& report);

// Fails as RunProcedure would before its first step.
absl::Status CheckProcedure(const ProcedureJob& job);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_PROCEDURE_JOB_H_
