#include "server/daemon/call_quota.h"

#include "absl/strings/str_cat.h"

namespace insitu {

absl::Status CallQuota::Run(const std::string& caller,
                            absl::FunctionRef<absl::Status()> handler) {
  {
    absl::MutexLock lock(mutex_);
    if (calls_ == kMaxCalls) {
      return absl::ResourceExhaustedError(
          "the daemon has too many calls open; try again");
    }
    int& own = by_caller_[caller];
    if (own == kMaxCallsPerCaller) {
      return absl::ResourceExhaustedError(
          absl::StrCat("one caller may have only ", kMaxCallsPerCaller,
                       " calls open; try again"));
    }
    ++own;
    ++calls_;
  }
  absl::Status status = handler();
  absl::MutexLock lock(mutex_);
  --calls_;
  if (--by_caller_[caller] == 0) by_caller_.erase(caller);
  return status;
}

}  // namespace insitu
