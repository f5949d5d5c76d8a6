#ifndef SERVER_COORDINATOR_MEMBERSHIP_H_
#define SERVER_COORDINATOR_MEMBERSHIP_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "server/coordinator/cluster.h"
#include "server/coordinator/worker_link.h"
#include "server/daemon/log_text.h"

namespace insitu {

// Whether a worker that registers so can serve as `site`.
absl::Status CheckRegistration(const std::string& site,
                               const v1::Registration& registration);

// The real cluster: the configured sites, with their links as they come and go.
class Membership : public Cluster {
 public:
  explicit Membership(absl::Span<const std::string> dialled,
                      absl::Span<const std::string> dialling_in = {});

  // For before any link is served: what the sites had registered with an
  // earlier coordinator. It is only listed. A site may have gained a dataset
  // since, so a plan that went by this could leave the site out. `remember`
  // hears of each later registration, and may block.
  void Recall(absl::Span<const v1::Registration> earlier,
              std::function<void(const v1::Registration&)> remember);

  // Serves a link to one of the sites, which is online from its registration
  // until the link ends. Blocks until then. `diagnose` may replace the reason
  // that is given for the end. One call at a time for each site. Returns
  // whether the site came online.
  bool ServeLink(const std::string& site, LinkTransport& transport,
                 absl::FunctionRef<absl::Status(absl::Status)> diagnose);
  // Says why a site has no link. It is ignored while the site has one.
  void NoteProblem(const std::string& site, std::string_view problem);

  absl::StatusOr<std::shared_ptr<WorkerLink>> WorkerLinkTo(
      const std::string& site);

  std::shared_ptr<const ClusterSnapshot> Snapshot() override;
  absl::StatusOr<std::shared_ptr<SiteLink>> LinkTo(
      const std::string& site) override;
  void Refresh(absl::Span<const std::string> sites,
               absl::Time deadline) override;

 private:
  struct Member {
    std::shared_ptr<WorkerLink> link;  // Null while offline.
    std::string problem = "it has not been reached yet";
    std::string last_registration;  // Its datasets, serialised.
    uint64_t last_refresh = 0;
    SeenCauses logged;  // Since it was last online.
  };

  static void SetProblem(const std::string& site, Member& member,
                         std::string_view problem);
  absl::Status Register(const std::string& site,
                        const std::shared_ptr<WorkerLink>& link,
                        const v1::Registration& registration);

  std::function<void(const v1::Registration&)> remember_;
  absl::Mutex mutex_;
  std::map<std::string, Member> members_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const ClusterSnapshot> snapshot_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_refresh_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_MEMBERSHIP_H_
