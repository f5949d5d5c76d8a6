// A profile for people, and for trace viewers.
#ifndef SERVER_COORDINATOR_PROFILE_PROFILE_VIEWS_H_
#define SERVER_COORDINATOR_PROFILE_PROFILE_VIEWS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "insitu/v1/profile.pb.h"

namespace insitu {

// One partition of a pass on the pool. Times are as in a profile.
struct TimelineTask {
  std::string worker;
  size_t partition = 0;
  int64_t start_ns = 0;
  int64_t time_ns = 0;
};

std::string ProfileText(const v1::Profile& profile);

// In Chrome's trace event format, with a process for each place. `tasks` may be
// in any order.
std::string ProfileTrace(const v1::Profile& profile,
                         std::vector<TimelineTask> tasks);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_PROFILE_PROFILE_VIEWS_H_
