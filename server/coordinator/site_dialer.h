#ifndef SERVER_COORDINATOR_SITE_DIALER_H_
#define SERVER_COORDINATOR_SITE_DIALER_H_

#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "common/net/endpoints.h"
#include "grpcpp/client_context.h"
#include "server/coordinator/membership.h"

namespace insitu {

// Keeps a link to one site open for as long as it lives, dialling again
// whenever the link ends.
class SiteDialer {
 public:
  SiteDialer(Membership& membership, std::string site, Address address);
  ~SiteDialer();

  SiteDialer(const SiteDialer&) = delete;
  SiteDialer& operator=(const SiteDialer&) = delete;

 private:
  void DialRepeatedly();
  void DialOnce();

  Membership& membership_;
  const std::string site_;
  const Address address_;
  absl::Mutex mutex_;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  grpc::ClientContext* call_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::thread thread_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_SITE_DIALER_H_
