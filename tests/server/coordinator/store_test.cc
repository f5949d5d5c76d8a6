#include <sys/resource.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "common/base/errors.h"
#include "server/coordinator/store/job_store.h"
#include "server/coordinator/store/member_store.h"
#include "server/coordinator/store/schema.h"
#include "tests/support/matchers.h"
#include "tests/support/scratch_folder.h"

namespace insitu {
namespace {

using testing::HasSubstr;

constexpr std::array kVersions = {
    "CREATE TABLE t (x INTEGER); INSERT INTO t VALUES (7);",
    "ALTER TABLE t ADD y INTEGER; UPDATE t SET y = 2 * x;",
    "UPDATE t SET x = 0; UPDATE nowhere SET x = 1;"};

absl::StatusOr<int64_t> NumberIn(Database& database, const char* query) {
  int64_t number = 0;
  RETURN_IF_ERROR(database.Read([&](Sql& sql) -> absl::Status {
    ASSIGN_OR_RETURN(number, sql.Number(query));
    return absl::OkStatus();
  }));
  return number;
}

class StoreTest : public testing::Test {
 protected:
  Database AtVersion(size_t version, int32_t owner = 1) {
    return {folder_.path() / "t.db", owner,
            absl::MakeSpan(kVersions).first(version)};
  }

  static StoredJob Named(const std::string& name,
                         const std::string& analyst = "ann") {
    StoredJob job = {.analyst = analyst};
    job.summary.set_job(name);
    return job;
  }

