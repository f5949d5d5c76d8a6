#ifndef TESTS_SUPPORT_FAKE_CLOCK_H_
#define TESTS_SUPPORT_FAKE_CLOCK_H_

#include "absl/synchronization/mutex.h"
#include "absl/time/clock_interface.h"

namespace insitu {

// Time passes only when someone waits, and then at once. For one thread.
class FakeClock : public absl::Clock {
 public:
  absl::Time TimeNow() override { return now_; }
  void Sleep(absl::Duration duration) override { now_ += duration; }
  void SleepUntil(absl::Time time) override { now_ = time; }
  bool AwaitWithDeadline(absl::Mutex*, const absl::Condition& condition,
                         absl::Time deadline) override {
    if (!condition.Eval()) now_ = deadline;
    return condition.Eval();
  }

 private:
  absl::Time now_ = absl::UnixEpoch();
};

}  // namespace insitu

#endif  // TESTS_SUPPORT_FAKE_CLOCK_H_
