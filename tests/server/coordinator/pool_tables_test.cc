#include <future>
#include <memory>
#include <vector>

#include "server/coordinator/pool/file_columns.h"
#include "server/coordinator/pool/task_queues.h"
#include "tests/server/coordinator/pool_fixture.h"

namespace insitu {
namespace {

using Kind = ColumnKind;
using Step = internal::OutputStep;

absl::StatusOr<std::vector<ColumnSchema>> Joined(
    const std::vector<std::vector<ColumnSchema>>& files) {
  FileColumns whole;
  for (size_t i = 0; i < files.size(); ++i) {
    RETURN_IF_ERROR(whole.Add(absl::StrCat("file", i), files[i]));
  }
  return whole.columns();
}

TEST(FileColumnsTest, MatchesByNameAndWidens) {
  EXPECT_THAT(Joined({{{"a", Kind::kInteger, "int32"},
                       {"b", Kind::kNull, "null"},
                       {"c", Kind::kFloat, "float"},
                       {"d", Kind::kInteger, "uint8"}},
                      {{"d", Kind::kInteger, "int8"},
                       {"c", Kind::kNull, "null"},
                       {"b", Kind::kString, "large_string"},
                       {"a", Kind::kFloat, "float"}}})
                  .value(),
              ElementsAre(ColumnSchema{"a", Kind::kFloat, "double"},
                          ColumnSchema{"b", Kind::kString, "large_string"},
                          ColumnSchema{"c", Kind::kFloat, "float"},
                          ColumnSchema{"d", Kind::kInteger, "int64"}));
}

TEST(FileColumnsTest, NamesBothFilesAndTheColumn) {
  const ColumnSchema time = {"t", Kind::kTimestamp, "timestamp[us]"};
  const ColumnSchema text = {"s", Kind::kString, "string"};
  const auto differ = [](const std::string& words) {
    return StatusIs(StatusCode::kFailedPrecondition, HasSubstr(words));
  };
  EXPECT_THAT(Joined({{time, text}, {time}}),
              differ("`s` is in file0 but not in file1"));
  EXPECT_THAT(Joined({{time}, {time, text}}),
              differ("`s` is in file1 but not in file0"));
  EXPECT_THAT(
      Joined({{{"s", Kind::kNull}}, {text}, {{"s", Kind::kBool, "bool"}}}),
      differ("`s` holds text (string) in file1 but booleans (bool) in file2"));
  EXPECT_THAT(
      Joined({{time}, {{"t", Kind::kTimestamp, "timestamp[us, tz=UTC]"}}}),
      differ("in file0 but timestamps (timestamp[us, tz=UTC]) in file1"));
}

class PoolTableTest : public PoolTest {
 protected:
  // Every pattern matches /a and /b, and every file has two partitions.
  static Action ServeFiles(const Request& request, Reply& reply) {
    if (request.has_list()) {
      reply.add_files()->set_path("/a");
      reply.add_files()->set_path("/b");
    } else if (request.has_inspect()) {
      ToProto({"x", Kind::kInteger}, *reply.mutable_layout()->add_columns());
      for (int64_t rows : {2, 1}) {
        internal::FilePart& part = *reply.mutable_layout()->add_parts();
        *part.mutable_file() = request.inspect().file();
        part.set_rows(rows);
      }
    }
    return Action::kAnswer;
  }

  FakePoolWorker& JoinFor(const std::string& name, const std::string& analyst) {
    internal::PoolHello hello;
    hello.set_is_private(true);
    hello.set_analyst(analyst);
    return Join(name, ServeFiles, hello);
  }

  absl::StatusOr<PoolDataRef> OpenPinned(const Strings& workers) {
    v1::OpenFilesRequest request;
    for (const std::string& worker : workers) {
      request.add_pinned()->set_worker(worker);
      request.mutable_pinned()->rbegin()->set_path("/own");
    }
    return pool_->OpenFiles(request, context_);
  }

