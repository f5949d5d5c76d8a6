#ifndef SERVER_COORDINATOR_DISPATCHER_H_
#define SERVER_COORDINATOR_DISPATCHER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/clock_interface.h"
#include "common/base/stop_token.h"
#include "server/coordinator/cluster.h"
#include "server/coordinator/planner.h"

namespace insitu {

// What a job needs of its surroundings.
struct JobContext {
  Cluster& cluster;
  absl::Clock& clock;
  const StopToken& stop;
  std::string session;
  uint64_t job = 0;
  // How long a site may be offline before the job fails.
  absl::Duration site_wait;
  // From the caller's certificate; empty in plain text.
  std::string analyst;
  // If set, it stands in for the scheduler's.
  ModelFactory models;
};

// How often a waiting job looks for a site that is back, or for a reason to
// stop. Replies wake it at once.
inline constexpr absl::Duration kPollInterval = absl::Milliseconds(20);

// UNAVAILABLE, with each site and why it is offline.
absl::Status OfflineError(Cluster& cluster, const Strings& sites);

struct SiteReply {
  const PlannedStage* stage = nullptr;
  Envelope envelope;  // A StageResult, which may be an error.
  int64_t model_bytes_sent = 0;
};

// Takes a job's stages to the sites and their replies back. If a link ends, it
// waits for the site and sends the stage again under a new epoch; a stage has
// no effects, so that is safe. In a round with masks, all sites then compute
// again with new ones. A site that lacks a model asks for it, and gets the
// stage again with the file. For the job's own thread.
class Dispatcher {
 public:
  // All three must outlive it.
  Dispatcher(const JobContext& context, const Plan& plan,
             const v1::Program& program)
      : context_(context), plan_(plan), program_(program) {}
  // Stops whatever still runs at the sites, and frees what they kept.
  ~Dispatcher();

  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  // Sends to all sites of the round at once, and blocks for all replies, by
  // site name. Only if one of them is an error can an offline site be missing.
  absl::StatusOr<std::map<std::string, SiteReply>> RunRound(
      int round, absl::Span<const Tensor> values);

 private:
  // The job's state at one site.
  struct AtSite {
    std::shared_ptr<SiteLink> link;
    std::set<ValueId> kept;
    bool running = false;
  };
  class RoundInFlight;

  const JobContext& context_;
  const Plan& plan_;
  const v1::Program& program_;
  std::map<std::string, AtSite> sites_;
  uint64_t last_epoch_ = 0;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DISPATCHER_H_
