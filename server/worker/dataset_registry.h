#ifndef SERVER_WORKER_DATASET_REGISTRY_H_
#define SERVER_WORKER_DATASET_REGISTRY_H_

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "insitu/v1/dataset.pb.h"
#include "server/data/dataset.h"
#include "server/worker/config.h"
#include "server/worker/policy.h"

namespace insitu {

struct OpenDataset {
  std::shared_ptr<const Dataset> data;
  Policy policy;
};
using OpenDatasets = std::map<std::string, OpenDataset>;

// The site's named datasets, each as its file is now. A file that is missing or
// broken spoils only its own dataset, and only until it changes. Thread-safe;
// calls block while a changed file is inspected.
class DatasetRegistry {
 public:
  explicit DatasetRegistry(const std::map<std::string, DatasetConfig>& configs);

  // Refuses as CheckAccess does. ABORTED if the file is no longer at that
  // version.
  absl::StatusOr<OpenDataset> Open(const std::string& name,
                                   const std::string& version,
                                   std::string_view analyst);

  google::protobuf::RepeatedPtrField<v1::Dataset> Describe();
  // Whether each could be read when it was last looked at. It does not block.
  std::map<std::string, bool> LastKnownHealth() const;

 private:
  struct Inspected {
    std::string version;
    absl::StatusOr<std::shared_ptr<const Dataset>> data;
  };
  struct Entry {
    DatasetConfig config;
    absl::Mutex mutex;
    Inspected last ABSL_GUARDED_BY(mutex);
    std::atomic<bool> is_readable = false;
  };

  static Inspected Inspect(const std::string& name, Entry& entry);

  std::map<std::string, Entry> entries_;
};

}  // namespace insitu

#endif  // SERVER_WORKER_DATASET_REGISTRY_H_
