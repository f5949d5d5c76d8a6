// The coordinator's part in secure aggregation.
#ifndef SERVER_COORDINATOR_SECURE_RUN_H_
#define SERVER_COORDINATOR_SECURE_RUN_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/coordinator/cluster.h"
#include "server/coordinator/planner.h"

namespace insitu {

// One try of a round at all of its sites. Masks cancel only within a run.
class SecureRun {
 public:
  // `cluster` has the key shares to use.
  static absl::StatusOr<SecureRun> Start(
      std::shared_ptr<const ClusterSnapshot> cluster);

  // What to tell the sites of a stage.
  v1::SecureRun For(const PlannedStage& stage) const;

 private:
  SecureRun() = default;

  std::shared_ptr<const ClusterSnapshot> cluster_;
  std::string nonce_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_SECURE_RUN_H_
