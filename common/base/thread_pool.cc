#include "common/base/thread_pool.h"

#include <pthread.h>

#include <utility>

namespace insitu {

ThreadPool::ThreadPool(int max_threads, size_t max_queued)
    : max_threads_(max_threads), max_queued_(max_queued) {}

ThreadPool::~ThreadPool() {
  {
    absl::MutexLock lock(mutex_);
    stopping_ = true;
    has_task_.SignalAll();
  }
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::Schedule(Task task) {
  absl::MutexLock lock(mutex_);
  while (queue_.size() >= max_queued_) has_room_.Wait(&mutex_);
  Push(std::move(task));
}

bool ThreadPool::TrySchedule(Task task) {
  absl::MutexLock lock(mutex_);
  if (queue_.size() >= max_queued_) return false;
  Push(std::move(task));
  return true;
}

void ThreadPool::Push(Task task) {
  queue_.push_back(std::move(task));
  if (queue_.size() > idle_threads_ && !stopping_ &&
      std::cmp_less(threads_.size(), max_threads_)) {
    threads_.emplace_back(&ThreadPool::Work, this);
  }
  has_task_.Signal();
}

void ThreadPool::Work() {
  // Or a profile would show it under the name of the thread that started it.
  pthread_setname_np(pthread_self(), "insitu-pool");
  while (true) {
    Task task;
    {
      absl::MutexLock lock(mutex_);
      ++idle_threads_;
      while (queue_.empty() && !stopping_) has_task_.Wait(&mutex_);
      --idle_threads_;
      if (queue_.empty()) return;
      task = std::move(queue_.front());
      queue_.pop_front();
      has_room_.Signal();
    }
    std::move(task)();
  }
}

}  // namespace insitu
