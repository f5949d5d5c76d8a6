#ifndef CLIENT_CPP_RPC_OUTAGES_H_
#define CLIENT_CPP_RPC_OUTAGES_H_

#include <cstdint>
#include <type_traits>
#include <utility>

#include "client/cpp/rpc/connection.h"

namespace insitu::sdk::internal {

// Carries the calls of one request through outages of the coordinator, or of
// the way to it. For one thread.
class Outages {
 public:
  // A request that brings the coordinator down must not be sent for ever.
  static constexpr int64_t kMostCuts = 10;
  // For each outage, without a timeout. The coordinator waits as long for a
  // site.
  static constexpr absl::Duration kDefaultWait = absl::Seconds(10);

  explicit Outages(CallLimits limits, int64_t most_cuts = kMostCuts)
      : limits_(std::move(limits)), most_cuts_(most_cuts) {}

  // Makes the call until it has reached the coordinator. It must be safe to
  // repeat.
  template <typename Call>
  std::invoke_result_t<Call> Outlast(Call call) {
    for (absl::Time start = absl::InfiniteFuture();;) {
      auto result = call();
      if (OutageOf(result.status()) == Outage::kNone) return result;
      RETURN_IF_ERROR(Pause(result.status(), start));
    }
  }

  // The calls that have failed so far.
  int64_t count() const { return count_; }

 private:
  // Fails if it is time to give up. `start` is that of the outage.
  absl::Status Pause(const absl::Status& failure, absl::Time& start);

  const CallLimits limits_;
  const int64_t most_cuts_;
  int64_t count_ = 0;
  int64_t cuts_ = 0;
};

}  // namespace insitu::sdk::internal

#endif  // CLIENT_CPP_RPC_OUTAGES_H_
