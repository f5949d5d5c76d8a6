#include "server/worker/calls.h"

#include "absl/synchronization/notification.h"
#include "common/net/endpoints.h"

namespace insitu {

absl::Status RunForCaller(
    Site& site, grpc::ServerContext& call,
    absl::FunctionRef<absl::Status(const StopToken&)> work) {
  absl::Status status;
  absl::Notification done;
  StopToken stop;
  if (!site.calls().TrySchedule([&] {
        status = work(stop);
        done.Notify();
      })) {
    return BusyError();
  }
  while (!done.WaitForNotificationWithTimeout(kCallerCheckInterval)) {
    if (call.IsCancelled()) stop.Cancel();  // Also true past its deadline.
  }
  return status;
}

}  // namespace insitu
