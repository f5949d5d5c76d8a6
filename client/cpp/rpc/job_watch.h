#ifndef CLIENT_CPP_RPC_JOB_WATCH_H_
#define CLIENT_CPP_RPC_JOB_WATCH_H_

#include "client/cpp/lazy/executor.h"
#include "client/cpp/rpc/connection.h"

namespace insitu::sdk::internal {

// Reads a job's statuses until it has ended, and gives its results or its
// error.
absl::StatusOr<JobResults> ReadToEnd(
    Connection::Call& call, grpc::ClientReader<v1::WatchResponse>& stream,
    const RunOptions& options);

}  // namespace insitu::sdk::internal

#endif  // CLIENT_CPP_RPC_JOB_WATCH_H_
