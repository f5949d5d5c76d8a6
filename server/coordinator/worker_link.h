#ifndef SERVER_COORDINATOR_WORKER_LINK_H_
#define SERVER_COORDINATOR_WORKER_LINK_H_

#include <cstdint>
#include <map>
#include <string>
#include <tuple>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "common/net/link.h"
#include "server/coordinator/cluster.h"

namespace insitu {

// The coordinator's part on one link, whoever dialled.
class WorkerLink : public SiteLink {
 public:
  using OnRegistration =
      absl::FunctionRef<absl::Status(const v1::Registration&)>;

  // `transport` must stay valid until Serve() has returned.
  explicit WorkerLink(LinkTransport& transport) : link_(transport) {}

  // Hands out what arrives, until the link ends or `on_registration` fails.
  // Then answers the stages that still wait, and returns the reason.
  absl::Status Serve(OnRegistration on_registration);

  void RunStage(Envelope request, absl::Time deadline, Reply reply) override;
  void EndJob(const std::string& session, uint64_t job) override;
  // These return whether the request was queued.
  bool RequestRefresh(uint64_t id);
  bool RequestRelay(const std::string& ticket);

 private:
  // Session, job, step and epoch.
  using Key = std::tuple<std::string, uint64_t, uint64_t, uint64_t>;

  static Key KeyOf(const v1::StageKey& key);
  absl::Status Receive(OnRegistration on_registration);
  // Does nothing for a stale key.
  void Deliver(const Key& key, absl::StatusOr<Envelope> result);

  Link link_;
  absl::Mutex mutex_;
  std::map<Key, Reply> waiting_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_WORKER_LINK_H_
