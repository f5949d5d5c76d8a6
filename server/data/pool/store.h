#ifndef SERVER_DATA_POOL_STORE_H_
#define SERVER_DATA_POOL_STORE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/data/file_bytes.h"
#include "server/data/pool/pool_files.h"

namespace arrow {
class Status;
namespace io {
class OutputStream;
}  // namespace io
}  // namespace arrow

namespace insitu {

struct StoreEntry {
  enum class Kind : uint8_t { kAbsent, kFile, kFolder, kLink, kSpecial };

  std::string name;
  Kind kind = Kind::kAbsent;
  int64_t bytes = 0;
  // Of a file. Store::Describe() may add "-" and more to what a listing gives.
  std::string version;
};

// A file that is being written. Unless Keep() succeeds, none is left.
class PendingFile {
 public:
  virtual ~PendingFile() = default;

  virtual std::shared_ptr<arrow::io::OutputStream> stream() = 0;
  virtual absl::Status Keep() = 0;
};

// One job's folder of results.
struct StagedFolder {
  // Where its files are until the commit: a hidden sibling of `target`.
  std::string staging() const;
  // What its `_SUCCESS` holds, by which a second commit knows of the first.
  std::string receipt() const;

  std::string target;
  std::string token;
  bool overwrite = false;
};

// A place that keeps files. Paths have been through Roots. Errors are
// DataErrors without the path. Thread-safe.
class Store {
 public:
  virtual ~Store() = default;

  // Each call costs a round trip.
  virtual bool is_remote() const = 0;

  // These follow no link.
  virtual absl::StatusOr<StoreEntry> Describe(const std::string& path) = 0;
  virtual absl::StatusOr<std::vector<StoreEntry>> Children(
      const std::string& folder) = 0;
  virtual absl::StatusOr<FileBytes> Open(const std::string& file) = 0;

  // As in internal.OutputStep.
  virtual absl::Status Begin(const StagedFolder& folder) = 0;
  virtual absl::StatusOr<std::unique_ptr<PendingFile>> Create(
      const StagedFolder& folder, const std::string& file) = 0;
  virtual absl::Status Commit(const StagedFolder& folder,
                              const std::vector<std::string>& files) = 0;
  virtual absl::Status Abort(const StagedFolder& folder) = 0;

 protected:
  // Fails unless the target is absent, or may be overwritten.
  absl::Status CheckTarget(const StagedFolder& folder);
  static absl::Status CheckReplaceable(const std::vector<StoreEntry>& children);
  // Whether `parts` has the folder's receipt.
  absl::StatusOr<bool> HasReceipt(const std::string& parts,
                                  const StagedFolder& folder);
};

// It is written as `partial`, which Keep() syncs and renames.
absl::StatusOr<std::unique_ptr<PendingFile>> CreateLocalFile(
    std::string path, std::string partial);

std::unique_ptr<Store> MakeLocalStore();
absl::StatusOr<std::unique_ptr<Store>> MakeS3Store(const PoolRoot& root);

inline constexpr std::string_view kS3Scheme = "s3://";
inline constexpr std::string_view kSuccessFile = "_SUCCESS";
// With a token after it, it marks a folder whose commit has not ended.
inline constexpr std::string_view kIncompleteMarker = "_INCOMPLETE-";

std::string JoinPath(std::string_view folder, std::string_view name);
// As in "part-00007", wide enough that `count` of them sort in order.
std::string PartStem(size_t index, size_t count);

absl::Status StoreError(const arrow::Status& status);
absl::Status TargetExistsError();
absl::Status IncompleteFolderError(std::string_view marker);
absl::Status NotBegunError();
absl::Status PartMissingError(std::string_view file);

}  // namespace insitu

#endif  // SERVER_DATA_POOL_STORE_H_
