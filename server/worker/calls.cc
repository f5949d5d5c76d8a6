#include "server/worker/calls.h"

#include <utility>

#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/net/endpoints.h"
#include "server/worker/audit_records.h"
#include "server/worker/worker_reports.h"

namespace insitu {

AdmittedCall::AdmittedCall(Site& site, grpc::ServerContext& context,
                           std::string_view name)
    : site_(site),
      context_(context),
      name_(name),
      caller_(CallerOf(context)),
      principal_(caller_.principal.value_or(Principal())) {}

absl::Status AdmittedCall::CheckCaller() const {
  // Without a name, it could change the shared models.
  if (caller_.name().empty() && !site_.audit().is_plaintext()) {
    return absl::PermissionDeniedError("the call names no analyst");
  }
  const Policy& policy = site_.policy();
  return principal_.role == Role::kAdmin
             ? CheckAccess({.expires = policy.expires}, principal_.name,
                           absl::Now())
             : CheckAccess(policy, principal_.name, absl::Now());
}

grpc::Status AdmittedCall::Serve(Site& site, grpc::ServerContext& context,
                                 std::string_view name, Handler handler) {
  AdmittedCall call(site, context, name);
  absl::Status refusal = call.CheckCaller();
  const absl::StatusOr<WorkGate::Ticket> ticket =
      refusal.ok() ? site.work().Enter() : refusal;
  refusal = ticket.status();
  if (refusal.ok()) {
    const absl::Status outcome = site.call_quota().Run(
        call.principal_.name, [&] { return handler(call); });
    ReportCall(name, outcome);
    return ToGrpc(outcome);
  }
  ReportCall(name, refusal);
  // The refusal stands whether or not the log takes it.
  site.audit()
      .BeginCall(call.caller_, name, "")
      .Finish(OutcomeOfStatus(refusal))
      .IgnoreError();
  return ToGrpc(refusal);
}

absl::Status AdmittedCall::Run(
    absl::FunctionRef<absl::Status(const StopToken&)> work) {
  absl::Status status;
  absl::Notification done;
  StopToken stop;
  if (!site_.calls().TrySchedule(principal_.name, [&] {
        status = work(stop);
        done.Notify();
      })) {
    return BusyError();
  }
  while (!done.WaitForNotificationWithTimeout(kCallerCheckInterval)) {
    if (context_.IsCancelled()) stop.Cancel();  // Also true past its deadline.
  }
  return status;
}

absl::Status AdmittedCall::RunAndFinish(SiteAudit::Entry& entry,
                                        RecordedWork work) {
  AuditOutcome outcome;
  absl::Status status = Run([&](const StopToken& stop) -> absl::Status {
    ASSIGN_OR_RETURN(outcome, work(stop));
    return absl::OkStatus();
  });
  RETURN_IF_ERROR(
      entry.Finish(status.ok() ? std::move(outcome) : OutcomeOfStatus(status)));
  return status;
}

absl::Status AdmittedCall::RunRecorded(std::string_view subject,
                                       RecordedWork work) {
  SiteAudit::Entry entry = site_.audit().BeginCall(caller_, name_, subject);
  return RunAndFinish(entry, work);
}

absl::Status AdmittedCall::Record() {
  return site_.audit()
      .BeginCall(caller_, name_, "")
      .Finish(OutcomeOfStatus(absl::OkStatus()));
}

absl::StatusOr<v1::ModelMetadata> AdmittedCall::LoadModel(
    const std::string& name, const Tensor& file) {
  SiteAudit::Entry entry = site_.audit().BeginCall(caller_, name_, name);
  RETURN_IF_ERROR(entry.AwaitIntent());
  v1::ModelMetadata metadata;
  RETURN_IF_ERROR(RunAndFinish(
      entry, [&](const StopToken& stop) -> absl::StatusOr<AuditOutcome> {
        ASSIGN_OR_RETURN(metadata,
                         site_.models().Load(principal_, name, file, stop));
        AuditOutcome outcome = OutcomeOfStatus(absl::OkStatus());
        outcome.add_models(metadata.sha256());
        return outcome;
      }));
  return metadata;
}

absl::Status AdmittedCall::UnloadModel(const std::string& name) {
  SiteAudit::Entry entry = site_.audit().BeginCall(caller_, name_, name);
  RETURN_IF_ERROR(entry.AwaitIntent());
  absl::Status status = site_.models().Unload(principal_, name);
  RETURN_IF_ERROR(entry.Finish(OutcomeOfStatus(status)));
  return status;
}

}  // namespace insitu
