// What a procedure is given, as the coordinator finds it before any step runs.
#ifndef SERVER_COORDINATOR_PROCEDURE_INPUT_H_
#define SERVER_COORDINATOR_PROCEDURE_INPUT_H_

#include <map>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "server/coordinator/procedure_job.h"
#include "server/coordinator/step_recording.h"
#include "server/procedures/procedure.h"

namespace insitu {

struct InputProgram {
  v1::Program program;
  // A key into its debug_info, for the procedure's own calls.
  std::string location;
};

// The job's program, or one that reads the dataset which the job names.
absl::StatusOr<InputProgram> InputProgramOf(const ProcedureJob& job);

// The constants of a program that was cut from another, or from the job's.
absl::StatusOr<Constants> ConstantsOfStep(const v1::Program& whole,
                                          const Constants& of_whole,
                                          const v1::Program& step);
absl::StatusOr<Constants> ConstantsOfStep(const ProcedureJob& job,
                                          const v1::Program& step);

struct PinnedInput {
  procedures::Input input;
  std::string dataset;  // That of the input's rows; empty if they may move.
  // By site and dataset, of all that the input's program reads.
  std::map<std::pair<std::string, std::string>, std::string> versions;

  // Whether a step read those versions, at all of the input's sites.
  bool Matches(const v1::Manifest& step) const;
};

// Blocks as Scheduler::PlanFor does.
absl::StatusOr<PinnedInput> PinInput(const ProcedureJob& job,
                                     StepRecording& recording,
                                     procedures::Lazy value);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_PROCEDURE_INPUT_H_
