// The way of each Worker and inference RPC through the site's policy and its
// audit log.
#ifndef SERVER_WORKER_CALLS_H_
#define SERVER_WORKER_CALLS_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/base/stop_token.h"
#include "common/net/security.h"
#include "grpcpp/server_context.h"
#include "server/worker/site.h"

namespace insitu {

// A direct or relayed call that the site's policy has let in. Its methods
// block.
class AdmittedCall {
 public:
  using Handler = absl::FunctionRef<absl::Status(AdmittedCall&)>;
  // Gives what the audit log is to say of its result.
  using RecordedWork =
      absl::FunctionRef<absl::StatusOr<AuditOutcome>(const StopToken&)>;

  // Calls `handler` if the site's own policy block allows the caller and the
  // site is not stopping, and otherwise records the refusal. `name` is the
  // RPC's.
  static grpc::Status Serve(Site& site, grpc::ServerContext& context,
                            std::string_view name, Handler handler);

  // An analyst without a name, if anonymous.
  const Principal& caller() const { return principal_; }

  // Runs `work` among the site's calls, off gRPC's threads. It is told to stop
  // if the caller leaves or its deadline passes.
  absl::Status Run(absl::FunctionRef<absl::Status(const StopToken&)> work);
  // Likewise, while the intent goes to the audit log. No result may be sent
  // unless this succeeds. `subject` is the op or the model.
  absl::Status RunRecorded(std::string_view subject, RecordedWork work);

  // For an answer that is at hand, which may be sent only if this succeeds.
  absl::Status Record();

  // These wait for the intent to be durable before they change anything.
  absl::StatusOr<v1::ModelMetadata> LoadModel(const std::string& name,
                                              const Tensor& file);
  absl::Status UnloadModel(const std::string& name);

 private:
  AdmittedCall(Site& site, grpc::ServerContext& context, std::string_view name);

  absl::Status CheckCaller() const;
  absl::Status RunAndFinish(SiteAudit::Entry& entry, RecordedWork work);

  Site& site_;
  grpc::ServerContext& context_;
  const std::string_view name_;
  const Caller caller_;
  const Principal principal_;
};

}  // namespace insitu

#endif  // SERVER_WORKER_CALLS_H_
