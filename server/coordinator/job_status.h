// Waiting for a job, and telling its analyst how it went.
#ifndef SERVER_COORDINATOR_JOB_STATUS_H_
#define SERVER_COORDINATOR_JOB_STATUS_H_

#include "absl/status/statusor.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/sync_stream.h"
#include "server/coordinator/job_context.h"
#include "server/coordinator/sessions.h"

namespace insitu {

// One whose certificate has lost its validity since the call began is told
// that, and no outcome.
struct Watcher {
  grpc::ServerContext& call;
  CertificateCheck check;
};

// Blocks for at most `patience`, and not for a paused job.
absl::Status AwaitJob(Job& job, const Watcher& watcher, absl::Duration patience,
                      v1::JobStatus& status);

// Blocks until the job has ended. It writes the status at once, and again when
// there is news of progress.
absl::Status StreamProgress(Job& job, const Watcher& watcher,
                            grpc::ServerWriter<v1::WatchResponse>& stream);

// Blocks until the job has ended and its results are written. Returns whether
// they took chunks.
absl::StatusOr<bool> StreamJob(Job& job, const Watcher& watcher,
                               grpc::ServerWriter<v1::WatchResponse>& stream);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_JOB_STATUS_H_
