#include "server/coordinator/pool/work.h"

#include <utility>

#include "absl/strings/match.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"

namespace insitu {

class RequestWork::Attempt : public TaskAttempt {
 public:
  Attempt(RequestWork& work, size_t task, const PoolMember& member)
      : work_(work), task_(task), member_(member) {}

  absl::StatusOr<std::optional<MemberRequest>> Next() override {
    work_.unanswered_[member_.id()] = member_.name();
    return MemberRequest{.proto = work_.requests_[task_]};
  }

  absl::StatusOr<Progress> Take(const MemberReply& reply) override {
    work_.unanswered_.erase(member_.id());
    RETURN_IF_ERROR(WorkerError(member_, reply.proto));
    return Progress::kDone;
  }

 private:
  RequestWork& work_;
  const size_t task_;
  const PoolMember& member_;
};

absl::Status WorkerError(const PoolMember& member,
                         const internal::PoolReply& reply) {
  if (!reply.has_error()) return absl::OkStatus();
  v1::Error error = reply.error();
  // Only a site can be at fault as one, or have a job start over.
  error.clear_sites();
  error.clear_stack();
  if (error.code() == static_cast<int>(absl::StatusCode::kAborted)) {
    error.set_code(static_cast<int>(absl::StatusCode::kFailedPrecondition));
  }
  return WithPrefix(FromProto(error), member.name());
}

// The words are those of server/data/pool. A false match costs only more tries.
bool IsRefusalOfPath(const absl::Status& error) {
  return absl::IsFailedPrecondition(error) &&
         (absl::StrContains(error.message(), "outside the pool's roots") ||
          absl::StrContains(error.message(), "read-only"));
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
  return std::make_unique<Attempt>(*this, task, member);
}

}  // namespace insitu
