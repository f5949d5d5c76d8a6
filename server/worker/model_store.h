#ifndef SERVER_WORKER_MODEL_STORE_H_
#define SERVER_WORKER_MODEL_STORE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/base/file_descriptor.h"
#include "server/runtime/model_file.h"

namespace insitu {

// Model files on disk, by content hash; docs/models.md has the layout. A model
// that has a name stays until it loses it. The others came with programs, and
// make room when needed, least recently used first. What a call has stored
// survives a crash. Thread-safe, and no error but Open's names a path.
class ModelStore {
 public:
  static constexpr uint32_t kFormatVersion = 1;
  static constexpr size_t kMaxNames = 10'000;

  ModelStore(std::filesystem::path folder, int64_t max_bytes)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  // Takes over the folder if it exists. Otherwise the first Add makes it.
  absl::Status Open();

  // A `name` that is not empty then stands for this model.
  absl::Status Add(const ModelFile& file, const std::string& name = "");
  absl::Status RemoveName(const std::string& name);

  // Reading these is ABORTED if the stored copy has since gone or been damaged.
  // They must not be read once the store has gone.
  std::optional<ModelFile> Find(const std::string& id);
  absl::StatusOr<ModelFile> FindByName(const std::string& name);
  std::map<std::string, ModelFile> Named();

 private:
  using Names = std::map<std::string, std::string>;  // To ids.
  struct Stored {
    int64_t size = 0;
    std::filesystem::file_time_type last_used;
  };

  std::filesystem::path PathOf(const std::string& id) const;
  ModelFile FileOf(const std::string& id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Tensor> Read(const std::string& id, int64_t size);

  absl::Status TakeOver() ABSL_EXCLUSIVE_LOCKS_REQUIRED(writing_);
  absl::Status MakeRoomFor(const ModelFile& file)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(writing_);
  // Also removes the models that thereby lose their last name.
  absl::Status SetNames(Names names) ABSL_EXCLUSIVE_LOCKS_REQUIRED(writing_);
  void Erase(const std::string& id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path folder_;
  const int64_t max_bytes_;
  // Held through a whole change, so that look-ups need not wait for the disk.
  absl::Mutex writing_ ABSL_ACQUIRED_BEFORE(mutex_);
  FileDescriptor locked_folder_ ABSL_GUARDED_BY(writing_);
  absl::Mutex mutex_;
  std::map<std::string, Stored> stored_ ABSL_GUARDED_BY(mutex_);
  Names names_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu

#endif  // SERVER_WORKER_MODEL_STORE_H_
