#ifndef TESTS_SUPPORT_PIPE_H_
#define TESTS_SUPPORT_PIPE_H_

#include <array>
#include <deque>
#include <functional>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "common/net/link.h"

namespace insitu {

// Two transports that are joined in memory. Neither of them dialled.
class Pipe {
 public:
  // Sees each message before it is delivered, on the writer's thread, and may
  // change it, delay it, or return false to cut the pipe.
  using Tap = std::function<bool(v1::LinkMessage&)>;

  explicit Pipe(Tap tap = nullptr) : tap_(std::move(tap)) {}

  LinkTransport& end(int side) { return ends_[side]; }

  void Cut() {
    absl::MutexLock lock(mutex_);
    is_cut_ = true;
  }

 private:
  class End : public LinkTransport {
   public:
    End(Pipe& pipe, int side) : pipe_(pipe), side_(side) {}

    bool Read(v1::LinkMessage& message) override {
      std::deque<v1::LinkMessage>& inbox = pipe_.inboxes_[side_];
      auto is_ready = [&] { return pipe_.is_cut_ || !inbox.empty(); };
      absl::MutexLock lock(pipe_.mutex_, absl::Condition(&is_ready));
      if (pipe_.is_cut_) return false;
      message = std::move(inbox.front());
      inbox.pop_front();
      return true;
    }

    bool Write(const v1::LinkMessage& message) override {
      v1::LinkMessage copy = message;
      if (pipe_.tap_ && !pipe_.tap_(copy)) pipe_.Cut();
      absl::MutexLock lock(pipe_.mutex_);
      pipe_.inboxes_[1 - side_].push_back(std::move(copy));
      return !pipe_.is_cut_;
    }

    void Abort() override { pipe_.Cut(); }

   private:
    Pipe& pipe_;
    int side_;
  };

  const Tap tap_;
  absl::Mutex mutex_;
  std::array<std::deque<v1::LinkMessage>, 2> inboxes_;
  bool is_cut_ = false;
  std::array<End, 2> ends_ = {End(*this, 0), End(*this, 1)};
};

}  // namespace insitu

#endif  // TESTS_SUPPORT_PIPE_H_
