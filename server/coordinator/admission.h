#ifndef SERVER_COORDINATOR_ADMISSION_H_
#define SERVER_COORDINATOR_ADMISSION_H_

#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "common/net/security.h"
#include "grpcpp/server_context.h"
#include "server/coordinator/job_context.h"
#include "server/coordinator/sessions.h"
#include "server/daemon/call_quota.h"
#include "server/daemon/work_gate.h"

namespace insitu {

SessionId SessionOf(const grpc::ServerContext& call, const std::string& name);

// Whether an analyst's call may begin, and go on. Thread-safe.
class Admission {
 public:
  using Handler = absl::FunctionRef<absl::Status()>;

  Admission(WorkGate& work, Security security)
      : work_(work), security_(std::move(security)) {}

  // All three count against the caller's quota of open calls. A coordinator
  // that drains waits for the last two, and refuses the second.
  grpc::Status MayWait(const grpc::ServerContext& call, Handler handler);
  grpc::Status BeginWork(const grpc::ServerContext& call, Handler handler);
  grpc::Status ContinueWork(const grpc::ServerContext& call, Handler handler);

  // It may outlive the call.
  CertificateCheck CheckOf(const grpc::ServerContext& call) const;
  // For work on the call's own thread, which must end with the call.
  CertificateCheck CheckOfWaiting(const grpc::ServerContext& call) const;
  // Empty in plain text.
  std::string CertificatesOf(const grpc::ServerContext& call) const;

 private:
  WorkGate& work_;
  const Security security_;
  CallQuota quota_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_ADMISSION_H_
