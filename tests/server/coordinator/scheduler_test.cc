// The scheduler and real sites, joined by pipes on which tests plant faults.
#include "server/coordinator/scheduler.h"

#include <list>

#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/program/program_builder.h"
#include "tests/support/consortium.h"
#include "tests/support/fake_clock.h"
#include "tests/support/matchers.h"
#include "tests/support/piped_site.h"
#include "tests/support/scratch_folder.h"

namespace insitu {
namespace {

using Ref = ProgramBuilder::Ref;

class SchedulerTest : public testing::Test {
 protected:
  // The site's one column, `x`, holds `cells`.
  void Start(const std::string& name, const std::string& cells,
             Pipe::Tap tap = nullptr) {
    WorkerConfig config = {
        .name = name, .cache_bytes = 1 << 20, .state = folder_.path() / name};
    config.datasets["t"] = {{folder_.Write(name + ".csv", "x\n" + cells)},
                            {.mode = Policy::Mode::kPublic,
                             .secure_aggregation = consortium_.has_value()}};
    if (consortium_)
      config.network.security.identity = consortium_->Admit(name, Role::kSite);
    sites_.emplace_back(membership_, config, std::move(tap));
  }

  // Records the stages that go to a site, cutting the link at one of them.
  Pipe::Tap Record(size_t cut_at = 0) {
    return [this, cut_at](v1::LinkMessage& message) {
      if (!message.has_run_stage()) return true;
      sent_.push_back(message.run_stage());
      return sent_.size() != cut_at;
    };
  }

  Ref X() {
    return b_.Call("table.column", {b_.Call("table", {}, {{"dataset", "t"}})},
                   {{"name", "x"}});
  }

  // Three dependent rounds, each of which uses the same 8 KB constant.
  Ref ThreeRounds() {
    const Ref ones =
        b_.Constant(Tensor::Vector<double>(std::vector<double>(1000, 1)));
    Ref total = b_.Float(0);
    for (int round = 0; round < 3; ++round) {
      const Ref shifted = b_.Call("add", {X(), total});
      total = b_.Call("mean", {b_.Call("outer", {shifted, ones})});
    }
    return total;
  }

  absl::StatusOr<double> Run(Ref output,
                             absl::Clock& clock = absl::Clock::GetRealClock()) {
    const v1::Program program = b_.Build({output}).value();
    report_.Clear();
    ASSIGN_OR_RETURN(
        const std::vector<Value> results,
        scheduler_.Run(
            program,
            DecodeConstants(program, [](uint64_t) { return Value(); }).value(),
            {membership_, clock, stop_, "session", ++jobs_, absl::Minutes(1)},
            report_));
    return ElementsOf<double>(*results.at(0).As<Tensor>()).at(0);
  }

