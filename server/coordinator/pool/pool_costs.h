// What the tasks of one pass took, for a profile.
#ifndef SERVER_COORDINATOR_POOL_POOL_COSTS_H_
#define SERVER_COORDINATOR_POOL_POOL_COSTS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "insitu/v1/profile.pb.h"

namespace insitu {

struct MemberReply;
struct MemberRequest;

// Sums of a peer's figures stop here, so that they cannot overflow.
inline constexpr int64_t kLargestFigure = int64_t{1} << 60;
int64_t AddFigures(int64_t a, int64_t b);

struct PoolCosts {
  static constexpr size_t kMaxTasks = 10000;

  struct Task {
    size_t partition = 0;
    absl::Time start;
    absl::Time end;
  };
  struct Worker {
    absl::Time start = absl::InfiniteFuture();
    absl::Time end = absl::InfinitePast();
    int64_t bytes_sent = 0;
    int64_t bytes_received = 0;
    // These two are by position in the stage, which is not checked yet.
    std::map<uint32_t, v1::StageCosts::Cost> costs;
    std::set<uint32_t> on_gpu;
    std::vector<Task> tasks;
  };

  // Both ignore what is not a task, such as a step in writing a folder.
  void Sending(const std::string& worker, const MemberRequest& request,
               absl::Time now);
  void Done(const std::string& worker, const Task& task,
            const MemberReply& reply);

  std::map<std::string, Worker> workers;
  size_t tasks = 0;  // Only the first kMaxTasks are kept.
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_POOL_COSTS_H_
