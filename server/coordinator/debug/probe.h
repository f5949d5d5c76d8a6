#ifndef SERVER_COORDINATOR_DEBUG_PROBE_H_
#define SERVER_COORDINATOR_DEBUG_PROBE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "insitu/v1/coordinator.pb.h"
#include "server/coordinator/scheduler.h"
#include "server/coordinator/step_recording.h"

namespace insitu {

// Whether the error of a Prober's run leaves other questions worth asking.
bool IsAboutOneQuestion(const absl::Status& error);

// Asks about a job's values, by running programs that are cut from the job's.
// To a site each is an analyst's program like any other, so a debugger learns
// nothing that compute() would not tell. For the job's own thread; calls block.
class Prober {
 public:
  struct Described {
    v1::DebugValue value;  // Its id, type, columns, placement and sites.
    bool is_table = false;
    bool is_time = false;  // Dates, timestamps or durations.
    TensorType type;       // Of an array.
    // As the sites that hold its rows have declared them.
    std::vector<v1::Policy> policies;
    bool is_masked = false;  // Secure aggregation hides each site's part.
  };

  // All arguments but `program` must outlive it.
  Prober(Scheduler& scheduler, const v1::Program& program,
         const Constants& constants, const JobContext& context);

  // Types the program, and notes the versions of the datasets that it reads.
  absl::Status Pin();
  // The sites at which a run read something else.
  Strings ChangedIn(const v1::Manifest& run) const;

  // For calls on the program's values, which are said to be at `location`.
  StepRecording Record(const std::string& location) const;

  // Runs nothing at a site.
  absl::StatusOr<std::vector<Described>> Describe(
      StepRecording& recording, const std::vector<uint64_t>& ids);

  // With a `site`, the outputs cover that site's rows alone, while the pooled
  // results that went into those rows stay pooled. They must then be reductions
  // of one sharded value. ABORTED if a dataset has changed since Pin().
  absl::StatusOr<std::vector<Value>> Run(
      const StepRecording& recording,
      const std::vector<procedures::Lazy>& outputs,
      const std::string& site = "");

  // Those of the runs since the last call, such as of withheld cells.
  Strings TakeWarnings() { return std::exchange(warnings_, {}); }
  // The rounds and bytes of all runs.
  const v1::RunReport& traffic() const { return traffic_; }

 private:
  struct Planned {
    v1::Program program;
    Constants constants;
    std::shared_ptr<const Plan> plan;
  };

  absl::StatusOr<Planned> PlanCut(absl::StatusOr<v1::Program> cut,
                                  Wanted wanted);

  absl::Status AddColumns(const StepRecording& recording,
                          std::vector<Described>& all);
  absl::Status MarkTimes(StepRecording& recording, std::vector<Described>& all);

  Scheduler& scheduler_;
  v1::Program program_;
  const Constants& constants_;
  JobContext context_;
  // By site and dataset.
  std::map<std::pair<std::string, std::string>, std::string> versions_;
  v1::RunReport traffic_;
  Strings warnings_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DEBUG_PROBE_H_
