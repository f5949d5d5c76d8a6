// The order of computing, syncing and answering, with a sync that tests hold.
#include "server/worker/stage_answer.h"

#include <cerrno>
#include <future>

#include "absl/synchronization/notification.h"
#include "common/audit/audit_reader.h"
#include "common/program/instruction.h"
#include "tests/support/fake_clock.h"
#include "tests/support/matchers.h"
#include "tests/support/scratch_folder.h"

namespace insitu {
namespace {

// A running stage asks its StopToken, and so this, for the time.
class TellingClock : public FakeClock {
 public:
  absl::Time TimeNow() override {
    if (!was_asked_.exchange(true)) asked.Notify();
    return absl::UnixEpoch();
  }

  absl::Notification asked;

 private:
  std::atomic<bool> was_asked_ = false;
};

class StageAnswerTest : public testing::Test {
 protected:
  WorkerConfig Config() const {
    WorkerConfig config = {
        .name = "a", .cache_bytes = 1 << 20, .state = folder_.path()};
    config.datasets["t"] = {{folder_.Write("t.csv", "x\n1.0\n2.0\n")},
                            {.mode = Policy::Mode::kPublic}};
    return config;
  }

  // Asks for the rows of `x`.
  Envelope Answer() {
    v1::RunStage request;
    request.set_protocol_version(kProtocolVersion);
    (*request.mutable_dataset_versions())["t"] =
        site_.datasets().Describe()[0].version();
    v1::Instruction& read = *request.mutable_stage()->add_instructions();
    EncodeCall(
        "read",
        {{"dataset", "t"}, {"form", "vector"}, {"columns", Strings{"x"}}},
        read);
    read.set_type(v1::FEDERATED);
    read.add_outputs(1);
    v1::Stage::Output& output = *request.mutable_stage()->add_outputs();
    output.set_id(1);
    output.set_placement(v1::PLACEMENT_SHARDED);
    return AnswerStage(site_, request, {},
                       StopToken(absl::InfiniteFuture(), clock_));
  }

  AuditRecord LastRecord() const {
    AuditReader reader =
        AuditReader::Open({folder_.path() / kAuditFolderName}).value();
    std::string last;
    for (AuditLine line; reader.Next(line).value();) last = line.text;
    return ParseAuditLine(last).value();
  }

  // The first sync starts at once, but ends only when the stage is running, and
  // then with `error`.
  void OpenLog(int error) {
    ASSERT_THAT(
        site_.audit().Open(
            {.sync =
                 [this, error](int) {
                   if (std::exchange(has_synced_, true)) return 0;
                   EXPECT_TRUE(clock_.asked.WaitForNotificationWithTimeout(
                       absl::Seconds(20)));
                   EXPECT_EQ(LastRecord().intent().call(), "RunStage");
                   errno = error;
                   return error == 0 ? 0 : -1;
                 }}),
        IsOk());
  }

  const ScratchFolder folder_;
  TellingClock clock_;
  bool has_synced_ = false;
  Site site_{Config()};
};

TEST_F(StageAnswerTest,
       TheStageRunsDuringTheSyncAndItsOutcomeIsWrittenBeforeItLeaves) {
  OpenLog(/*error=*/0);
  const Envelope answer = Answer();
  ASSERT_EQ(answer.values.size(), 1U) << answer.message.DebugString();
  EXPECT_THAT(ElementsOf<double>(*answer.values[0].As<Tensor>()),
              ElementsAre(1, 2));
  EXPECT_EQ(LastRecord().outcome().result(), "released");
}

TEST_F(StageAnswerTest, AResultIsDroppedIfItsIntentThenFailsToSync) {
  OpenLog(EIO);
  const Envelope answer = Answer();
  EXPECT_TRUE(answer.values.empty());
  EXPECT_EQ(answer.message.stage_result().outputs_size(), 0);
  EXPECT_THAT(answer.message.stage_result().error().message(),
              HasSubstr("audit log: cannot sync"));
  EXPECT_EQ(Answer().values.size(), 1U);
}

TEST_F(StageAnswerTest, ASiteWhoseLogIsNotOpenReleasesNothing) {
  const Envelope answer = Answer();
  EXPECT_TRUE(answer.values.empty());
  EXPECT_THAT(answer.message.stage_result().error().message(),
              HasSubstr("audit log"));
}

}  // namespace
}  // namespace insitu
