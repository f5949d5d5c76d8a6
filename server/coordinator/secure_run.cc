#include "server/coordinator/secure_run.h"

#include <set>
#include <utility>

#include "common/base/errors.h"
#include "server/aggregation/masks.h"

namespace insitu {

absl::StatusOr<SecureRun> SecureRun::Start(
    std::shared_ptr<const ClusterSnapshot> cluster) {
  SecureRun run;
  run.cluster_ = std::move(cluster);
  ASSIGN_OR_RETURN(run.nonce_, NewNonce());
  return run;
}

v1::SecureRun SecureRun::For(const PlannedStage& stage) const {
  v1::SecureRun run;
  run.set_nonce(nonce_);
  std::set<std::string> sites;
  for (const v1::SecureRun::Group& group : stage.secure_groups) {
    *run.add_groups() = group;
    for (const v1::SecureRun::Member& member : group.members()) {
      const v1::KeyShare& share = cluster_->sites.at(member.site()).key_share;
      // The sites name one that has none.
      if (share.site() == member.site() && sites.insert(member.site()).second) {
        *run.add_key_shares() = share;
      }
    }
  }
  return run;
}

}  // namespace insitu
