#include "server/coordinator/store/schema.h"

#include <array>

namespace insitu {
namespace {

constexpr int32_t kApplicationId = 0x696e7363;  // "insc"

// A released script never changes; a new version adds one.
constexpr std::array kMigrations = {R"sql(
  CREATE TABLE members (
    name TEXT PRIMARY KEY,
    registration BLOB NOT NULL  -- insitu.v1.Registration
  ) STRICT;
  CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    analyst TEXT NOT NULL,
    name TEXT NOT NULL,
    session TEXT NOT NULL,
    certificates TEXT NOT NULL,  -- The analyst's chain, in PEM.
    has_ended INTEGER NOT NULL,
    bytes INTEGER NOT NULL,  -- What counts against the analyst's quota.
    starts INTEGER NOT NULL,
    furthest_step INTEGER NOT NULL,
    fruitless_starts INTEGER NOT NULL,
    summary BLOB NOT NULL,  -- insitu.v1.JobSummary
    UNIQUE (analyst, name)
  ) STRICT;
  -- Apart from `jobs`, since an update writes its whole row again.
  CREATE TABLE job_contents (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    -- insitu.internal.JobInput until the job ends, then insitu.v1.JobStatus.
    content BLOB NOT NULL
  ) STRICT;
  CREATE TABLE steps (
    journal TEXT NOT NULL,
    step TEXT NOT NULL,
    written_ms INTEGER NOT NULL,  -- Since 1970.
    outcome BLOB NOT NULL,  -- insitu.v1.JobStatus
    PRIMARY KEY (journal, step)
  ) STRICT;
)sql"};

}  // namespace

Database OpenCoordinatorDatabase(const std::filesystem::path& folder) {
  return {folder / "coordinator.db", kApplicationId, kMigrations};
}

}  // namespace insitu
