#include "common/audit/audit_log.h"

#include <cerrno>
#include <utility>

#include "absl/log/log.h"
#include "absl/memory/memory.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr absl::Duration kIdleSyncInterval = absl::Milliseconds(500);

absl::Status SyncError() {
  return absl::ErrnoToStatus(errno == 0 ? EIO : errno, "cannot sync its file");
}

}  // namespace

AuditLog::AuditLog(std::filesystem::path folder, AuditOpening opening,
                   AuditLogOptions options)
    : opening_(std::move(opening)),
      options_(std::move(options)),
      segment_(std::move(folder)) {}

absl::StatusOr<std::unique_ptr<AuditLog>> AuditLog::Open(
    std::filesystem::path folder, AuditOpening opening,
    AuditLogOptions options) {
  auto log = absl::WrapUnique(
      new AuditLog(std::move(folder), std::move(opening), std::move(options)));
  {
    absl::MutexLock lock(log->writing_);
    RETURN_IF_ERROR(log->BeginSegment("start"));
  }
  log->thread_ = std::thread(&AuditLog::CommitUntilStopped, log.get());
  return log;
}

AuditLog::~AuditLog() {
  if (!thread_.joinable()) return;
  {
    absl::MutexLock lock(queueing_);
    queue_.emplace_back().record.set_stopped(true);
    is_stopping_ = true;
  }
  thread_.join();
}

AuditLog::Receipt AuditLog::Commit(
    AuditRecord record, std::shared_ptr<const AuditRecord> stage_text) {
  Queued queued = {std::move(record), std::move(stage_text)};
  Receipt receipt = queued.receipt.get_future();
  absl::MutexLock lock(queueing_);
  if (queue_.size() < options_.max_queued) {
    queue_.push_back(std::move(queued));
  } else {
    ++unrecorded_;
    queued.receipt.set_value(
        absl::ResourceExhaustedError("too many records wait for the disk"));
  }
  return receipt;
}

absl::Status AuditLog::Write(AuditRecord record) {
  absl::MutexLock lock(writing_);
  RETURN_IF_ERROR(problem_);
  RETURN_IF_ERROR(Spoil(segment_.CheckFile()));
  needs_sync_ = true;
  return Spoil(segment_.Append(record));
}

void AuditLog::CommitUntilStopped() {
  const absl::Condition has_records(
      +[](std::vector<Queued>* queue) { return !queue->empty(); }, &queue_);
  for (bool is_last = false; !is_last;) {
    std::vector<Queued> batch;
    {
      absl::MutexLock lock(queueing_);
      queueing_.AwaitWithTimeout(has_records, kIdleSyncInterval);
      batch.swap(queue_);
      is_last = is_stopping_;
    }
    absl::Status status;
    if (!batch.empty()) {
      absl::MutexLock lock(writing_);
      status = WriteBatch(batch);
    }
    status.Update(Sync());
    if (!status.ok()) unrecorded_ += batch.size();
    for (Queued& queued : batch) {
      queued.receipt.set_value(
          status.ok() ? absl::StatusOr<uint64_t>(queued.record.number())
                      : status);
    }
  }
}

absl::Status AuditLog::WriteBatch(std::vector<Queued>& batch) {
  if (problem_.ok()) {
    RETURN_IF_ERROR(Spoil(segment_.CheckFile()));
  }
  if (!problem_.ok() || segment_.bytes() >= options_.segment_bytes) {
    // The new segment must not outlast the records that it follows.
    if (std::exchange(needs_sync_, false) &&
        options_.sync(segment_.descriptor()) != 0) {
      return Spoil(SyncError());
    }
    RETURN_IF_ERROR(
        Spoil(BeginSegment(problem_.ok() ? "rollover" : "recovery")));
  }
  needs_sync_ = true;
  for (Queued& queued : batch) {
    if (queued.stage_text != nullptr &&
        structures_.insert(queued.stage_text->stage_text().structure())
            .second) {
      AuditRecord text = *queued.stage_text;
      RETURN_IF_ERROR(Spoil(segment_.Append(text)));
    }
    RETURN_IF_ERROR(Spoil(segment_.Append(queued.record)));
  }
  return absl::OkStatus();
}

absl::Status AuditLog::BeginSegment(const std::string& reason) {
  AuditOpening opening = opening_;
  opening.set_reason(reason);
  opening.set_problem(problem_.message());
  const uint64_t unrecorded = unrecorded_;
  opening.set_unrecorded(unrecorded);
  RETURN_IF_ERROR(segment_.Begin(std::move(opening)));
  LOG_IF(INFO, !problem_.ok()) << "the audit log can be written again";
  unrecorded_ -= unrecorded;
  problem_ = absl::OkStatus();
  structures_.clear();
  return absl::OkStatus();
}

absl::Status AuditLog::Sync() {
  int descriptor = -1;
  {
    absl::MutexLock lock(writing_);
    if (!std::exchange(needs_sync_, false)) return absl::OkStatus();
    descriptor = segment_.descriptor();
  }
  if (options_.sync(descriptor) == 0) return absl::OkStatus();
  absl::Status error = SyncError();
  absl::MutexLock lock(writing_);
  return Spoil(std::move(error));
}

absl::Status AuditLog::Spoil(absl::Status status) {
  if (!status.ok() && problem_.ok()) {
    LOG(ERROR)
        << "the audit log cannot be written, so nothing will leave the site: "
        << status.message();
    problem_ = status;
  }
  return status;
}

}  // namespace insitu
