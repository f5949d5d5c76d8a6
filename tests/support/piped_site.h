#ifndef TESTS_SUPPORT_PIPED_SITE_H_
#define TESTS_SUPPORT_PIPED_SITE_H_

#include <atomic>
#include <thread>

#include "gtest/gtest.h"
#include "server/coordinator/membership.h"
#include "server/worker/link_server.h"
#include "tests/support/pipe.h"

namespace insitu {

// A site whose link is made again whenever it is cut.
class PipedSite {
 public:
  PipedSite(Membership& membership, const WorkerConfig& config, Pipe::Tap tap)
      : site_(config), thread_([this, &membership, tap = std::move(tap)] {
          ASSERT_TRUE(site_.OpenState().ok());
          while (!stopping_) {
            Pipe pipe(tap);
            SetPipe(&pipe);
            const std::jthread worker(
                [&] { ServeLink(site_, pipe.end(0)).IgnoreError(); });
            membership.ServeLink(site_.name(), pipe.end(1),
                                 [](absl::Status reason) { return reason; });
            SetPipe(nullptr);
          }
        }) {}

  ~PipedSite() {
    absl::MutexLock lock(mutex_);
    stopping_ = true;
    if (pipe_ != nullptr) pipe_->Cut();
  }

 private:
  void SetPipe(Pipe* pipe) {
    absl::MutexLock lock(mutex_);
    pipe_ = pipe;
    if (stopping_ && pipe != nullptr) pipe->Cut();
  }

  Site site_;
  absl::Mutex mutex_;
  Pipe* pipe_ = nullptr;
  std::atomic<bool> stopping_ = false;
  std::jthread thread_;
};

}  // namespace insitu

#endif  // TESTS_SUPPORT_PIPED_SITE_H_
