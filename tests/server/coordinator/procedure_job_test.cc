// What happens between a procedure's steps, with real sites.
#include "server/coordinator/procedure_job.h"

#include <cmath>
#include <filesystem>
#include <list>

#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "google/protobuf/util/json_util.h"
#include "server/coordinator/store/schema.h"
#include "server/coordinator/store/step_journal.h"
#include "tests/support/matchers.h"
#include "tests/support/piped_site.h"
#include "tests/support/scratch_folder.h"

namespace insitu {
namespace {

class ProcedureJobTest : public testing::Test {
 protected:
  ProcedureJobTest() {
    for (const std::string name : {"a", "b"}) {
      WorkerConfig config = {
          .name = name, .cache_bytes = 1 << 20, .state = folder_.path() / name};
      config.datasets["t"] = {{folder_.Write(name + ".csv", "x\n1\n2\n6\n")},
                              {.mode = Policy::Mode::kPublic}};
      sites_.emplace_back(membership_, config, nullptr);
    }
  }

  void ReplaceFileOfB(const std::string& cells) {
    std::filesystem::rename(folder_.Write("new.csv", "x\n" + cells),
                            folder_.path() / "b.csv");
  }

  // By a Poisson regression on a constant, which takes several steps. It calls
  // `before_step` with the number of those that have run since it last started.
  absl::StatusOr<double> Mean(const std::function<void(int)>& before_step) {
    v1::Procedure procedure;
    RETURN_IF_ERROR(google::protobuf::util::JsonStringToMessage(
        R"({"name": "glm", "dataset": "t",
            "options": {"response": "x", "family": "poisson"}})",
        &procedure));
    const JobContext context = {membership_, absl::Clock::GetRealClock(),
                                *stop_,      "session",
                                1,           absl::Minutes(1)};
    ASSIGN_OR_RETURN(
        const std::vector<Value> tables,
        RunProcedure(
            {scheduler_, context, procedure, v1::Program(), Constants(),
             [&](const v1::Progress& progress) {
               before_step(static_cast<int>(progress.done()));
             },
             journals_.get()},
            report_));
    const Column& estimates = tables.at(0).As<Table>()->columns.at(1);
    return std::exp(ElementsOf<double>(estimates.values).at(0));
  }

  // Leaves the journal of that many steps to a new coordinator.
  void InterruptAfter(int steps) {
    journals_ = std::make_unique<StepJournals>(database_);
    journals_->KeepAll();
    ASSERT_THAT(Mean([&](int done) {
                  if (done == steps) stop_->Cancel();
                }),
                StatusIs(StatusCode::kCancelled));
    journals_ = std::make_unique<StepJournals>(database_);
    stop_.emplace(absl::Now() + absl::Minutes(2));
    report_.Clear();
  }

  int64_t StepsOnDisk() {
    int64_t count = -1;
    EXPECT_THAT(database_.Read([&](Sql& sql) -> absl::Status {
      ASSIGN_OR_RETURN(count, sql.Number("SELECT count(*) FROM steps"));
      return absl::OkStatus();
    }),
                IsOk());
    return count;
  }

  const ScratchFolder folder_;
  Database database_ = OpenCoordinatorDatabase(folder_.path() / "hub");
  std::unique_ptr<StepJournals> journals_;
  Membership membership_{{"a", "b"}};
  Scheduler scheduler_;
  std::optional<StopToken> stop_{std::in_place, absl::Now() + absl::Minutes(2)};
  v1::RunReport report_;
  std::list<PipedSite> sites_;
};

TEST_F(ProcedureJobTest, AFileThatChangesBetweenStepsMeansStartingOver) {
  int starts = 0;
  const absl::StatusOr<double> mean = Mean([&](int done) {
    if (done == 0) ++starts;
    if (done == 2 && starts == 1) ReplaceFileOfB("10\n21\n");
  });
  EXPECT_EQ(starts, 2);
  EXPECT_NEAR(mean.value(), 40.0 / 5, 1e-9);
  EXPECT_EQ(report_.total_rows(), 5);
  EXPECT_EQ(report_.sites(1).rows(), 2);
  EXPECT_EQ(report_.manifest().sources(1).dataset_version(),
            membership_.Snapshot()->sites.at("b").datasets.at("t").version());
}

TEST_F(ProcedureJobTest, AFileThatKeepsChangingGivesNoResult) {
  std::string cells = "3\n";
  EXPECT_THAT(
      Mean([&](int done) {
        if (done == 1) ReplaceFileOfB(cells += "4\n");
      }),
      StatusIs(StatusCode::kAborted, testing::HasSubstr("kept changing")));
}

TEST_F(ProcedureJobTest, NoStepFollowsACancellation) {
  int last = -1;
  EXPECT_THAT(Mean([&](int done) {
                last = done;
                if (done == 1) stop_->Cancel();
              }),
              StatusIs(StatusCode::kCancelled));
  EXPECT_EQ(last, 1);
}

TEST_F(ProcedureJobTest, AResumedProcedureRunsOnlyItsLaterSteps) {
  const double calm = Mean([](int) {}).value();
  const uint32_t rounds = report_.rounds();
  InterruptAfter(3);
  // Each step that runs adds to the journal, and one that is recalled does not.
  const int64_t recorded = StepsOnDisk();
  EXPECT_GE(recorded, 3);
  std::vector<int64_t> rows_of_steps;
  const auto last_row = [&](Sql& sql) -> absl::Status {
    ASSIGN_OR_RETURN(rows_of_steps.emplace_back(),
                     sql.Number("SELECT max(rowid) FROM steps"));
    return absl::OkStatus();
  };
  EXPECT_EQ(
      Mean([&](int) { ASSERT_THAT(database_.Read(last_row), IsOk()); }).value(),
      calm);
  EXPECT_EQ(rows_of_steps.at(recorded), recorded);
  EXPECT_EQ(rows_of_steps.at(recorded + 1), recorded + 1);
  EXPECT_EQ(report_.rounds(), rounds);
  EXPECT_EQ(report_.total_rows(), 6);
  EXPECT_EQ(StepsOnDisk(), 0);
}

TEST_F(ProcedureJobTest, StepsOnAFileThatHasSinceChangedAreNotUsed) {
  InterruptAfter(3);
  ReplaceFileOfB("10\n21\n");
  EXPECT_NEAR(Mean([](int) {}).value(), 40.0 / 5, 1e-9);
  EXPECT_EQ(report_.total_rows(), 5);
}

TEST_F(ProcedureJobTest, AJournalThatNobodyClaimsIsDeleted) {
  InterruptAfter(2);
  ASSERT_GT(StepsOnDisk(), 0);
  journals_->DeleteUnclaimed(absl::Now() - absl::Hours(1));
  EXPECT_GT(StepsOnDisk(), 0);
  journals_->DeleteUnclaimed(absl::Now() + absl::Hours(1));
  EXPECT_EQ(StepsOnDisk(), 0);
}

}  // namespace
}  // namespace insitu
