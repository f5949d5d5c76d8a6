#ifndef SERVER_WORKER_CALLS_H_
#define SERVER_WORKER_CALLS_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/base/stop_token.h"
#include "grpcpp/server_context.h"
#include "server/worker/site.h"

namespace insitu {

// Runs an RPC's work among the site's calls, off gRPC's threads, and blocks
// until it has ended. The work is told to stop if the caller leaves or its
// deadline passes.
absl::Status RunForCaller(
    Site& site, grpc::ServerContext& call,
    absl::FunctionRef<absl::Status(const StopToken&)> work);

}  // namespace insitu

#endif  // SERVER_WORKER_CALLS_H_
