#include "server/coordinator/pool/members.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/ascii.h"
#include "common/base/errors.h"
#include "server/daemon/log_text.h"

namespace insitu {
namespace {

constexpr absl::Duration kSweepInterval = absl::Milliseconds(200);
constexpr size_t kMaxWorkerNameBytes = 255;
constexpr uint32_t kMaxWorkerThreads = 4096;

absl::StatusOr<internal::PoolHello> HelloIn(const v1::LinkMessage& first) {
  internal::PoolMessage message;
  if (!first.values().empty() || !message.ParseFromString(first.pool()) ||
      !message.has_hello()) {
    return PlanError("a pool worker's link must begin with a hello");
  }
  const internal::PoolHello& hello = message.hello();
  if (hello.protocol_version() != kProtocolVersion) {
    return PlanError("the worker speaks protocol version ",
                     hello.protocol_version(), ", not ", kProtocolVersion);
  }
  if (hello.name().empty() || hello.name().size() > kMaxWorkerNameBytes ||
      std::ranges::any_of(hello.name(), absl::ascii_iscntrl)) {
    return PlanError("a pool worker's name must have 1 to ",
                     kMaxWorkerNameBytes, " bytes, and no control character");
  }
  if (hello.threads() == 0 || hello.threads() > kMaxWorkerThreads) {
    return PlanError("a pool worker must have 1 to ", kMaxWorkerThreads,
                     " threads");
  }
  return hello;
}

}  // namespace

PoolMembers::PoolMembers() : sweeper_(&PoolMembers::Sweep, this) {}

PoolMembers::~PoolMembers() {
  stopping_.Notify();
  sweeper_.join();
}

void PoolMembers::Sweep() {
  while (!stopping_.WaitForNotificationWithTimeout(kSweepInterval)) {
    for (const std::shared_ptr<PoolMember>& member : List()) {
      member->FreeUnowned();
    }
  }
}

absl::Status PoolMembers::Serve(
    const v1::LinkMessage& first, LinkTransport& transport,
    absl::FunctionRef<void()> accept,
    absl::FunctionRef<absl::Status(absl::Status)> diagnose) {
  ASSIGN_OR_RETURN(internal::PoolHello hello, HelloIn(first));
  uint64_t id = 0;
  {
    absl::MutexLock lock(mutex_);
    if (links_ == kMaxPoolWorkers) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the pool already has ", kMaxPoolWorkers, " workers"));
    }
    ++links_;
    id = ++last_id_;
  }
  accept();
  const auto member =
      std::make_shared<PoolMember>(id, std::move(hello), transport);
  {
    absl::MutexLock lock(mutex_);
    members_.insert(std::ranges::upper_bound(members_, member->name(), {},
                                             &PoolMember::name),
                    member);
  }
  const std::string name = ForLog(member->name());
  LOG(INFO) << name << " has joined the pool";
  const absl::Status reason = member->Serve();
  if (reason.ok()) {
    LOG(INFO) << name << " has drained, and left the pool";
  } else {
    LOG(WARNING) << "the pool has lost " << name << ": "
                 << ForLog(diagnose(reason).message());
  }
  absl::MutexLock lock(mutex_);
  std::erase(members_, member);
  --links_;
  return absl::OkStatus();
}

PoolMemberList PoolMembers::List() {
  absl::MutexLock lock(mutex_);
  return members_;
}

}  // namespace insitu
