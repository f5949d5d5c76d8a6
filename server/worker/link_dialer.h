#ifndef SERVER_WORKER_LINK_DIALER_H_
#define SERVER_WORKER_LINK_DIALER_H_

#include <atomic>
#include <functional>
#include <memory>
#include <stop_token>
#include <string_view>
#include <thread>

#include "common/net/endpoints.h"
#include "common/net/link.h"
#include "insitu/v1/link.grpc.pb.h"
#include "server/daemon/guarded_call.h"
#include "server/daemon/log_text.h"

namespace insitu {

// Keeps a link to the coordinator open for as long as it lives, dialling again
// whenever the link ends.
class LinkDialer {
 public:
  struct Dialled {
    LinkDialer& dialer;
    LinkTransport& transport;
    std::shared_ptr<grpc::Channel> channel;
    std::stop_token stop;  // The dialler's.
  };
  using Stream = DialledCall<v1::LinkMessage>::Stream;
  using Open = std::function<std::unique_ptr<Stream>(v1::Link::Stub&,
                                                     grpc::ClientContext&)>;
  // Blocks until the link has ended, and returns why.
  using Serve = std::function<absl::Status(const Dialled&)>;

  // Both functions run on a thread that starts at once.
  LinkDialer(Target coordinator, Security security, Open open, Serve serve);

  // Whether the coordinator has accepted the present link.
  bool is_linked() const { return is_linked_; }
  // Ends the link, and dials no more.
  void Stop() { thread_.request_stop(); }

 private:
  // Returns whether the coordinator accepted the link.
  bool DialOnce(const std::stop_token& stop);
  void LogFailure(std::string_view cause);

  const Target coordinator_;
  const Security security_;
  const Open open_;
  const Serve serve_;
  std::atomic<bool> is_linked_ = false;
  SeenCauses logged_;  // Since the last link.
  std::jthread thread_;
};

}  // namespace insitu

#endif  // SERVER_WORKER_LINK_DIALER_H_
