#include "server/coordinator/detached/detached_run.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

// Without the pairs that DetachJobRequest.checks announces.
absl::StatusOr<std::vector<Value>> CheckedResults(
    std::vector<Value> values,
    const google::protobuf::RepeatedPtrField<std::string>& checks) {
  if (std::ssize(values) < 2 * checks.size()) {
    return absl::InternalError("the job lacks the outputs of its checks");
  }
  const int64_t count = std::ssize(values) - 2 * checks.size();
  for (int i = 0; i < checks.size(); ++i) {
    const auto* one = values[count + 2 * i].As<Tensor>();
    const auto* other = values[count + 2 * i + 1].As<Tensor>();
    if (one == nullptr || other == nullptr || !one->SameBits(*other)) {
      return DataError(checks[i]);
    }
  }
  values.resize(count);
  return values;
}

CertificateCheck CheckOfStored(const std::string& certificates,
                               const Security& security) {
  if (!security.plaintext) {
    return [identity = security.identity, certificates] {
      return identity->Verify(certificates).status();
    };
  }
  if (certificates.empty()) return absl::OkStatus;
  return [] {
    return absl::UnauthenticatedError(
        "the job came over TLS, which the coordinator no longer uses");
  };
}

}  // namespace

Outcome DetachedRun::Perform(const StoredJob& stored,
                             std::optional<JobInput> input, Job& job) const {
  auto run = [&]() -> absl::StatusOr<std::vector<Value>> {
    if (!input) {
      ASSIGN_OR_RETURN(const std::string bytes, store.ContentOf(stored.id));
      ASSIGN_OR_RETURN(input,
                       JobInput::Parse(bytes, runner.ModelsOf(stored.analyst)));
    }
    // With a timeout, a job waits for sites until then.
    v1::SubmitRequest& submit = *input->request.mutable_submit();
    submit.set_timeout_ms(std::max<int64_t>(
        1, absl::ToInt64Milliseconds(job.stop.deadline() - absl::Now())));
    ASSIGN_OR_RETURN(
        std::vector<Value> values,
        runner.RunHere(job, {stored.analyst, stored.session}, submit,
                       input->constants,
                       CheckOfStored(stored.certificates, security)));
    return CheckedResults(std::move(values), input->request.checks());
  };
  return {run(), std::move(job.report)};
}

}  // namespace insitu