  const ScratchFolder folder_;
  std::optional<Consortium> consortium_;  // For secure aggregation.
  ProgramBuilder b_;
  Membership membership_{{"a", "b", "c"}};
  Scheduler scheduler_;
  StopToken stop_{absl::Now() + absl::Minutes(2)};
  v1::RunReport report_;
  uint64_t jobs_ = 0;
  std::vector<v1::RunStage> sent_;
  absl::Notification event_;
  std::list<PipedSite> sites_;
};

TEST_F(SchedulerTest, SitesMergeByNameWhateverTheOrderOfTheirReplies) {
  // (1e17 + -1e17) + 1 is 1; with the 1 any earlier, it is lost. `a` answers
  // only after `c`, which also needs the two to have been asked at once.
  Start("a", "1e17\n", [this](v1::LinkMessage& message) {
    if (message.has_stage_result()) event_.WaitForNotification();
    return true;
  });
  Start("b", "-1e17\n");
  Start("c", "1.0\n", [this](v1::LinkMessage& message) {
    if (message.has_stage_result()) event_.Notify();
    return true;
  });
  EXPECT_EQ(Run(b_.Call("sum", {X()})).value(), 1);
}

TEST_F(SchedulerTest, AnInputTravelsOnceAndItsFreeRidesAlong) {
  Start("a", "1\n", Record());
  Start("b", "2\n");
  Start("c", "3\n");
  EXPECT_EQ(Run(ThreeRounds()).value(), 6);
  EXPECT_EQ(report_.rounds(), 3U);
  ASSERT_EQ(sent_.size(), 3U);
  ASSERT_EQ(sent_[0].keep_size(), 1);
  const uint64_t kept = sent_[0].keep(0);
  EXPECT_THAT(sent_[1].reuse(), ElementsAre(kept));
  EXPECT_THAT(sent_[1].frees(), ElementsAre());
  EXPECT_THAT(sent_[2].reuse(), ElementsAre(kept));
  EXPECT_THAT(sent_[2].frees(), ElementsAre(kept));
}

TEST_F(SchedulerTest, ACutLinkMeansTheSameStepWithAllItsInputsAndANewEpoch) {
  Start("a", "1\n", Record(/*cut_at=*/2));
  Start("b", "2\n");
  Start("c", "3\n");
  EXPECT_EQ(Run(ThreeRounds()).value(), 6);
  ASSERT_EQ(sent_.size(), 4U);
  EXPECT_EQ(sent_[2].key().step(), sent_[1].key().step());
  EXPECT_GT(sent_[2].key().epoch(), sent_[1].key().epoch());
  EXPECT_THAT(sent_[2].reuse(), ElementsAre());
}

TEST_F(SchedulerTest, WithMasksALostReplyMeansANewRunAtEverySite) {
  consortium_.emplace();
  Start("a", "1.0\n", Record());
  Start("b", "2.0\n", [this](v1::LinkMessage& message) {
    if (message.stage_result().key().step() != 2 || event_.HasBeenNotified())
      return true;
    event_.Notify();
    return false;
  });
  Start("c", "3.0\n");
  EXPECT_EQ(Run(ThreeRounds()).value(), 6);
  EXPECT_TRUE(report_.secure_aggregation());
  ASSERT_EQ(sent_.size(), 4U);
  EXPECT_EQ(sent_[2].key().step(), sent_[1].key().step());
  EXPECT_GT(sent_[2].key().epoch(), sent_[1].key().epoch());
  EXPECT_NE(sent_[2].secure_run().nonce(), sent_[1].secure_run().nonce());
}

TEST_F(SchedulerTest, ASiteThatGetsOtherInputsSpoilsTheTotalAndTheJobFails) {
  consortium_.emplace();
  Start("a", "1.0\n");
  Start("b", "2.0\n", [](v1::LinkMessage& message) {
    if (message.has_run_stage()) {
      ValueWriter()
          .Add(Tensor::Scalar(0.0), *message.mutable_values(0))
          .IgnoreError();
    }
    return true;
  });
  Start("c", "3.0\n");
  EXPECT_THAT(Run(b_.Call("sum", {b_.Call("multiply", {X(), b_.Float(2)})})),
              StatusIs(StatusCode::kInternal, HasSubstr("do not cancel")));
}

TEST_F(SchedulerTest, ASiteWhoseLinkKeepsEndingIsTheOneNamedUnderMasks) {
  consortium_.emplace();
  Start("a", "1.0\n");
  Start("b", "2.0\n",
        [](v1::LinkMessage& message) { return !message.has_stage_result(); });
  Start("c", "3.0\n");
  const absl::Status status = Run(b_.Call("sum", {X()})).status();
  EXPECT_THAT(status, StatusIs(StatusCode::kUnavailable));
  EXPECT_THAT(DetailOf(status).sites, ElementsAre("b"));
}

TEST_F(SchedulerTest, AFileThatChangesBetweenRoundsRestartsTheJob) {
  Start("a", "1\n", [this](v1::LinkMessage& message) {
    if (message.run_stage().key().step() == 2 && !event_.HasBeenNotified()) {
      folder_.Write("a.csv", "x\n10.0\n");
      event_.Notify();
    }
    return true;
  });
  Start("b", "2\n");
  Start("c", "3\n");
  EXPECT_EQ(Run(ThreeRounds()).value(), 15);
}

TEST_F(SchedulerTest, OtherConstantsReuseThePlan) {
  for (const char* site : {"a", "b", "c"}) Start(site, "2\n");
  auto scaled_sum = [&](double scale) {
    b_ = {};
    return Run(b_.Call("sum", {b_.Call("multiply", {X(), b_.Float(scale)})}));
  };
  EXPECT_EQ(scaled_sum(1).value(), 6);
  EXPECT_FALSE(report_.plan_was_cached());
  EXPECT_EQ(scaled_sum(10).value(), 60);
  EXPECT_TRUE(report_.plan_was_cached());
}

TEST_F(SchedulerTest, ASiteThatStaysAwayFailsTheJobByName) {
  for (const char* site : {"a", "b", "c"}) Start(site, "2\n");
  const Ref sum = b_.Call("sum", {X()});
  ASSERT_EQ(Run(sum).value(), 6);
  sites_.clear();
  FakeClock clock;
  const absl::Time start = clock.TimeNow();
  const absl::Status status = Run(sum, clock).status();
  EXPECT_THAT(status, StatusIs(StatusCode::kUnavailable,
                               HasSubstr("scheduler_test.cc:")));
  EXPECT_THAT(DetailOf(status).sites, ElementsAre("a", "b", "c"));
  EXPECT_EQ(clock.TimeNow() - start, absl::Minutes(1));
}

TEST_F(SchedulerTest, AMalformedPartialFailsTheJobByName) {
  Start("a", "1\n");
  Start("b", "2\n", [](v1::LinkMessage& message) {
    if (message.has_stage_result()) {
      message.mutable_values(0)->mutable_tensor()->add_dims(1);
    }
    return true;
  });
  Start("c", "3\n");
  EXPECT_THAT(
      Run(b_.Call("sum", {X()})),
      StatusIs(StatusCode::kInternal, "b: a partial result is malformed"));
}

TEST_F(SchedulerTest, AStaleReplyIsDroppedAndCancellingEndsTheJobAtTheSite) {
  Start("a", "1\n", [this](v1::LinkMessage& message) {
    if (message.has_stage_result()) {
      message.mutable_stage_result()->mutable_key()->set_epoch(0);
      stop_.Cancel();
    }
    if (message.has_end_job()) event_.Notify();
    return true;
  });
  Start("b", "2\n");
  Start("c", "3\n");
  EXPECT_THAT(Run(b_.Call("sum", {X()})), StatusIs(StatusCode::kCancelled));
  EXPECT_TRUE(event_.WaitForNotificationWithTimeout(absl::Minutes(1)));
}

}  // namespace
}  // namespace insitu
