#ifndef TESTS_SUPPORT_STEPPED_TRANSPORT_H_
#define TESTS_SUPPORT_STEPPED_TRANSPORT_H_

#include <deque>
#include <optional>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "common/net/link.h"

namespace insitu {

// One end of a link, whose messages a test carries one at a time.
class SteppedTransport : public LinkTransport {
 public:
  // Returns once the reader has dealt with the message and asks for the next.
  void Give(v1::LinkMessage message) {
    auto is_read = [&] { return has_ended_ || (is_reading_ && !inbox_); };
    absl::MutexLock lock(mutex_);
    inbox_ = std::move(message);
    mutex_.Await(absl::Condition(&is_read));
  }

  // Blocks for the next message that is written; nullopt once it has ended.
  std::optional<v1::LinkMessage> Take() {
    auto is_written = [&] { return has_ended_ || !outbox_.empty(); };
    absl::MutexLock lock(mutex_, absl::Condition(&is_written));
    if (has_ended_) return std::nullopt;
    v1::LinkMessage message = std::move(outbox_.front());
    outbox_.pop_front();
    return message;
  }

  bool Read(v1::LinkMessage& message) override {
    auto is_ready = [&] { return has_ended_ || inbox_.has_value(); };
    absl::MutexLock lock(mutex_);
    is_reading_ = true;
    mutex_.Await(absl::Condition(&is_ready));
    is_reading_ = false;
    if (has_ended_ || !inbox_) return false;
    message = *std::move(inbox_);
    inbox_.reset();
    return true;
  }

  bool Write(const v1::LinkMessage& message) override {
    absl::MutexLock lock(mutex_);
    outbox_.push_back(message);
    return !has_ended_;
  }

  void Abort() override {
    absl::MutexLock lock(mutex_);
    has_ended_ = true;
  }

 private:
  absl::Mutex mutex_;
  std::optional<v1::LinkMessage> inbox_;
  std::deque<v1::LinkMessage> outbox_;
  bool is_reading_ = false;
  bool has_ended_ = false;
};

}  // namespace insitu

#endif  // TESTS_SUPPORT_STEPPED_TRANSPORT_H_
