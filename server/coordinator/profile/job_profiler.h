// Gathers a job's profile as its plans run.
#ifndef SERVER_COORDINATOR_PROFILE_JOB_PROFILER_H_
#define SERVER_COORDINATOR_PROFILE_JOB_PROFILER_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/clock_interface.h"
#include "absl/types/span.h"
#include "insitu/v1/profile.pb.h"
#include "server/coordinator/dispatcher.h"
#include "server/coordinator/pool/pool_costs.h"
#include "server/coordinator/pooled_output.h"
#include "server/coordinator/profile/plan_picture.h"
#include "server/coordinator/profile/profile_views.h"
#include "server/engine/pass_costs.h"

namespace insitu {

// Each event takes the time since the last one. What peers report is checked
// against the plan. For the job's own thread.
class JobProfiler {
 public:
  explicit JobProfiler(absl::Clock& clock);

  // The other events come between these two, and `job` must last until then.
  void BeginPlan(const PlannedJob& job);
  void EndPlan();

  // `values` has an entry for each of the graph's.
  void RanLocal(NodeId node, absl::Span<const Tensor> values, bool on_gpu);
  // For a round that no site refused.
  void RanAtSites(const std::map<std::string, SiteReply>& replies);
  void RanPass(const PlannedPass& pass);
  void Combined(ValueId value, const PooledOutput::Result& result);

  // Where a pass leaves its costs for RanPass.
  PassCosts& costs_here() { return costs_here_; }
  PoolCosts& costs_on_pool() { return costs_on_pool_; }
  void RanOnGpuHere(const std::set<const Node*>& nodes) {
    on_gpu_here_ = nodes;
  }

  v1::Profile Finish() &&;

 private:
  // What one place reported of a stage, by position in it.
  struct Report {
    std::map<uint32_t, v1::StageCosts::Cost> costs;
    std::set<uint32_t> on_gpu;
  };

  const Graph& graph() const { return job_->plan.program.graph; }
  int64_t SinceStart(absl::Time time) const;
  // Moves the mark to now, and returns where it was.
  absl::Time Lap();

  v1::Profile::Stage& AddStage(std::string_view kind, const std::string& place,
                               absl::Time start, absl::Time end);
  // Extends the last stage, if that is the coordinator's and of this kind.
  v1::Profile::Stage& OwnStage(std::string_view kind, absl::Time start);
  void AddSteps(const PlannedStage& planned, v1::InstructionType type,
                const Report& report, v1::Profile::Stage& stage);
  v1::Profile::Step StepOf(NodeId node, v1::InstructionType type) const;
  void AddStep(v1::Profile::Step step, v1::Profile::Stage& stage);

  absl::Clock& clock_;
  const absl::Time start_;
  absl::Time mark_;
  const PlannedJob* job_ = nullptr;
  NodeRuns runs_;
  PassCosts costs_here_;
  PoolCosts costs_on_pool_;
  std::set<const Node*> on_gpu_here_;
  v1::Profile profile_;
  v1::Profile::Stage unlisted_;  // Takes the stages beyond the limit.
  uint32_t number_ = 0;
  size_t steps_ = 0;
  std::map<std::pair<std::string, std::string>, v1::Profile::Line> lines_;
  std::vector<TimelineTask> tasks_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_PROFILE_JOB_PROFILER_H_
