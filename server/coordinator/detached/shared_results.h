#ifndef SERVER_COORDINATOR_DETACHED_SHARED_RESULTS_H_
#define SERVER_COORDINATOR_DETACHED_SHARED_RESULTS_H_

#include <cstdint>
#include <map>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/coordinator/sessions.h"
#include "server/coordinator/store/job_store.h"
#include "server/coordinator/store/stored_outcome.h"

namespace insitu {

std::shared_ptr<Job> JobThatEndedIn(Outcome outcome, const std::string& name);

// Reads the outcomes of ended jobs. All who hold one at a time share its
// memory, so an analyst's calls take no more than that analyst has stored.
// Thread-safe.
class SharedResults {
 public:
  explicit SharedResults(JobStore& store) : store_(store) {}

  // Blocks. The job that it gives is done.
  absl::StatusOr<std::shared_ptr<Job>> Read(const StoredJob& ended);

 private:
  struct Held {
    absl::Mutex mutex;
    std::shared_ptr<Job> job ABSL_GUARDED_BY(mutex);
  };

  JobStore& store_;
  absl::Mutex mutex_;
  std::map<int64_t, std::weak_ptr<Held>> held_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_DETACHED_SHARED_RESULTS_H_
