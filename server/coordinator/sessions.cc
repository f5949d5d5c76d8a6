#include "server/coordinator/sessions.h"

#include <algorithm>

#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr size_t kMaxNameBytes = 256;
// Empty values must not be free, or there could be any number of them.
constexpr int64_t kUploadOverheadBytes = 1024;
constexpr int64_t kBytesPerPartitionOrColumn = 256;

}  // namespace

absl::Status Sessions::CheckName(const std::string& name) {
  if (name.size() <= kMaxNameBytes) return absl::OkStatus();
  return PlanError("a session's or job's name is longer than ", kMaxNameBytes,
                   " bytes");
}

Sessions::Session* Sessions::Find(const SessionId& id) {
  auto found = sessions_.find(id);
  if (found == sessions_.end()) return nullptr;
  found->second.last_used = clock_.TimeNow();
  return &found->second;
}

absl::StatusOr<Sessions::Session*> Sessions::FindOrStart(const SessionId& id) {
  if (Session* session = Find(id)) return session;
  RETURN_IF_ERROR(CheckName(id.name));
  EraseIdle();
  size_t held = 0;
  for (auto entry = sessions_.lower_bound({id.analyst});
       entry != sessions_.end() && entry->first.analyst == id.analyst;
       ++entry) {
    ++held;
  }
  if (held >= kMaxSessionsPerAnalyst) {
    return absl::ResourceExhaustedError(
        absl::StrCat("you already have ", kMaxSessionsPerAnalyst,
                     " sessions at the coordinator; close some"));
  }
  return &(sessions_[id] = {.last_used = clock_.TimeNow()});
}

void Sessions::Free(Session& session, uint64_t id) {
  auto upload = session.uploads.extract(id);
  if (!upload.empty()) upload_bytes_ -= upload.mapped().bytes;
}

Sessions::Entry Sessions::Erase(Entry entry) {
  for (const auto& [id, upload] : entry->second.uploads) {
    upload_bytes_ -= upload.bytes;
  }
  for (const auto& [id, held] : entry->second.models)
    upload_bytes_ -= held.bytes;
  for (const auto& job : entry->second.jobs) job->stop.Cancel();
  return sessions_.erase(entry);
}

void Sessions::EraseIdle() {
  const absl::Time now = clock_.TimeNow();
  for (auto entry = sessions_.begin(); entry != sessions_.end();) {
    Session& session = entry->second;
    if (std::ranges::any_of(session.jobs, [](const auto& job) {
          return job->watchers > 0 ||
                 (job->may_pause && !job->done.HasBeenNotified());
        })) {
      session.last_used = now;
    }
    entry = now - session.last_used > lease_ ? Erase(entry) : std::next(entry);
  }
}

absl::StatusOr<int64_t> Sessions::Charge(int64_t bytes) {
  bytes += kUploadOverheadBytes;
  if (upload_bytes_ + bytes > max_upload_bytes_) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "uploaded arrays and models would exceed the coordinator's ",
        max_upload_bytes_ >> 20, " MiB for them"));
  }
  upload_bytes_ += bytes;
  return bytes;
}

absl::Status Sessions::Add(const SessionId& session, uint64_t id,
                           Upload upload) {
  absl::MutexLock lock(mutex_);
  EraseIdle();
  ASSIGN_OR_RETURN(Session* const owner, FindOrStart(session));
  Free(*owner, id);
  ASSIGN_OR_RETURN(upload.bytes, Charge(upload.bytes));
  owner->uploads[id] = std::move(upload);
  return absl::OkStatus();
}

absl::Status Sessions::AddUpload(const SessionId& session, uint64_t id,
                                 Value value, int64_t bytes) {
  return Add(session, id, {std::move(value), bytes});
}

absl::Status Sessions::AddPoolData(const SessionId& session, uint64_t id,
                                   std::shared_ptr<const PoolDataInfo> data) {
  const int64_t bytes =
      (std::ssize(data->rows.partitions) + std::ssize(data->columns)) *
      kBytesPerPartitionOrColumn;
  return Add(session, id, {.bytes = bytes, .pool_data = std::move(data)});
}

