#ifndef SERVER_COORDINATOR_POLICY_FORECAST_H_
#define SERVER_COORDINATOR_POLICY_FORECAST_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/coordinator/dispatcher.h"
#include "server/coordinator/planner.h"

namespace insitu {

// What the sites will make of a plan, going by the policies that they publish.
// It names no analyst but the job's own. The arguments must outlive it.
class PolicyForecast {
 public:
  PolicyForecast(const Plan& plan, const Constants& constants,
                 const JobContext& context)
      : plan_(plan),
        graph_(plan.program.graph),
        constants_(constants),
        context_(context),
        cluster_(context.cluster.Snapshot()) {}

  // Clauses such as "; north will refuse (shape)", to end the output's line.
  std::string OfOutput(const PlannedStage& stage, ValueId output) const;
  // Lines on the rules that apply to a whole stage. For the approval hash, it
  // blocks to compute the stage's literals.
  Strings OfStage(const PlannedStage& stage);
  absl::StatusOr<std::string> HashOf(const PlannedStage& stage);

 private:
  using PolicyTest = absl::FunctionRef<bool(const v1::Policy&)>;

  // The stage's sites at which the dataset of one of `outputs` passes the test.
  Strings SitesWhere(const PlannedStage& stage,
                     absl::Span<const ValueId> outputs, PolicyTest test) const;
  std::string LackOf(std::string_view permission, const PlannedStage& stage,
                     ValueId output) const;
  std::string OfMasking(const PlannedStage& stage, ValueId output) const;

  const Plan& plan_;
  const Graph& graph_;
  const Constants& constants_;
  const JobContext& context_;
  const std::shared_ptr<const ClusterSnapshot> cluster_;
  std::optional<std::vector<Tensor>> literals_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POLICY_FORECAST_H_
