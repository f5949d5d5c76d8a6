#ifndef SERVER_WORKER_POOL_SPILL_FILE_H_
#define SERVER_WORKER_POOL_SPILL_FILE_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "common/base/file_descriptor.h"
#include "common/types/tensor.h"

namespace insitu {

// Tensors on disk. All share one file without a name, so they take one
// descriptor, and nothing is left however the process ends. Thread-safe.
class SpillFile {
 public:
  // One write's place in the file, which is free again when this goes. The file
  // must outlive it.
  class Record;
  using RecordRef = std::shared_ptr<const Record>;

  // With a limit of 0 the folder is not touched.
  static absl::StatusOr<std::unique_ptr<SpillFile>> Open(
      const std::filesystem::path& folder, int64_t limit_bytes);

  // A failure names the folder, and leaves nothing behind.
  absl::StatusOr<RecordRef> Write(absl::Span<const Tensor> tensors);
  absl::StatusOr<std::vector<Tensor>> Read(const Record& record) const;

  int64_t used_bytes() const { return used_; }

 private:
  struct Extent {
    int64_t offset = 0;
    int64_t bytes = 0;
  };
  class Cursor;

  SpillFile(std::filesystem::path folder, FileDescriptor file, int64_t limit);

  absl::StatusOr<std::vector<Extent>> Take(int64_t bytes);
  void GiveBack(Extent extent);
  absl::Status Failure(std::string_view action, std::string_view cause) const;

  const std::filesystem::path folder_;
  const FileDescriptor file_;
  const int64_t limit_;
  std::atomic<int64_t> used_ = 0;
  absl::Mutex mutex_;
  // Lengths by offset. No two touch.
  std::map<int64_t, int64_t> free_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu

#endif  // SERVER_WORKER_POOL_SPILL_FILE_H_
