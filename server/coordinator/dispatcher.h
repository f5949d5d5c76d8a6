#ifndef SERVER_COORDINATOR_DISPATCHER_H_
#define SERVER_COORDINATOR_DISPATCHER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/coordinator/cluster.h"
#include "server/coordinator/stage_request.h"

namespace insitu {

// How often a waiting job looks for a site that is back, or for a reason to
// stop. Replies wake it at once.
inline constexpr absl::Duration kPollInterval = absl::Milliseconds(20);

// UNAVAILABLE, with each site and why it is offline.
absl::Status OfflineError(Cluster& cluster, const Strings& sites);

struct SiteReply {
  const PlannedStage* stage = nullptr;
  Envelope envelope;  // A StageResult, which may be an error.
  int64_t model_bytes_sent = 0;
  // These two are set only for a profile.
  int64_t input_bytes_sent = 0;
  absl::Time answered;
};

// Takes a job's stages to the sites and their replies back. If a link ends, it
// waits for the site and sends the stage again under a new epoch; a stage has
// no effects, so that is safe. In a round with masks, all sites then compute
// again with new ones. A site that lacks a model asks for it, and gets the
// stage again with the file. For the job's own thread.
class Dispatcher {
 public:
  explicit Dispatcher(const PlannedJob& job) : job_(job) {}
  // Stops whatever still runs at the sites, and frees what they kept.
  ~Dispatcher();

  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  // Sends to all sites of the round at once, and blocks for all replies, by
  // site name. An offline site can be missing only if one of them is an error,
  // or from a proposal.
  absl::StatusOr<std::map<std::string, SiteReply>> RunRound(
      const RoundToSend& round);

 private:
  // The job's state at one site.
  struct AtSite {
    std::shared_ptr<SiteLink> link;
    std::set<ValueId> kept;
    bool running = false;
  };
  class RoundInFlight;

  const PlannedJob job_;
  std::map<std::string, AtSite> sites_;
  uint64_t last_epoch_ = 0;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DISPATCHER_H_
