#ifndef SERVER_DATA_POOL_FILE_READER_H_
#define SERVER_DATA_POOL_FILE_READER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/lru_cache.h"
#include "server/data/pool/pool_files.h"
#include "server/data/pool/roots.h"
#include "server/data/table_file.h"

namespace insitu {

// The methods of PoolFiles that read one file. Thread-safe.
class PoolFileReader {
 public:
  // `roots` must outlive it.
  PoolFileReader(const Roots& roots, std::string scratch);

  absl::StatusOr<internal::FileLayout> Inspect(
      const internal::InspectFile& request, const StopToken& stop);
  absl::StatusOr<std::unique_ptr<PartitionSource>> Read(
      const internal::FilePart& part, const std::vector<ColumnSchema>& columns,
      std::vector<ColumnRead> reads, const StopToken& stop);
  absl::Status CheckUnchanged(const internal::PoolFile& file) const;

 private:
  class Source;
  struct Current {
    RootedPath path;
    internal::PoolFile file;
  };

  // Fails if `file` has a version, and it is not the current one.
  absl::StatusOr<Current> Find(const internal::PoolFile& file) const;
  // With its folders' columns. `whole` are the table's, or none if unknown.
  absl::StatusOr<std::shared_ptr<const TableFile>> Open(
      const Current& current, const v1::FileOptions& options,
      const std::vector<ColumnSchema>& whole, const StopToken& stop);
  absl::StatusOr<std::shared_ptr<const TableFile>> OpenStored(
      const Current& current, const v1::FileOptions& options,
      const StopToken& stop);
  // Names the file, and blames a change rather than what that caused.
  absl::Status Explain(const internal::PoolFile& file,
                       const absl::Status& problem) const;

  const Roots& roots_;
  const std::string scratch_;
  LruCache<TableFile> opened_;
};

}  // namespace insitu

#endif  // SERVER_DATA_POOL_FILE_READER_H_
