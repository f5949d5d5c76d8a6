#ifndef SERVER_COORDINATOR_STORE_JOB_STORE_H_
#define SERVER_COORDINATOR_STORE_JOB_STORE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "insitu/v1/jobs.pb.h"
#include "server/coordinator/store/database.h"

namespace insitu {

struct StoredJob {
  int64_t id = 0;  // Never used again, as a name can be.
  std::string analyst;
  std::string session;
  std::string certificates;
  int64_t starts = 0;
  // The most steps that it is known to have run, and its starts since that last
  // rose, less those that a coordinator has ended in good order.
  int64_t furthest_step = 0;
  int64_t fruitless_starts = 0;
  v1::JobSummary summary;
};

// The detached jobs on disk. A job's content is its input until it ends, and
// then its outcome. Thread-safe; calls block, and a change that returns OK
// survives a loss of power.
class JobStore {
 public:
  static constexpr int64_t kMaxJobsPerAnalyst = 1000;
  static constexpr int64_t kMaxBytesPerAnalyst = int64_t{4} << 30;

  explicit JobStore(Database& database) : database_(database) {}

  // Sets its id.
  absl::Status Add(StoredJob& job, std::string_view input);
  // For jobs that have not ended.
  absl::Status Update(absl::Span<const StoredJob* const> jobs);
  absl::Status End(const StoredJob& job, std::string_view outcome);
  absl::Status Remove(int64_t id);

  absl::StatusOr<StoredJob> Find(const std::string& analyst,
                                 const std::string& name);
  absl::StatusOr<std::string> ContentOf(int64_t id);
  // What the analyst's quota leaves for this job's content.
  absl::StatusOr<int64_t> RoomFor(const StoredJob& job);
  // Both list the oldest first.
  absl::Status ForEachOf(const std::string& analyst,
                         absl::FunctionRef<void(StoredJob)> visit);
  absl::StatusOr<std::vector<StoredJob>> Unfinished();

 private:
  absl::Status Select(std::string_view condition, Sql::Cells cells,
                      absl::FunctionRef<void(StoredJob)> visit);

  Database& database_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STORE_JOB_STORE_H_
