#ifndef SERVER_COORDINATOR_STORE_DATABASE_H_
#define SERVER_COORDINATOR_STORE_DATABASE_H_

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <variant>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "common/base/file_descriptor.h"

struct sqlite3;       // NOLINT(readability-identifier-naming)
struct sqlite3_stmt;  // NOLINT(readability-identifier-naming)

namespace insitu {

// One result of a query. Its bytes last until the next one.
class SqlRow {
 public:
  explicit SqlRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Number(int column) const;
  std::string_view Bytes(int column) const;

 private:
  sqlite3_stmt* statement_;
};

// Runs statements, each with a cell for every `?`, within a transaction.
class Sql {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Cells =
      std::initializer_list<std::variant<int64_t, std::string_view, Blob>>;

  explicit Sql(sqlite3* connection) : connection_(connection) {}

  absl::Status Query(const char* statement, Cells cells,
                     absl::FunctionRef<absl::Status(const SqlRow&)> on_row);
  absl::Status Run(const char* statement, Cells cells = {});
  // The first cell of the result; 0 if there is none.
  absl::StatusOr<int64_t> Number(const char* statement, Cells cells = {});

 private:
  sqlite3* connection_;
};

// A SQLite file in WAL mode, which one process at a time may have open.
// Thread-safe; calls block. A full disk is RESOURCE_EXHAUSTED. No error names
// the file.
class Database {
 public:
  // What a transaction survives once it has returned OK.
  enum class Survives : uint8_t { kCrashOfProcess, kLossOfPower };
  using Work = absl::FunctionRef<absl::Status(Sql&)>;

  // `migrations[v]` is a script that takes a file of version v to v + 1, where
  // a new file has version 0. A file that is newer, or another program's, is
  // left as it is. On failure, status() says why, and so does every call.
  Database(const std::filesystem::path& file, int32_t application_id,
           absl::Span<const char* const> migrations);

  const absl::Status& status() const { return status_; }

  absl::Status Read(Work work);
  // Changes nothing unless it returns OK.
  absl::Status Write(Survives survives, Work work);

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
  };

  absl::Status Open(const std::filesystem::path& file);
  absl::Status Migrate(int32_t application_id,
                       absl::Span<const char* const> migrations);
  absl::Status Transact(const char* begin, Work work)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Status status_;
  FileDescriptor lock_;
  absl::Mutex mutex_;
  std::unique_ptr<sqlite3, Close> connection_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STORE_DATABASE_H_
