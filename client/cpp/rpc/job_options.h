// The options that change how a coordinator runs a job.
#ifndef CLIENT_CPP_RPC_JOB_OPTIONS_H_
#define CLIENT_CPP_RPC_JOB_OPTIONS_H_

#include "absl/status/status.h"
#include "client/cpp/lazy/executor.h"
#include "insitu/v1/coordinator.pb.h"

namespace insitu::sdk::internal {

// `request` has its program already.
void WriteJobOptions(const Job& job, const RunOptions& options,
                     v1::SubmitRequest& request);

// An older coordinator ignores an option that it does not know, and then its
// result must not pass for what was asked.
absl::Status CheckOptionsWereKnown(const v1::SubmitRequest& request,
                                   const v1::RunReport& report);

}  // namespace insitu::sdk::internal

#endif  // CLIENT_CPP_RPC_JOB_OPTIONS_H_