absl::StatusOr<std::shared_ptr<const PoolDataInfo>> Sessions::FindPoolData(
    const SessionId& session, uint64_t id) {
  absl::MutexLock lock(mutex_);
  if (Session* owner = Find(session);
      owner && owner->uploads.contains(id) && owner->uploads[id].pool_data) {
    return owner->uploads[id].pool_data;
  }
  return absl::NotFoundError(absl::StrCat("the session has no pool data ", id));
}

absl::StatusOr<Value> Sessions::FindUpload(const SessionId& session,
                                           uint64_t id) {
  absl::MutexLock lock(mutex_);
  if (Session* owner = Find(session);
      owner && owner->uploads.contains(id) && !owner->uploads[id].pool_data) {
    return owner->uploads[id].value;
  }
  return absl::NotFoundError(absl::StrCat("the session has no upload ", id));
}

void Sessions::FreeUploads(const SessionId& session,
                           absl::Span<const uint64_t> ids) {
  absl::MutexLock lock(mutex_);
  if (Session* owner = Find(session)) {
    for (uint64_t id : ids) Free(*owner, id);
  }
}

absl::Status Sessions::AddModel(const SessionId& session, ModelRef model,
                                int64_t bytes) {
  absl::MutexLock lock(mutex_);
  EraseIdle();
  ASSIGN_OR_RETURN(Session* const owner, FindOrStart(session));
  const std::string id = model->id();
  if (owner->models.contains(id)) return absl::OkStatus();
  ASSIGN_OR_RETURN(bytes, Charge(bytes));
  owner->models[id] = {std::move(model), bytes};
  return absl::OkStatus();
}

absl::StatusOr<ModelRef> Sessions::FindModel(const SessionId& session,
                                             const std::string& id) {
  absl::MutexLock lock(mutex_);
  if (Session* owner = Find(session); owner && owner->models.contains(id))
    return owner->models[id].model;
  return absl::NotFoundError(absl::StrCat("the session has no model ", id));
}

void Sessions::FreeModel(const SessionId& session, const std::string& id) {
  absl::MutexLock lock(mutex_);
  if (Session* owner = Find(session); owner && owner->models.contains(id)) {
    upload_bytes_ -= owner->models.extract(id).mapped().bytes;
  }
}

absl::StatusOr<std::shared_ptr<Job>> Sessions::AddJob(
    const SessionId& session, std::shared_ptr<Job> job) {
  RETURN_IF_ERROR(CheckName(job->id));
  absl::MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(Session* const owner, FindOrStart(session));
  size_t delivered = 0;
  for (const auto& known : owner->jobs) {
    if (known->id == job->id) return known;
    delivered += known->delivered ? 1 : 0;
  }
  owner->jobs.remove_if([&](const auto& old) {
    const bool is_dropped = delivered >= kDeliveredJobsKept && old->delivered;
    delivered -= is_dropped ? 1 : 0;
    return is_dropped;
  });
  if (owner->jobs.size() >= kMaxJobsPerSession) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the session has ", kMaxJobsPerSession,
                     " jobs whose results it has not fetched"));
  }
  return owner->jobs.emplace_back(std::move(job));
}

absl::StatusOr<std::shared_ptr<Job>> Sessions::FindJob(const SessionId& session,
                                                       const std::string& id) {
  absl::MutexLock lock(mutex_);
  if (const Session* owner = Find(session)) {
    for (const auto& job : owner->jobs) {
      if (job->id == id) return job;
    }
  }
  return absl::NotFoundError("the session has no such job");
}

void Sessions::ForgetJob(const SessionId& session, const std::string& id) {
  absl::MutexLock lock(mutex_);
  if (Session* owner = Find(session)) {
    owner->jobs.remove_if([&](const auto& job) { return job->id == id; });
  }
}

void Sessions::Close(const SessionId& session) {
  absl::MutexLock lock(mutex_);
  auto found = sessions_.find(session);
  if (found != sessions_.end()) Erase(found);
}

void Sessions::CloseIdle() {
  absl::MutexLock lock(mutex_);
  EraseIdle();
}

void Sessions::CloseAll() {
  absl::MutexLock lock(mutex_);
  while (!sessions_.empty()) Erase(sessions_.begin());
}

}  // namespace insitu
