// What the steps of running procedures gave. A procedure that a restart has
// interrupted runs again from its start, and takes its earlier steps from here.
// Failures are logged: they only cost those steps a second run.
#ifndef SERVER_COORDINATOR_STORE_STEP_JOURNAL_H_
#define SERVER_COORDINATOR_STORE_STEP_JOURNAL_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/coordinator/store/database.h"
#include "server/coordinator/store/stored_outcome.h"

namespace insitu {

class StepJournal;

// Thread-safe; calls block. It must outlive its journals.
class StepJournals {
 public:
  // Finds what the last coordinator has left.
  explicit StepJournals(Database& database);

  // Null if there is no database, or if a journal of that name is open.
  std::unique_ptr<StepJournal> Open(const std::string& name);
  // Deletes those that an earlier coordinator has left, that nobody has opened,
  // and whose last step is that old.
  void DeleteUnclaimed(absl::Time written_before);
  // From now on, a journal that is closed stays for the next coordinator.
  void KeepAll() { keeps_all_ = true; }

 private:
  friend class StepJournal;

  void Delete(const std::string& name);

  Database& database_;
  std::atomic<bool> keeps_all_ = false;
  absl::Mutex mutex_;
  std::map<std::string, absl::Time> unclaimed_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> open_ ABSL_GUARDED_BY(mutex_);
};

// One procedure's steps, for its own thread. Destruction deletes them. A step's
// name must cover all that its results depend on.
class StepJournal {
 public:
  // Later steps are not recorded.
  static constexpr int64_t kMaxBytes = 256 << 20;

  StepJournal(StepJournals& owner, std::string name, bool is_resumed)
      : owner_(owner), name_(std::move(name)), is_resumed_(is_resumed) {}
  ~StepJournal();
  StepJournal(const StepJournal&) = delete;
  StepJournal& operator=(const StepJournal&) = delete;

  std::optional<Outcome> Find(const std::string& step);
  void Record(const std::string& step, const Outcome& outcome);

 private:
  StepJournals& owner_;
  const std::string name_;
  const bool is_resumed_;
  int64_t bytes_ = 0;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STORE_STEP_JOURNAL_H_
