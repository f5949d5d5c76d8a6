#include "server/coordinator/store/step_journal.h"

#include <utility>

#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

void LogJournalFailure(const absl::Status& status) {
  LOG_IF_EVERY_N_SEC(WARNING, !status.ok(), 60)
      << "procedures may have to repeat steps after a restart: "
      << status.message();
}

}  // namespace

StepJournals::StepJournals(Database& database) : database_(database) {
  if (!database_.status().ok()) return;
  LogJournalFailure(database_.Read([this](Sql& sql) {
    return sql.Query(
        "SELECT journal, max(written_ms) FROM steps GROUP BY journal", {},
        [this](const SqlRow& row) {
          absl::MutexLock lock(mutex_);
          unclaimed_.emplace(row.Bytes(0), absl::FromUnixMillis(row.Number(1)));
          return absl::OkStatus();
        });
  }));
}

std::unique_ptr<StepJournal> StepJournals::Open(const std::string& name) {
  absl::MutexLock lock(mutex_);
  if (!database_.status().ok() || !open_.insert(name).second) return nullptr;
  return std::make_unique<StepJournal>(*this, name, unclaimed_.erase(name) > 0);
}

void StepJournals::DeleteUnclaimed(absl::Time written_before) {
  std::set<std::string> names;
  {
    absl::MutexLock lock(mutex_);
    for (const auto& [name, written] : unclaimed_) {
      if (written < written_before) names.insert(name);
    }
    for (const std::string& name : names) unclaimed_.erase(name);
  }
  for (const std::string& name : names) Delete(name);
}

void StepJournals::Delete(const std::string& name) {
  LogJournalFailure(database_.Write(
      Database::Survives::kCrashOfProcess, [&](Sql& sql) -> absl::Status {
        return sql.Run("DELETE FROM steps WHERE journal = ?", {name});
      }));
}

StepJournal::~StepJournal() {
  if (!owner_.keeps_all_ && (is_resumed_ || bytes_ > 0)) owner_.Delete(name_);
  absl::MutexLock lock(owner_.mutex_);
  owner_.open_.erase(name_);
}

std::optional<Outcome> StepJournal::Find(const std::string& step) {
  std::optional<Outcome> found;
  if (!is_resumed_) return found;
  LogJournalFailure(owner_.database_.Read([&](Sql& sql) -> absl::Status {
    return sql.Query("SELECT outcome FROM steps WHERE journal = ? AND step = ?",
                     {name_, step}, [&](const SqlRow& row) -> absl::Status {
                       ASSIGN_OR_RETURN(found, Outcome::Parse(row.Bytes(0)));
                       bytes_ += std::ssize(row.Bytes(0));
                       return absl::OkStatus();
                     });
  }));
  return found;
}

void StepJournal::Record(const std::string& step, const Outcome& outcome) {
  const absl::StatusOr<std::string> bytes =
      outcome.Serialise(kMaxBytes - bytes_);
  if (!bytes.ok()) return LogJournalFailure(bytes.status());
  bytes_ += std::ssize(*bytes);
  LogJournalFailure(owner_.database_.Write(
      Database::Survives::kCrashOfProcess, [&](Sql& sql) -> absl::Status {
        return sql.Run(
            "INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?)",
            {name_, step, absl::ToUnixMillis(absl::Now()), Sql::Blob{*bytes}});
      }));
}

}  // namespace insitu
