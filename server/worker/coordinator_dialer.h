#ifndef SERVER_WORKER_COORDINATOR_DIALER_H_
#define SERVER_WORKER_COORDINATOR_DIALER_H_

#include <memory>
#include <stop_token>
#include <string>
#include <thread>

#include "common/base/thread_pool.h"
#include "common/net/endpoints.h"
#include "server/daemon/dialling.h"
#include "server/worker/relay_target.h"
#include "server/worker/site.h"

namespace insitu {

// Keeps a link to the coordinator open for as long as it lives, dialling again
// whenever the link ends. `site` and `relay` must outlive it.
class CoordinatorDialer {
 public:
  // `instance` tells this process from others that serve the same site.
  CoordinatorDialer(Site& site, Target coordinator, Security security,
                    RelayTarget& relay, std::string instance);

 private:
  // Returns whether the coordinator accepted the link.
  bool DialOnce(const std::stop_token& stop);
  void AnswerRelay(const std::shared_ptr<grpc::Channel>& channel,
                   const std::string& ticket, const std::stop_token& stop);
  void LogFailure(std::string_view cause);

  Site& site_;
  const Target coordinator_;
  const Security security_;
  RelayTarget& relay_;
  const std::string instance_;
  SeenCauses logged_;  // Since the last link.
  ThreadPool relays_;
  std::jthread thread_;
};

}  // namespace insitu

#endif  // SERVER_WORKER_COORDINATOR_DIALER_H_
