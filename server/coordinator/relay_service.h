#ifndef SERVER_COORDINATOR_RELAY_SERVICE_H_
#define SERVER_COORDINATOR_RELAY_SERVICE_H_

#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "grpcpp/generic/callback_generic_service.h"
#include "server/coordinator/cluster.h"
#include "server/daemon/relay_frames.h"
#include "server/daemon/work_gate.h"

namespace insitu {

// A way to get Relay streams to a site. Thread-safe.
class RelayRoute {
 public:
  using UseStream = absl::FunctionRef<void(RelayStream&)>;

  virtual ~RelayRoute() = default;

  // Calls `use` with a new stream, unless there is none to be had before
  // `stop`. Returns why there was none, or why it ended.
  virtual absl::Status WithStream(const std::string& site,
                                  const std::stop_token& stop,
                                  UseStream use) = 0;
};

// The site that a call's metadata names, if any. Naming two is an error.
absl::StatusOr<std::optional<std::string>> SiteNamedBy(
    const grpc::ServerContextBase& call);

// Passes Worker and inference calls that name a site on to it, as opaque bytes.
// Any other call is UNIMPLEMENTED. `cluster`, `work` and the routes, which are
// by site, must outlive it.
std::unique_ptr<grpc::CallbackGenericService> NewRelayService(
    Cluster& cluster, WorkGate& work, const Security& security,
    std::map<std::string, RelayRoute*> routes);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_RELAY_SERVICE_H_
