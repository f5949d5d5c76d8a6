#ifndef SERVER_COORDINATOR_SITE_DIALER_H_
#define SERVER_COORDINATOR_SITE_DIALER_H_

#include <memory>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "common/net/endpoints.h"
#include "server/coordinator/membership.h"
#include "server/coordinator/relay_service.h"

namespace insitu {

// Keeps a link to one site open, dialling again whenever the link ends.
class SiteDialer : public RelayRoute {
 public:
  SiteDialer(Membership& membership, const std::string& site, Address address,
             Security security);

  // Dials from now until it is destroyed.
  void Start();

  absl::Status WithStream(const std::string& site, const std::stop_token& stop,
                          UseStream use) override;

 private:
  // Returns whether the site answered.
  bool DialOnce(const std::stop_token& stop);
  void SetChannel(std::shared_ptr<grpc::Channel> channel);

  Membership& membership_;
  const Target target_;
  const Security security_;
  absl::Mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_SITE_DIALER_H_
