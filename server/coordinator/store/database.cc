#include "server/coordinator/store/database.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/file.h>

#include <cerrno>
#include <string>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/overload.h"
#include "common/base/durable_file.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

// For an operator's own reader, such as a backup.
constexpr int kBusyTimeoutMs = 5000;

absl::Status SqliteStatus(sqlite3* connection, int result) {
  if (result == SQLITE_OK || result == SQLITE_DONE) return absl::OkStatus();
  std::string cause = sqlite3_errmsg(connection);
  const int system_error = sqlite3_system_errno(connection);
  if ((result == SQLITE_IOERR || result == SQLITE_CANTOPEN) &&
      system_error != 0) {
    absl::StrAppend(&cause, ": ",
                    std::generic_category().message(system_error));
  }
  if (result == SQLITE_FULL ||
      (result == SQLITE_IOERR &&
       (system_error == ENOSPC || system_error == EDQUOT ||
        system_error == EFBIG))) {
    return absl::ResourceExhaustedError(cause);
  }
  return result == SQLITE_CORRUPT || result == SQLITE_NOTADB
             ? absl::DataLossError(cause)
             : absl::InternalError(cause);
}

// SQLite takes a null pointer for NULL.
const char* StartOf(std::string_view bytes) {
  return bytes.empty() ? "" : bytes.data();
}

absl::Status RunScript(sqlite3* connection, const std::string& script) {
  return SqliteStatus(connection, sqlite3_exec(connection, script.c_str(),
                                               nullptr, nullptr, nullptr));
}

}  // namespace

