#ifndef COMMON_BASE_THREAD_POOL_H_
#define COMMON_BASE_THREAD_POOL_H_

#include <cstddef>
#include <deque>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"

namespace insitu {

// Runs tasks in order of arrival, from a bounded queue. Threads start when
// first needed. Thread-safe.
class ThreadPool {
 public:
  using Task = absl::AnyInvocable<void() &&>;

  ThreadPool(int max_threads, size_t max_queued);
  // Runs what is queued, then joins the threads.
  ~ThreadPool();

  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  // Blocks while the queue is full.
  void Schedule(Task task);
  // Returns false, and drops the task, if the queue is full.
  [[nodiscard]] bool TrySchedule(Task task);

  int max_threads() const { return max_threads_; }

 private:
  void Push(Task task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work();

  const int max_threads_;
  const size_t max_queued_;
  absl::Mutex mutex_;
  absl::CondVar has_task_;
  absl::CondVar has_room_;
  std::deque<Task> queue_ ABSL_GUARDED_BY(mutex_);
  size_t idle_threads_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_;
};

}  // namespace insitu

#endif  // COMMON_BASE_THREAD_POOL_H_