  const ScratchFolder folder_;
};

TEST_F(StoreTest, AnOlderFileIsMigratedAndANewerOneRefused) {
  ASSERT_THAT(AtVersion(1).status(), IsOk());
  ASSERT_THAT(AtVersion(2).status(), IsOk());
  EXPECT_THAT(AtVersion(1).status(),
              StatusIs(StatusCode::kUnimplemented, HasSubstr("has version 2")));
  Database database = AtVersion(2);
  EXPECT_EQ(NumberIn(database, "SELECT y FROM t").value(), 14);
}

TEST_F(StoreTest, AMigrationThatFailsChangesNothing) {
  ASSERT_THAT(AtVersion(1).status(), IsOk());
  EXPECT_THAT(AtVersion(3).status(),
              StatusIs(StatusCode::kInternal, HasSubstr("nowhere")));
  Database database = AtVersion(1);
  EXPECT_EQ(NumberIn(database, "SELECT x FROM t").value(), 7);
}

TEST_F(StoreTest, AFileThatIsNotOursIsLeftAlone) {
  ASSERT_THAT(AtVersion(1, /*owner=*/2).status(), IsOk());
  EXPECT_THAT(AtVersion(1).status(),
              StatusIs(StatusCode::kDataLoss, HasSubstr("another program")));
  const std::string text(5000, 'x');
  const std::filesystem::path file = folder_.Write("t.db", text);
  EXPECT_THAT(AtVersion(1).status(), StatusIs(StatusCode::kDataLoss));
  EXPECT_EQ(std::filesystem::file_size(file), text.size());
}

TEST_F(StoreTest, OneProcessAtATimeHasItAndOnlyItsOwnerMayRead) {
  Database first = AtVersion(1);
  Database second = AtVersion(1);
  EXPECT_THAT(
      NumberIn(second, "SELECT x FROM t"),
      StatusIs(StatusCode::kInternal, HasSubstr("another coordinator")));
  using std::filesystem::perms;
  for (const char* name : {"t.db", "t.db-wal", "t.db-shm"}) {
    EXPECT_EQ(std::filesystem::status(folder_.path() / name).permissions(),
              perms::owner_read | perms::owner_write);
  }
}

// A crash leaves the files as they are at some moment, with the log's last
// record cut anywhere.
TEST_F(StoreTest, ATornLastRecordLosesNoEarlierJob) {
  const std::filesystem::path live = folder_.path() / "live";
  Database database = OpenCoordinatorDatabase(live);
  JobStore store(database);
  StoredJob first = Named("first");
  StoredJob second = Named("second");
  ASSERT_THAT(store.Add(first, "input"), IsOk());
  const auto acknowledged =
      std::filesystem::file_size(live / "coordinator.db-wal");
  ASSERT_THAT(store.Add(second, std::string(20'000, 'x')), IsOk());
  const auto whole = std::filesystem::file_size(live / "coordinator.db-wal");
  for (const auto size :
       {acknowledged + 1, (acknowledged + whole) / 2, whole - 1, whole}) {
    const std::filesystem::path copy = folder_.path() / std::to_string(size);
    std::filesystem::copy(live, copy);
    std::filesystem::resize_file(copy / "coordinator.db-wal", size);
    Database recovered = OpenCoordinatorDatabase(copy);
    JobStore jobs(recovered);
    EXPECT_EQ(jobs.ContentOf(jobs.Find("ann", "first").value().id).value(),
              "input");
    EXPECT_EQ(jobs.Find("ann", "second").ok(), size == whole);
  }
}

TEST_F(StoreTest, WhatAFullDiskRefusedOfASiteIsWrittenLater) {
  Database database = OpenCoordinatorDatabase(folder_.path());
  MemberStore members(database);
  v1::Registration registration;
  registration.set_name("north");
  registration.add_datasets()->set_name("visits");
  {
    rlimit limit = {};
    ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &limit), 0);
    const rlimit none = {0, limit.rlim_max};
    std::signal(SIGXFSZ, SIG_IGN);
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &none), 0);
    const absl::Cleanup restore = [&] { setrlimit(RLIMIT_FSIZE, &limit); };
    members.Save(registration);
  }
  EXPECT_THAT(members.Load({"north"}), testing::IsEmpty());
  members.SaveOutstanding();
  EXPECT_EQ(members.Load({"north"}).at(0).datasets(0).name(), "visits");
  EXPECT_THAT(members.Load({"south"}), testing::IsEmpty());
  EXPECT_THAT(members.Load({"north"}), testing::IsEmpty());
}

TEST_F(StoreTest, EachAnalystHasAQuotaThatRemovingGivesBack) {
  Database database = OpenCoordinatorDatabase(folder_.path());
  JobStore store(database);
  StoredJob large = Named("large");
  ASSERT_THAT(store.Add(large, ""), IsOk());
  auto fill = [&](const char* statement, int64_t amount) {
    ASSERT_THAT(database.Write(Database::Survives::kCrashOfProcess,
                               [&](Sql& sql) -> absl::Status {
                                 return sql.Run(statement, {amount});
                               }),
                IsOk());
  };
  fill("UPDATE jobs SET bytes = ?", JobStore::kMaxBytesPerAnalyst - 100);
  StoredJob next = Named("next");
  EXPECT_THAT(store.Add(next, std::string(101, 'x')),
              StatusIs(StatusCode::kResourceExhausted));
  ASSERT_THAT(store.Remove(large.id), IsOk());
  EXPECT_THAT(store.Add(next, std::string(101, 'x')), IsOk());
  EXPECT_THAT(store.ContentOf(large.id), StatusIs(StatusCode::kNotFound));

  fill(
      "WITH RECURSIVE n(i) AS (SELECT 2 UNION SELECT i + 1 FROM n WHERE i < ?) "
      "INSERT INTO jobs SELECT NULL, 'ann', i, '', '', 1, 0, 0, 0, 0, x'' FROM "
      "n",
      JobStore::kMaxJobsPerAnalyst);
  StoredJob more = Named("more");
  EXPECT_THAT(store.Add(more, ""), StatusIs(StatusCode::kResourceExhausted,
                                            HasSubstr("jobs remove")));
  StoredJob others = Named("next", "bob");
  EXPECT_THAT(store.Add(others, ""), IsOk());
}

}  // namespace
}  // namespace insitu
