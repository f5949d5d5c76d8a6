#ifndef SERVER_WORKER_COORDINATOR_DIALER_H_
#define SERVER_WORKER_COORDINATOR_DIALER_H_

#include <memory>
#include <stop_token>
#include <string>

#include "common/base/thread_pool.h"
#include "common/net/endpoints.h"
#include "server/worker/link_dialer.h"
#include "server/worker/relay_target.h"
#include "server/worker/site.h"

namespace insitu {

// Serves a site on a link that it dials, for as long as it lives. `site` and
// `relay` must outlive it.
class CoordinatorDialer {
 public:
  // `instance` tells this process from others that serve the same site.
  CoordinatorDialer(Site& site, Target coordinator, Security security,
                    RelayTarget& relay, std::string instance);

  bool is_linked() const { return dialer_.is_linked(); }

 private:
  absl::Status Serve(const LinkDialer::Dialled& link);
  void AnswerRelay(const std::shared_ptr<grpc::Channel>& channel,
                   const std::string& ticket, const std::stop_token& stop);

  Site& site_;
  const Security security_;
  RelayTarget& relay_;
  ThreadPool relays_;
  LinkDialer dialer_;
};

}  // namespace insitu

#endif  // SERVER_WORKER_COORDINATOR_DIALER_H_
