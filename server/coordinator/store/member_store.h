#ifndef SERVER_COORDINATOR_STORE_MEMBER_STORE_H_
#define SERVER_COORDINATOR_STORE_MEMBER_STORE_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "insitu/v1/link.pb.h"
#include "server/coordinator/store/database.h"

namespace insitu {

// What each site last registered. Thread-safe; calls block, and log failures.
class MemberStore {
 public:
  explicit MemberStore(Database& database) : database_(database) {}

  // Forgets the sites that are not among `sites`.
  std::vector<v1::Registration> Load(const std::vector<std::string>& sites);
  // Writes only what has changed.
  void Save(const v1::Registration& registration);
  // Tries again with what Save could not write.
  void SaveOutstanding();

 private:
  Database& database_;
  absl::Mutex mutex_;
  // By site: what was last given to Save, and those of them not yet written.
  std::map<std::string, std::string> latest_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> outstanding_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STORE_MEMBER_STORE_H_
