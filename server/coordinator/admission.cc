#include "server/coordinator/admission.h"

#include "common/net/endpoints.h"

namespace insitu {

SessionId SessionOf(const grpc::ServerContext& call, const std::string& name) {
  return {CallerOf(call).name(), name};
}

grpc::Status Admission::MayWait(const grpc::ServerContext& call,
                                Handler handler) {
  return ToGrpc(quota_.Run(CallerOf(call).name(), handler));
}

grpc::Status Admission::BeginWork(const grpc::ServerContext& call,
                                  Handler handler) {
  const absl::StatusOr<WorkGate::Ticket> ticket = work_.Enter();
  return ticket.ok() ? MayWait(call, handler) : ToGrpc(ticket.status());
}

grpc::Status Admission::ContinueWork(const grpc::ServerContext& call,
                                     Handler handler) {
  const WorkGate::Ticket ticket = work_.Continue();
  return MayWait(call, handler);
}

CertificateCheck Admission::CheckOf(const grpc::ServerContext& call) const {
  if (security_.plaintext) return absl::OkStatus;
  return [connection = call.auth_context(), identity = security_.identity] {
    return VerifyPeer(*connection, *identity).status();
  };
}

CertificateCheck Admission::CheckOfWaiting(
    const grpc::ServerContext& call) const {
  return [&call, check = CheckOf(call)] {
    return call.IsCancelled() ? absl::CancelledError("the caller left")
                              : check();
  };
}

std::string Admission::CertificatesOf(const grpc::ServerContext& call) const {
  return security_.plaintext ? "" : PeerChain(*call.auth_context());
}

}  // namespace insitu
