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
#include "server/worker/model_index.h"

namespace insitu {

// Model files on disk, by content hash; docs/models.md has the layout. A model
// that has a name stays until it loses it. The others came with programs, and
// make room when needed, least recently used first. What a call has stored
// survives a crash. Thread-safe, and no error but Open's names a path.
//
// An `owner` is an analyst, who sees their own models and then the shared
// names, or is empty for the owner of those.
class ModelStore {
 public:
  static constexpr size_t kMaxSharedNames = 10'000;
  static constexpr size_t kMaxNamesPerAnalyst = 1'000;

  ModelStore(std::filesystem::path folder, int64_t max_bytes)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  // Takes over the folder if it exists. Otherwise the first Add makes it.
  absl::Status Open();

  // For a model that came with the owner's program.
  absl::Status AddSent(const ModelFile& file, const std::string& owner);
  absl::Status AddNamed(const ModelFile& file, const std::string& name,
                        const std::string& owner);
  // PERMISSION_DENIED for an analyst and a name that is only shared.
  absl::Status RemoveName(const std::string& name, const std::string& owner);

  // Reading these is ABORTED if the stored copy has since gone or been damaged.
  // They must not be read once the store has gone.
  std::optional<ModelFile> Find(const std::string& id,
                                const std::string& owner);
  absl::StatusOr<ModelFile> FindByName(const std::string& name,
                                       const std::string& owner);
  std::map<std::string, ModelFile> Named(const std::string& owner);

 private:
  struct Stored {
    int64_t size = 0;
    std::filesystem::file_time_type last_used;
  };

  std::filesystem::path PathOf(const std::string& id) const;
  ModelFile FileOf(const std::string& id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Tensor> Read(const std::string& id, int64_t size);

  absl::Status TakeOver() ABSL_EXCLUSIVE_LOCKS_REQUIRED(writing_);
  // Also makes the folder and takes it over, if that is still to do.
  absl::StatusOr<ModelIndex> IndexToChange()
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(writing_);
  absl::Status Write(const ModelFile& file)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(writing_);
  absl::Status MakeRoomFor(const ModelFile& file)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(writing_);
  // Also removes the models that thereby lose their last name, unless a program
  // sent them too.
  absl::Status SetIndex(ModelIndex index)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(writing_);
  void Erase(const std::string& id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path folder_;
  const int64_t max_bytes_;
  // Held through a whole change, so that look-ups need not wait for the disk.
  absl::Mutex writing_ ABSL_ACQUIRED_BEFORE(mutex_);
  FileDescriptor locked_folder_ ABSL_GUARDED_BY(writing_);
  absl::Mutex mutex_;
  std::map<std::string, Stored> stored_ ABSL_GUARDED_BY(mutex_);
  ModelIndex index_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace insitu

#endif  // SERVER_WORKER_MODEL_STORE_H_
