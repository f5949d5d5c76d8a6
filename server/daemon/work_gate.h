#ifndef SERVER_DAEMON_WORK_GATE_H_
#define SERVER_DAEMON_WORK_GATE_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace insitu {

// Counts a daemon's work, so that it can drain before it stops. Thread-safe.
class WorkGate {
 public:
  struct Leave {
    void operator()(WorkGate* gate) const;
  };
  // The work lasts while this does. It must not outlive the gate.
  using Ticket = std::unique_ptr<WorkGate, Leave>;

  // `daemon` is for messages, as in "the coordinator".
  explicit WorkGate(std::string daemon) : daemon_(std::move(daemon)) {}

  // For new work: UNAVAILABLE once Drain has been called.
  absl::StatusOr<Ticket> Enter();
  // For a part of work that has already begun.
  Ticket Continue();

  // As daemon_main.h's Drain.
  bool Drain();

 private:
  const std::string daemon_;
  absl::Mutex mutex_;
  bool is_draining_ ABSL_GUARDED_BY(mutex_) = false;
  int tickets_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time last_left_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace insitu

#endif  // SERVER_DAEMON_WORK_GATE_H_
