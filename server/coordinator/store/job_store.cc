#include "server/coordinator/store/job_store.h"

#include <optional>
#include <utility>

#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr auto kAcknowledged = Database::Survives::kLossOfPower;

absl::StatusOr<int64_t> RoomIn(Sql& sql, const StoredJob& job) {
  ASSIGN_OR_RETURN(
      const int64_t used,
      sql.Number("SELECT sum(bytes) FROM jobs WHERE analyst = ? AND id != ?",
                 {job.analyst, job.id}));
  return JobStore::kMaxBytesPerAnalyst - used;
}

absl::Status PutContent(Sql& sql, int64_t id, std::string_view content) {
  RETURN_IF_ERROR(sql.Run("INSERT OR REPLACE INTO job_contents VALUES (?, ?)",
                          {id, Sql::Blob{content}}));
  return sql.Run("UPDATE jobs SET bytes = length(summary) + ? WHERE id = ?",
                 {std::ssize(content), id});
}

}  // namespace

absl::Status JobStore::Add(StoredJob& job, std::string_view input) {
  return database_.Write(kAcknowledged, [&](Sql& sql) -> absl::Status {
    ASSIGN_OR_RETURN(const int64_t room, RoomIn(sql, job));
    ASSIGN_OR_RETURN(const int64_t count,
                     sql.Number("SELECT count(*) FROM jobs WHERE analyst = ?",
                                {job.analyst}));
    const std::string summary = job.summary.SerializeAsString();
    if (count >= kMaxJobsPerAnalyst ||
        std::ssize(input) + std::ssize(summary) > room) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the coordinator keeps at most ", kMaxJobsPerAnalyst,
          " detached jobs of yours, with ", kMaxBytesPerAnalyst >> 20,
          " MiB; `insitu jobs remove` makes room"));
    }
    ASSIGN_OR_RETURN(
        job.id,
        sql.Number(
            "INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?, 0, 0, 0, 0, 0, ?) "
            "RETURNING id",
            {job.analyst, job.summary.job(), job.session, job.certificates,
             Sql::Blob{summary}}));
    return PutContent(sql, job.id, input);
  });
}

absl::Status JobStore::Update(absl::Span<const StoredJob* const> jobs) {
  return database_.Write(kAcknowledged, [&](Sql& sql) -> absl::Status {
    for (const StoredJob* job : jobs) {
      RETURN_IF_ERROR(
          sql.Run("UPDATE jobs SET starts = ?, furthest_step = ?, "
                  "fruitless_starts = ?, summary = ? WHERE id = ?",
                  {job->starts, job->furthest_step, job->fruitless_starts,
                   Sql::Blob{job->summary.SerializeAsString()}, job->id}));
    }
    return absl::OkStatus();
  });
}

absl::Status JobStore::End(const StoredJob& job, std::string_view outcome) {
  return database_.Write(kAcknowledged, [&](Sql& sql) -> absl::Status {
    RETURN_IF_ERROR(
        sql.Run("UPDATE jobs SET has_ended = 1, summary = ? WHERE id = ?",
                {Sql::Blob{job.summary.SerializeAsString()}, job.id}));
    return PutContent(sql, job.id, outcome);
  });
}

absl::Status JobStore::Remove(int64_t id) {
  return database_.Write(kAcknowledged, [&](Sql& sql) -> absl::Status {
    return sql.Run("DELETE FROM jobs WHERE id = ?", {id});
  });
}

absl::Status JobStore::Select(std::string_view condition, Sql::Cells cells,
                              absl::FunctionRef<void(StoredJob)> visit) {
  const std::string statement = absl::StrCat(
      "SELECT id, analyst, session, certificates, furthest_step, "
      "fruitless_starts, "
      "summary, name, starts FROM jobs WHERE ",
      condition, " ORDER BY id");
  return database_.Read([&](Sql& sql) -> absl::Status {
    return sql.Query(
        statement.c_str(), cells, [&](const SqlRow& row) -> absl::Status {
          StoredJob job = {.id = row.Number(0),
                           .analyst = std::string(row.Bytes(1)),
                           .session = std::string(row.Bytes(2)),
                           .certificates = std::string(row.Bytes(3)),
                           .starts = row.Number(8),
                           .furthest_step = row.Number(4),
                           .fruitless_starts = row.Number(5)};
          if (!job.summary.ParseFromString(row.Bytes(6))) {
            // It must not hide the other jobs, and must be possible to remove.
            job.summary.Clear();
            job.summary.set_job(row.Bytes(7));
            job.summary.set_state(v1::JOB_STATE_FAILED);
            job.summary.mutable_error()->set_code(
                static_cast<int>(absl::StatusCode::kDataLoss));
            job.summary.mutable_error()->set_message(
                "the coordinator's database has a damaged record of the job");
          }
          visit(std::move(job));
          return absl::OkStatus();
        });
  });
}

absl::StatusOr<StoredJob> JobStore::Find(const std::string& analyst,
                                         const std::string& name) {
  std::optional<StoredJob> found;
  RETURN_IF_ERROR(Select("analyst = ? AND name = ?", {analyst, name},
                         [&](StoredJob job) { found = std::move(job); }));
  if (found) return *std::move(found);
  return absl::NotFoundError(
      "you have no detached job of that name; `insitu jobs list` shows yours");
}

absl::StatusOr<std::string> JobStore::ContentOf(int64_t id) {
  absl::StatusOr<std::string> content =
      absl::NotFoundError("the job has been removed");
  RETURN_IF_ERROR(database_.Read([&](Sql& sql) -> absl::Status {
    return sql.Query("SELECT content FROM job_contents WHERE job = ?", {id},
                     [&](const SqlRow& row) -> absl::Status {
                       content = std::string(row.Bytes(0));
                       return absl::OkStatus();
                     });
  }));
  return content;
}

absl::StatusOr<int64_t> JobStore::RoomFor(const StoredJob& job) {
  int64_t room = 0;
  RETURN_IF_ERROR(database_.Read([&](Sql& sql) -> absl::Status {
    ASSIGN_OR_RETURN(room, RoomIn(sql, job));
    return absl::OkStatus();
  }));
  return room;
}

absl::Status JobStore::ForEachOf(const std::string& analyst,
                                 absl::FunctionRef<void(StoredJob)> visit) {
  return Select("analyst = ?", {analyst}, visit);
}

absl::StatusOr<std::vector<StoredJob>> JobStore::Unfinished() {
  std::vector<StoredJob> jobs;
  RETURN_IF_ERROR(Select("NOT has_ended", {}, [&](StoredJob job) {
    jobs.push_back(std::move(job));
  }));
  return jobs;
}

}  // namespace insitu
