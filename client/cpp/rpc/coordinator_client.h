#ifndef CLIENT_CPP_RPC_COORDINATOR_CLIENT_H_
#define CLIENT_CPP_RPC_COORDINATOR_CLIENT_H_

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cpp/lazy/executor.h"
#include "insitu/connect.h"
#include "insitu/v1/jobs.pb.h"

namespace insitu::sdk::internal {

class Connection;

// One session with a coordinator, which destruction closes. Large constants
// and models are sent once, and again if the coordinator loses them. Calls
// outlast its outages, but for the debugger's.
class CoordinatorClient : public Executor {
 public:
  // Fails unless a coordinator answers at "host:port". It does not read
  // INSITU_IDENTITY.
  static absl::StatusOr<std::unique_ptr<CoordinatorClient>> Connect(
      std::string_view address, const ConnectOptions& options,
      const std::stop_token& stop = {});

  virtual Connection& connection() = 0;

  // As Run, but returns once the job is stored. It fills in `request.submit`.
  virtual absl::StatusOr<v1::JobSummary> Detach(const Job& job,
                                                v1::DetachJobRequest request,
                                                const RunOptions& options) = 0;
  virtual absl::StatusOr<v1::ListSitesResponse> ListSites() = 0;
  virtual absl::StatusOr<v1::ListPausedResponse> ListPaused() = 0;
  // Blocks until the job is paused again, or has ended.
  virtual absl::StatusOr<v1::DebugResponse> Debug(
      const v1::DebugRequest& request) = 0;
};

}  // namespace insitu::sdk::internal

#endif  // CLIENT_CPP_RPC_COORDINATOR_CLIENT_H_
