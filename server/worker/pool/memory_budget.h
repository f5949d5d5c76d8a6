#ifndef SERVER_WORKER_POOL_MEMORY_BUDGET_H_
#define SERVER_WORKER_POOL_MEMORY_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "common/types/tensor.h"

namespace insitu {

// Counts the memory that blocks and cached reads take. Thread-safe.
class MemoryBudget {
 public:
  // Bytes that count for as long as this lives, which the budget must outlast.
  class Charge {
   public:
    explicit Charge(MemoryBudget& budget) : budget_(budget) {}
    ~Charge() { Set(0); }
    Charge(Charge&& other) noexcept
        : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
    Charge& operator=(Charge&&) = delete;

    int64_t bytes() const { return bytes_; }
    void Set(int64_t bytes) {
      budget_.used_ += bytes - std::exchange(bytes_, bytes);
    }

   private:
    MemoryBudget& budget_;
    int64_t bytes_ = 0;
  };

  explicit MemoryBudget(int64_t limit) : limit_(limit) {}

  int64_t limit() const { return limit_; }
  int64_t used() const { return used_; }
  // Negative while it is exceeded.
  int64_t spare() const { return limit_ - used_; }

 private:
  const int64_t limit_;
  std::atomic<int64_t> used_ = 0;
};

// Empty tensors must not be free, or there could be any number of them.
inline int64_t BudgetBytes(absl::Span<const Tensor> tensors) {
  constexpr int64_t kBookkeepingBytes = 256;
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) {
    bytes += tensor.ByteSize() + kBookkeepingBytes;
  }
  return bytes;
}

struct Block {
  std::vector<Tensor> tensors;
  MemoryBudget::Charge charge;
};

// While a task holds one, the block stays in memory, and counts.
using BlockRef = std::shared_ptr<const Block>;

}  // namespace insitu

#endif  // SERVER_WORKER_POOL_MEMORY_BUDGET_H_
