#ifndef SERVER_DATA_POOL_POOL_FILES_H_
#define SERVER_DATA_POOL_POOL_FILES_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/stop_token.h"
#include "common/types/partition.h"
#include "common/types/value.h"
#include "internal/pool.pb.h"

namespace insitu {

// A folder or an s3://bucket/prefix that a pool worker may use.
struct PoolRoot {
  std::string path;  // Absolute.
  bool writable = false;
  // For S3. Empty means the AWS SDK's default.
  std::string endpoint;  // As in http://127.0.0.1:9000.
  std::string region;
  // The CAs to trust for HTTPS, as PEM. Empty means the host's.
  std::string ca_file;
};

// Writes one file. Unless Finish() succeeds, none is left. For one thread.
class TableWriter {
 public:
  virtual ~TableWriter() = default;

  // The next rows. It holds a bounded number of them back.
  virtual absl::Status Append(const Table& rows) = 0;
  virtual absl::Status Finish() = 0;
};

// The files under a pool worker's roots. Every argument may come from a peer.
// An error about a file is a DataError that names it. Thread-safe; calls block.
class PoolFiles {
 public:
  // Pieces of files on S3 are kept in `scratch` while they are read; empty
  // means the system's temporary folder. With a root on S3, call it once,
  // before other threads read the environment, and destroy the result before
  // exit.
  static absl::StatusOr<std::unique_ptr<PoolFiles>> Create(
      const std::vector<PoolRoot>& roots, const std::string& scratch = "");

  virtual ~PoolFiles() = default;

  virtual absl::StatusOr<std::vector<internal::PoolFile>> List(
      const internal::ListFiles& request, const StopToken& stop) = 0;
  virtual absl::StatusOr<internal::FileLayout> Inspect(
      const internal::InspectFile& request, const StopToken& stop) = 0;
  // Streams the part's rows in bounded memory, and fails if the file has
  // changed: at the latest, in place of the last partition. `columns` are the
  // whole table's. This must outlive the source; `stop` need not.
  virtual absl::StatusOr<std::unique_ptr<PartitionSource>> Read(
      const internal::FilePart& part, const std::vector<ColumnSchema>& columns,
      std::vector<ColumnRead> reads, const StopToken& stop) = 0;
  // Fails as Read would for a changed file, and is cheap.
  virtual absl::Status CheckUnchanged(const internal::PoolFile& file) = 0;

  virtual absl::Status Apply(const internal::OutputStep& step) = 0;
  // A Parquet file of a folder that has begun.
  virtual absl::StatusOr<std::unique_ptr<TableWriter>> Write(
      const internal::OutputFolder& folder, const std::string& file,
      const std::vector<ColumnSchema>& columns) = 0;
};

// Reads a table in memory as a file with its cells would be read. The table and
// the reads may come from a peer, so they are checked.
absl::StatusOr<std::unique_ptr<PartitionSource>> ReadTable(
    Table table, std::vector<ColumnRead> reads);

// A local file in Arrow's IPC file format, under no root.
absl::StatusOr<std::unique_ptr<TableWriter>> WriteArrowFile(
    const std::string& path, const std::vector<ColumnSchema>& columns);

}  // namespace insitu

#endif  // SERVER_DATA_POOL_POOL_FILES_H_
