#include "client/cpp/rpc/job_options.h"

namespace insitu::sdk::internal {

void WriteJobOptions(const Job& job, const RunOptions& options,
                     v1::SubmitRequest& request) {
  if (job.procedure) *request.mutable_procedure() = *job.procedure;
  request.set_profile(job.profile);
  if (options.check_numerics) {
    request.mutable_program()->set_check_numerics(true);
  }
  if (options.device == Device::kCpu) request.set_device(v1::DEVICE_CPU);
  if (options.device == Device::kGpu) request.set_device(v1::DEVICE_GPU);
}

absl::Status CheckOptionsWereKnown(const v1::SubmitRequest& request,
                                   const v1::RunReport& report) {
  if (request.program().check_numerics() && !report.checked_numerics()) {
    return absl::UnimplementedError(
        "the coordinator does not know check_numerics; upgrade it");
  }
  if (request.profile() && !report.has_profile()) {
    return absl::UnimplementedError("the coordinator is too old to profile");
  }
  // It says what ran on a GPU or warns, unless masks hide it.
  if (request.device() == v1::DEVICE_GPU && report.gpu().empty() &&
      report.warnings().empty() && !report.secure_aggregation()) {
    return absl::UnimplementedError(
        "the coordinator does not know `device`; upgrade it");
  }
  return absl::OkStatus();
}

}  // namespace insitu::sdk::internal
