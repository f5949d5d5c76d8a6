// The sites as the planner and the scheduler see them. Tests supply their own.
#ifndef SERVER_COORDINATOR_CLUSTER_H_
#define SERVER_COORDINATOR_CLUSTER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common/net/link.h"
#include "insitu/v1/dataset.pb.h"

namespace insitu {

// What the sites last said of their data. An offline site is still a member.
struct ClusterSnapshot {
  struct Site {
    // False until it has been reached once; it may then have any dataset.
    bool registered = false;
    std::map<std::string, v1::Dataset> datasets;
    v1::KeyShare key_share;
    bool dials_in = false;
    std::string software_version;
  };

  // Rises whenever `sites` changes.
  uint64_t generation = 0;
  std::map<std::string, Site> sites;
};

// One link to a site. A site that reconnects has a new one, and has forgotten
// the inputs that it kept. Thread-safe.
class SiteLink {
 public:
  using Reply = absl::AnyInvocable<void(absl::StatusOr<Envelope>) &&>;

  virtual ~SiteLink() = default;

  // Sends a RunStage. `reply` is called at most once, on any thread, with the
  // StageResult of the same key or with why there will be none: UNAVAILABLE if
  // the link has ended. Blocks only while the link's queue is full.
  virtual void RunStage(Envelope request, absl::Time deadline, Reply reply) = 0;
  // Stops the job's stages, frees its inputs, and drops its replies.
  virtual void EndJob(const std::string& session, uint64_t job) = 0;
};

// Thread-safe.
class Cluster {
 public:
  virtual ~Cluster() = default;

  virtual std::shared_ptr<const ClusterSnapshot> Snapshot() = 0;
  // Does not block. If the site is offline, the error says why.
  virtual absl::StatusOr<std::shared_ptr<SiteLink>> LinkTo(
      const std::string& site) = 0;
  // Has those of the sites that are online look at their files again. Blocks
  // until the snapshot has their answers, or until `deadline`.
  virtual void Refresh(absl::Span<const std::string> sites,
                       absl::Time deadline) = 0;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_CLUSTER_H_
