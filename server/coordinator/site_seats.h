#ifndef SERVER_COORDINATOR_SITE_SEATS_H_
#define SERVER_COORDINATOR_SITE_SEATS_H_

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/daemon/call_guard.h"

namespace insitu {

// Gives each site that dials in one link at a time. A new link ends the old
// one, which may be dead without anyone knowing. But a worker process that
// another has succeeded is refused while that one is about, so that two live
// ones do not take turns. Thread-safe.
class SiteSeats {
 public:
  // Blocks until the site's old link has left. `instance` names the worker's
  // process. After OK, `link` must stay valid until Leave().
  absl::Status Take(const std::string& site, const std::string& instance,
                    CallGuard& link);
  void Leave(const std::string& site);

 private:
  struct Seat {
    CallGuard* link = nullptr;
    absl::Time vacated = absl::InfinitePast();
    std::optional<std::string> instance;
    std::deque<std::string> predecessors;
  };

  absl::Mutex mutex_;
  std::map<std::string, Seat> seats_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_SITE_SEATS_H_
