#ifndef SERVER_DAEMON_BYTE_BUDGET_H_
#define SERVER_DAEMON_BYTE_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <memory>

namespace insitu {

// Bytes that are reserved before they are used. Thread-safe.
class ByteBudget {
 public:
  // Gives its bytes back when it goes, which may be after the budget.
  using Room = std::shared_ptr<void>;

  explicit ByteBudget(int64_t limit) : limit_(limit) {}

  int64_t limit() const { return limit_; }

  // Null if not that much is left.
  Room Reserve(int64_t bytes) {
    int64_t before = *reserved_;
    do {
      if (bytes > limit_ - before) return nullptr;
    } while (!reserved_->compare_exchange_weak(before, before + bytes));
    return {reserved_.get(),
            [reserved = reserved_, bytes](void*) { *reserved -= bytes; }};
  }

 private:
  const int64_t limit_;
  const std::shared_ptr<std::atomic<int64_t>> reserved_ =
      std::make_shared<std::atomic<int64_t>>(0);
};

}  // namespace insitu

#endif  // SERVER_DAEMON_BYTE_BUDGET_H_
