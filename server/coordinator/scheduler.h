#ifndef SERVER_COORDINATOR_SCHEDULER_H_
#define SERVER_COORDINATOR_SCHEDULER_H_

#include <atomic>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/lru_cache.h"
#include "insitu/v1/coordinator.pb.h"
#include "server/coordinator/dispatcher.h"
#include "server/coordinator/planner.h"

namespace insitu {

// Plans and runs programs against a cluster that changes. Thread-safe;
// calls block. Errors name the user's line.
class Scheduler {
 public:
  explicit Scheduler(OpLibrary library = {});

  // Waits for sites that have not registered yet, and has sites look at their
  // files again before it reports a fault in their data. It runs nothing at a
  // site, but counts the movable rows that a filter keeps if types need that.
  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(
      const v1::Program& program, const Constants& constants,
      const JobContext& context, Wanted wanted);

  // Plans as far as it can without counting rows.
  absl::Status Check(const v1::Program& program, const Constants& constants,
                     const JobContext& context);

  // If a file changes under the job, it starts over, so that no result mixes
  // two versions.
  absl::StatusOr<std::vector<Value>> Run(const v1::Program& program,
                                         const Constants& constants,
                                         const JobContext& context,
                                         v1::RunReport& report);

  // As RunPlan, for a plan from PlanFor. ABORTED if a file has changed since.
  absl::StatusOr<std::vector<Value>> RunPlanned(const Plan& plan,
                                                const v1::Program& program,
                                                const Constants& constants,
                                                JobContext context,
                                                v1::RunReport& report);

  // As ProposePlan.
  absl::Status Propose(const v1::Program& program, const Constants& constants,
                       JobContext context, const absl::Status& refusal);

 private:
  // The plan may be one that only counts.
  absl::StatusOr<std::shared_ptr<const Plan>> PlanOnce(
      const v1::Program& program, const Constants& constants,
      const JobContext& context, Wanted wanted, bool* was_cached);
  absl::StatusOr<std::vector<Value>> RunOnce(const v1::Program& program,
                                             Constants constants,
                                             JobContext context,
                                             v1::RunReport& report);

  const OpLibrary library_;
  LruCache<Plan> plans_;
  std::atomic<uint64_t> last_run_ = 0;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_SCHEDULER_H_