  // `on_task` is the script for tasks. Steps are recorded.
  FakePoolWorker& JoinWriter(const std::string& name,
                             const FakePoolWorker::Script& on_task) {
    return Join(name, [this, on_task](const Request& request, Reply& reply) {
      if (!request.has_output()) return on_task(request, reply);
      steps_.push_back(request.output());
      return Action::kAnswer;
    });
  }
  absl::StatusOr<int64_t> Write(const PoolPass& pass) {
    return pool_->Write(pass, {}, {}, context_, report_);
  }
  std::vector<Step::Kind> StepKinds() const {
    std::vector<Step::Kind> kinds;
    kinds.reserve(steps_.size());
    for (const Step& step : steps_) kinds.push_back(step.kind());
    return kinds;
  }

  std::vector<Step> steps_;
};

TEST_F(PoolTableTest, OpensEachMatchOnceWithALastingFingerprint) {
  Join("a", ServeFiles);
  v1::OpenFilesRequest request;
  request.add_patterns("/*");
  request.add_patterns("/?");
  const PoolDataRef table = pool_->OpenFiles(request, context_).value();
  EXPECT_EQ(table->rows.count, 6);
  EXPECT_EQ(table->rows.partitions, (Rows{2, 1, 2, 1}));
  EXPECT_EQ(pool_->OpenFiles(request, context_).value()->fingerprint,
            table->fingerprint);
  request.mutable_options()->set_decimal(",");
  EXPECT_NE(pool_->OpenFiles(request, context_).value()->fingerprint,
            table->fingerprint);
}

TEST_F(PoolTableTest, APrivateWorkerGetsOnlyWhatIsPinnedToIt) {
  JoinFor("own", "ann");
  EXPECT_FALSE(pool_->HasWorkers());
  Join("shared");
  ASSERT_THAT(Compute(PassOver(4)), IsOk());
  EXPECT_EQ(Reported(&Report::partitions), (Counts{{"shared", 4}}));
  clock_.runs = true;
  ASSERT_THAT(Compute(PassOver(OpenPinned({"own"}).value())), IsOk());
  EXPECT_EQ(Reported(&Report::partitions), (Counts{{"own", 2}}));
}

TEST_F(PoolTableTest, AnotherAnalystsWorkerSeemsNotToExist) {
  const absl::Status absent = OpenPinned({"own"}).status();
  EXPECT_EQ(DetailOf(absent).rule, "partitions_lost");
  JoinFor("own", "bob");
  EXPECT_EQ(OpenPinned({"own"}).status(), absent);
  EXPECT_EQ(pool_->Workers("ann").size(), 0U);
  EXPECT_EQ(pool_->Workers("bob").size(), 1U);
}

TEST_F(PoolTableTest, PinnedRowsGoWithTheirWorkerAndSoDoesWhatFollows) {
  FakePoolWorker& own = JoinFor("own", "ann");
  Join("shared");
  const PoolDataRef table = OpenPinned({"own"}).value();
  const PoolDataRef persisted = Persist(PassOver(table));
  own.Die();
  JoinFor("own", "ann");
  for (const PoolDataRef& data : {table, persisted}) {
    const absl::Status lost = Compute(PassOver(data)).status();
    EXPECT_THAT(lost, StatusIs(StatusCode::kUnavailable, HasSubstr("`own`")));
    EXPECT_EQ(DetailOf(lost).rule, "partitions_lost");
  }
}

TEST_F(PoolTableTest, RowsThatArePinnedApartDoNotLineUp) {
  JoinFor("one", "ann");
  JoinFor("two", "ann");
  PoolPass pass = PassOver(OpenPinned({"one"}).value());
  pass.leaves.push_back(PassOver(OpenPinned({"two"}).value()).leaves[0]);
  EXPECT_THAT(Compute(pass), StatusIs(StatusCode::kInvalidArgument,
                                      HasSubstr("different pool workers")));
}

TEST_F(PoolTableTest, CommitsTheFilesOfTheTriesThatFinished) {
  std::map<int64_t, std::string> files_by_rows;
  Strings lost_files;
  FakePoolWorker& a = JoinWriter("a", [&](const Request& request, Reply&) {
    lost_files.push_back(request.task().write().file());
    return Action::kDie;
  });
  JoinWriter("b", [&](const Request& request, Reply&) {
    files_by_rows[request.task().rows()] = request.task().write().file();
    return Action::kAnswer;
  });
  PoolPass pass = PassOver(3);
  pass.partition_rows = {3, 0, 1, 2};
  ASSERT_EQ(Write(pass).value(), 6);
  a.WaitUntilGone();
  ASSERT_THAT(StepKinds(), ElementsAre(Step::KIND_BEGIN, Step::KIND_COMMIT));
  EXPECT_THAT(steps_[1].files(), ElementsAre(files_by_rows[3], files_by_rows[1],
                                             files_by_rows[2]));
  EXPECT_NE(lost_files.at(0), files_by_rows[3]);
}

TEST_F(PoolTableTest, ACancelledWriteIsAborted) {
  JoinWriter("a", [&](const Request&, Reply&) {
    stop_.Cancel();
    return Action::kAnswer;
  });
  EXPECT_THAT(Write(PassOver(1)), StatusIs(StatusCode::kCancelled));
  EXPECT_THAT(StepKinds(), ElementsAre(Step::KIND_BEGIN, Step::KIND_ABORT));
}

TEST_F(PoolTableTest, ACommitPastTheTimeoutIsReportedAndNotCrossedByAnAbort) {
  const StopToken stop(clock_.TimeNow() + absl::Seconds(60), clock_);
  const JobContext context = {
      .cluster = sites_, .clock = clock_, .stop = stop, .analyst = "ann"};
  absl::Notification aborted;
  FakePoolWorker& slow = Join("slow", [&](const Request& request, Reply&) {
    if (request.output().kind() == Step::KIND_ABORT) aborted.Notify();
    return request.output().kind() == Step::KIND_COMMIT ? Action::kHold
                                                        : Action::kAnswer;
  });
  auto job = std::async(std::launch::async, [&] {
    return pool_->Write(PassOver(1), {}, {}, context, report_);
  });
  slow.WaitForHeld(1);
  clock_.runs = true;
  EXPECT_THAT(
      job.get(),
      StatusIs(StatusCode::kDeadlineExceeded,
               HasSubstr(
                   "may still appear, complete: the commit was sent to slow")));
  slow.WaitForCancellations(1);
  EXPECT_FALSE(aborted.HasBeenNotified());
  slow.Release(1);
  aborted.WaitForNotification();
  slow.Die();
}

TEST_F(PoolTableTest, AWorkerIsSentNoMoreThanItQueues) {
  internal::PoolHello hello;
  hello.set_threads(2);
  Join("a", Hold, hello);
  PoolMember& member = *members_.List().at(0);
  while (member.Admits(nullptr) && member.open_requests() <= 1024) {
    ASSERT_THAT(member.Send({}, nullptr), IsOk());
  }
  EXPECT_LE(member.open_requests(), 1024U);
}

TEST_F(PoolTableTest, ALongPlacementHeedsACancellation) {
  Join("a");
  const RequestWork work({.tasks = 5000});
  const PoolWork::Traits traits = work.traits();
  stop_.Cancel();
  EXPECT_THAT(TaskQueues(work, traits, stop_).Place(members_.List()),
              StatusIs(StatusCode::kCancelled));
}

TEST_F(PoolTableTest, APinnedTableIsNotNamedByItsFiles) {
  JoinFor("own", "ann");
  EXPECT_EQ(OpenPinned({"own"}).value()->name, "the Spark DataFrame");
}

}  // namespace
}  // namespace insitu
