#include "client/cpp/rpc/job_watch.h"

#include <utility>

#include "absl/log/log.h"
#include "absl/strings/escaping.h"
#include "common/net/value_streams.h"
#include "common/program/diagnostics.h"
#include "insitu/v1/coordinator.grpc.pb.h"

namespace insitu::sdk::internal {
namespace {

void Announce(const v1::Pause& pause) {
  LOG(WARNING) << absl::Utf8SafeCHexEscape(absl::StrCat(
      pause.job(), " is paused at ", pause.line(), ": ", pause.reason(),
      ". Attach with `insitu debug ", pause.job(), "`. It ends after ",
      static_cast<double>(pause.limit_ms()) / 1000, " s without a command."));
}

}  // namespace

absl::StatusOr<JobResults> ReadToEnd(
    Connection::Call& call, grpc::ClientReader<v1::WatchResponse>& stream,
    const RunOptions& options) {
  v1::JobStatus status;
  absl::StatusOr<std::vector<insitu::Value>> values = absl::UnavailableError(
      "the coordinator stopped reporting before the job ended");
  for (v1::WatchResponse event; stream.Read(&event);) {
    status = std::move(*event.mutable_status());
    if (status.has_pause()) Announce(status.pause());
    if (status.has_progress() && options.on_progress != nullptr) {
      const v1::Progress& now = status.progress();
      options.on_progress({now.step(), static_cast<int>(now.done()),
                           static_cast<int>(now.most())});
    }
    if (status.state() == v1::JOB_STATE_RUNNING) continue;
    values = ReadValues<v1::WatchResponse>(std::move(*status.mutable_results()),
                                           stream);
    break;
  }
  RETURN_IF_ERROR(call.Finish(stream, v1::WatchResponse(), values.status()));
  if (status.state() != v1::JOB_STATE_SUCCEEDED)
    return FromProto(status.error());
  return JobResults{*std::move(values), std::move(*status.mutable_report())};
}

}  // namespace insitu::sdk::internal