int64_t SqlRow::Number(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string_view SqlRow::Bytes(int column) const {
  const void* bytes = sqlite3_column_blob(statement_, column);
  return {static_cast<const char*>(bytes),
          static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

absl::Status Sql::Query(const char* statement, Cells cells,
                        absl::FunctionRef<absl::Status(const SqlRow&)> on_row) {
  auto check = [this](int result) {
    return WithPrefix(SqliteStatus(connection_, result),
                      "the coordinator's database");
  };
  sqlite3_stmt* prepared = nullptr;
  RETURN_IF_ERROR(check(
      sqlite3_prepare_v2(connection_, statement, -1, &prepared, nullptr)));
  const absl::Cleanup finalize = [prepared] { sqlite3_finalize(prepared); };
  int position = 0;
  const auto bind = absl::Overload(
      [&](int64_t number) {
        return sqlite3_bind_int64(prepared, ++position, number);
      },
      [&](std::string_view text) {
        return sqlite3_bind_text64(prepared, ++position, StartOf(text),
                                   text.size(), SQLITE_STATIC, SQLITE_UTF8);
      },
      [&](Blob blob) {
        return sqlite3_bind_blob64(prepared, ++position, StartOf(blob.bytes),
                                   blob.bytes.size(), SQLITE_STATIC);
      });
  for (const auto& cell : cells) RETURN_IF_ERROR(check(std::visit(bind, cell)));
  while (true) {
    const int result = sqlite3_step(prepared);
    if (result != SQLITE_ROW) return check(result);
    RETURN_IF_ERROR(on_row(SqlRow(prepared)));
  }
}

absl::Status Sql::Run(const char* statement, Cells cells) {
  return Query(statement, cells,
               [](const SqlRow&) { return absl::OkStatus(); });
}

absl::StatusOr<int64_t> Sql::Number(const char* statement, Cells cells) {
  int64_t number = 0;
  RETURN_IF_ERROR(
      Query(statement, cells, [&](const SqlRow& row) -> absl::Status {
        number = row.Number(0);
        return absl::OkStatus();
      }));
  return number;
}

void Database::Close::operator()(sqlite3* connection) const {
  sqlite3_close(connection);
}

Database::Database(const std::filesystem::path& file, int32_t application_id,
                   absl::Span<const char* const> migrations) {
  absl::Status status = WithPrefix(Open(file), "the coordinator's database");
  status_ = status.ok() ? Migrate(application_id, migrations) : status;
  if (status_.ok()) return;
  connection_.reset();
  lock_ = FileDescriptor();
}

absl::Status Database::Open(const std::filesystem::path& file) {
  const std::filesystem::path folder = file.parent_path();
  RETURN_IF_ERROR(MakeFolder(folder));
  // On the folder, since SQLite has locks of its own on the file.
  lock_ = FileDescriptor(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
  if (!lock_.is_open() || flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    return errno == EWOULDBLOCK
               ? absl::InternalError("another coordinator has it open")
               : absl::ErrnoToStatus(errno, "cannot lock its folder");
  }
  // SQLite would let everyone read it. Its other files follow this one.
  if (!FileDescriptor(
           open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR))
           .is_open()) {
    return absl::ErrnoToStatus(errno, "cannot open it");
  }
  sqlite3* connection = nullptr;
  const int result =
      sqlite3_open_v2(std::filesystem::absolute(file).c_str(), &connection,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  RETURN_IF_ERROR(SqliteStatus(connection, result));
  return SqliteStatus(connection,
                      sqlite3_busy_timeout(connection, kBusyTimeoutMs));
}

absl::Status Database::Migrate(int32_t application_id,
                               absl::Span<const char* const> migrations) {
  Sql sql(connection_.get());
  ASSIGN_OR_RETURN(const int64_t owner, sql.Number("PRAGMA application_id"));
  ASSIGN_OR_RETURN(const int64_t version, sql.Number("PRAGMA user_version"));
  ASSIGN_OR_RETURN(const int64_t tables,
                   sql.Number("SELECT count(*) FROM sqlite_schema"));
  const bool is_new = owner == 0 && version == 0 && tables == 0;
  if (!is_new && (owner != application_id || version < 1)) {
    return absl::DataLossError(
        "the coordinator's database is a file of another program");
  }
  if (version > std::ssize(migrations)) {
    return absl::UnimplementedError(absl::StrCat(
        "the coordinator's database has version ", version,
        ", and this release reads up to version ", migrations.size()));
  }
  // So that what is deleted leaves the file.
  if (is_new) {
    RETURN_IF_ERROR(sql.Run("PRAGMA auto_vacuum = FULL"));
  }
  for (const char* setting :
       {"PRAGMA journal_mode = WAL", "PRAGMA journal_size_limit = 8388608",
        "PRAGMA secure_delete = FAST", "PRAGMA foreign_keys = ON"}) {
    RETURN_IF_ERROR(sql.Run(setting));
  }
  if (version == std::ssize(migrations)) return absl::OkStatus();
  return Write(Survives::kLossOfPower, [&](Sql&) {
    std::string script;
    for (const char* each : migrations.subspan(version)) script += each;
    absl::StrAppend(&script, "PRAGMA application_id = ", application_id,
                    "; PRAGMA user_version = ", migrations.size(), ";");
    return WithPrefix(RunScript(connection_.get(), script),
                      "the coordinator's database");
  });
}

absl::Status Database::Transact(const char* begin, Work work) {
  Sql sql(connection_.get());
  RETURN_IF_ERROR(sql.Run(begin));
  absl::Status status = work(sql);
  if (status.ok()) status = sql.Run("COMMIT");
  // After some errors SQLite has rolled back by itself.
  if (!status.ok()) sql.Run("ROLLBACK").IgnoreError();
  return status;
}

absl::Status Database::Read(Work work) {
  RETURN_IF_ERROR(status_);
  absl::MutexLock lock(mutex_);
  return Transact("BEGIN", work);
}

absl::Status Database::Write(Survives survives, Work work) {
  RETURN_IF_ERROR(status_);
  absl::MutexLock lock(mutex_);
  RETURN_IF_ERROR(Sql(connection_.get())
                      .Run(survives == Survives::kLossOfPower
                               ? "PRAGMA synchronous = FULL"
                               : "PRAGMA synchronous = NORMAL"));
  return Transact("BEGIN IMMEDIATE", work);
}

}  // namespace insitu
