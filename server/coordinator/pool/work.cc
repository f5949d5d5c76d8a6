#include "server/coordinator/pool/work.h"

#include <utility>

#include "common/base/errors.h"
#include "common/program/diagnostics.h"

namespace insitu {
namespace {

class SingleRequest : public TaskAttempt {
 public:
  SingleRequest(const internal::PoolRequest& request, const PoolMember& member)
      : request_(request), member_(member) {}

  absl::StatusOr<std::optional<MemberRequest>> Next() override {
    return MemberRequest{.proto = request_};
  }

  absl::StatusOr<Progress> Take(const MemberReply& reply) override {
    RETURN_IF_ERROR(WorkerError(member_, reply.proto));
    return Progress::kDone;
  }

 private:
  const internal::PoolRequest& request_;
  const PoolMember& member_;
};

}  // namespace

absl::Status WorkerError(const PoolMember& member,
                         const internal::PoolReply& reply) {
  if (!reply.has_error()) return absl::OkStatus();
  v1::Error error = reply.error();
  // Only a site can be at fault as one, or have a job start over.
  error.clear_sites();
  if (error.code() == static_cast<int>(absl::StatusCode::kAborted)) {
    error.set_code(static_cast<int>(absl::StatusCode::kFailedPrecondition));
  }
  return WithPrefix(FromProto(error), member.name());
}

absl::Status PartitionsLostError(const std::string& what,
                                 const std::string& worker) {
  return WithDetail(absl::UnavailableError(absl::StrCat(
                        what, " needs the worker `", worker,
                        "`, which is not in the pool, or has left it since")),
                    {.rule = "partitions_lost"});
}

void RequestWork::Add(internal::PoolRequest request, std::string description,
                      const std::optional<WorkerPin>& pin) {
  ++traits_.tasks;
  if (pin) traits_.pins.push_back(*pin);
  requests_.push_back(std::move(request));
  descriptions_.push_back(std::move(description));
}

std::unique_ptr<TaskAttempt> RequestWork::Begin(size_t task,
                                                PoolMember& member) {
  return std::make_unique<SingleRequest>(requests_[task], member);
}

}  // namespace insitu
