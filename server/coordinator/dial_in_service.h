#ifndef SERVER_COORDINATOR_DIAL_IN_SERVICE_H_
#define SERVER_COORDINATOR_DIAL_IN_SERVICE_H_

#include <map>
#include <memory>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "insitu/v1/link.grpc.pb.h"
#include "server/coordinator/membership.h"
#include "server/coordinator/pool/members.h"
#include "server/coordinator/relay_service.h"
#include "server/coordinator/site_seats.h"
#include "server/daemon/log_text.h"

namespace insitu {

// insitu.v1.Link, for pool workers and the sites that dial in. A site is who
// its certificate says, or in plain text its registration; its address plays no
// part.
class DialInService : public v1::Link::Service, public RelayRoute {
 public:
  DialInService(Membership& membership, PoolMembers& pool, Security security);

  // On Open and Join, a stream that half-closes without a message only asks
  // whether its caller would be accepted.
  grpc::Status Open(grpc::ServerContext* context,
                    AcceptedCall<v1::LinkMessage>::Stream* stream) override;
  grpc::Status Relay(grpc::ServerContext* context,
                     AcceptedCall<v1::RelayFrame>::Stream* stream) override;
  grpc::Status Join(grpc::ServerContext* context,
                    AcceptedCall<v1::LinkMessage>::Stream* stream) override;

  absl::Status WithStream(const std::string& site, const std::stop_token& stop,
                          UseStream use) override;

 private:
  // A relayed call that waits for its site's stream.
  struct Ticket {
    std::string site;
    RelayStream* stream = nullptr;  // Set under mutex_, and valid until `used`.
    absl::Notification used;
  };

  absl::Status CheckListed(const std::string& site);
  // Null if the stream ends first. Few streams of one caller may wait here.
  template <typename Message>
  absl::StatusOr<const Message*> FirstMessage(const std::string& caller,
                                              AcceptedCall<Message>& call);
  template <typename Message>
  absl::StatusOr<const Message*> FirstOfSite(const std::string& site,
                                             AcceptedCall<Message>& call);
  // These block while the link lasts. An error is a refusal.
  absl::Status ServeLink(grpc::ServerContext& context,
                         AcceptedCall<v1::LinkMessage>& call);
  absl::Status ServePoolLink(grpc::ServerContext& context,
                             AcceptedCall<v1::LinkMessage>& call);
  grpc::Status LogRefusal(const grpc::ServerContext& context,
                          const absl::Status& refusal);
  absl::Status HandOver(const std::string& caller,
                        AcceptedCall<v1::RelayFrame>& call);

  Membership& membership_;
  PoolMembers& pool_;
  const Security security_;
  SiteSeats seats_;
  absl::Mutex mutex_;
  std::map<std::string, int> silent_streams_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::shared_ptr<Ticket>> tickets_
      ABSL_GUARDED_BY(mutex_);
  SeenCauses logged_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DIAL_IN_SERVICE_H_
