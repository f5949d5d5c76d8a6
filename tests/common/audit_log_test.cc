#include "common/audit/audit_log.h"

#include <atomic>
#include <cerrno>
#include <chrono>
#include <fstream>

#include "absl/synchronization/notification.h"
#include "common/audit/audit_reader.h"
#include "common/audit/audit_verifier.h"
#include "tests/support/matchers.h"
#include "tests/support/scratch_folder.h"

namespace insitu {
namespace {

class AuditLogTest : public testing::Test {
 protected:
  void Open(AuditLogOptions options = {}) {
    log_ = nullptr;
    log_ = AuditLog::Open(folder_.path(), {}, std::move(options)).value();
  }

  // Its first sync waits for `release_`.
  void OpenGated(size_t max_queued = 100) {
    Open({.max_queued = max_queued, .sync = [this](int) {
            if (++syncs_ == 1) {
              syncing_.Notify();
              release_.WaitForNotification();
            }
            return 0;
          }});
  }

  static AuditRecord Intent(const std::string& analyst = "ann") {
    AuditRecord record;
    record.mutable_intent()->set_analyst(analyst);
    return record;
  }

  static bool IsReady(const AuditLog::Receipt& receipt) {
    return receipt.wait_for(std::chrono::seconds(0)) ==
           std::future_status::ready;
  }

  std::vector<std::filesystem::path> Segments() {
    return ListAuditSegments(folder_.path()).value();
  }

  std::vector<AuditRecord> Records() {
    std::vector<AuditRecord> records;
    AuditReader reader = AuditReader::Open({folder_.path()}).value();
    for (AuditLine line; reader.Next(line).value();) {
      if (!line.is_unfinished)
        records.push_back(ParseAuditLine(line.text).value());
    }
    return records;
  }

  absl::StatusOr<AuditSummary> Verify(const AuditAnchors& anchors = {}) {
    AuditReader reader = AuditReader::Open({folder_.path()}).value();
    return VerifyAuditLog(reader, anchors);
  }

  const ScratchFolder folder_;
  std::atomic<int> syncs_ = 0;
  absl::Notification syncing_;
  absl::Notification release_;
  std::unique_ptr<AuditLog> log_;
};

TEST_F(AuditLogTest, AReceiptWaitsForTheSyncAndThoseThatQueueShareTheNext) {
  OpenGated();
  AuditLog::Receipt first = log_->Commit(Intent());
  syncing_.WaitForNotification();
  EXPECT_TRUE(Records().back().has_intent());
  std::vector<AuditLog::Receipt> later(5);
  for (AuditLog::Receipt& receipt : later) receipt = log_->Commit(Intent());
  EXPECT_FALSE(IsReady(first));

  release_.Notify();
  EXPECT_EQ(first.get().value(), 2U);
  for (size_t i = 0; i < later.size(); ++i)
    EXPECT_EQ(later[i].get().value(), 3 + i);
  EXPECT_EQ(syncs_, 2);
}

TEST_F(AuditLogTest, AWriteDoesNotWaitForASyncInProgress) {
  OpenGated();
  log_->Commit(Intent());
  syncing_.WaitForNotification();
  EXPECT_THAT(log_->Write(Intent("bob")), IsOk());
  EXPECT_EQ(Records().back().intent().analyst(), "bob");
  release_.Notify();
}

TEST_F(AuditLogTest, AWriteIsSyncedThoughNoCommitFollows) {
  OpenGated();
  release_.Notify();
  ASSERT_THAT(log_->Write(Intent()), IsOk());
  EXPECT_TRUE(syncing_.WaitForNotificationWithTimeout(absl::Minutes(1)));
}

TEST_F(AuditLogTest, AFullQueueRefusesAtOnce) {
  OpenGated(/*max_queued=*/1);
  log_->Commit(Intent());
  syncing_.WaitForNotification();
  AuditLog::Receipt queued = log_->Commit(Intent());
  EXPECT_THAT(log_->Commit(Intent()).get(),
              StatusIs(StatusCode::kResourceExhausted));
  release_.Notify();
  EXPECT_THAT(queued.get(), IsOk());
}

TEST_F(AuditLogTest, AfterAFailedSyncOnlyANewSegmentIsTrusted) {
  Open({.sync = [this](int) {
    errno = EIO;
    return ++syncs_ == 1 ? -1 : 0;
  }});
  EXPECT_THAT(log_->Commit(Intent()).get().status().message(),
              HasSubstr("cannot sync"));
  EXPECT_FALSE(log_->Write(Intent()).ok());
  EXPECT_EQ(log_->Commit(Intent()).get().value(), 4U);

  EXPECT_EQ(Segments().size(), 2U);
  const AuditOpening opening = Records()[2].opening();
  EXPECT_EQ(opening.reason(), "recovery");
  EXPECT_THAT(opening.problem(), HasSubstr("Input/output error"));
  EXPECT_EQ(opening.unrecorded(), 1U);
  EXPECT_THAT(Verify(), IsOk());
}

TEST_F(AuditLogTest, EachSegmentHasTheTextsOfItsOwnStagesOnce) {
  Open({.segment_bytes = 2000});
  auto text = std::make_shared<AuditRecord>();
  text->mutable_stage_text()->set_structure("s");
  for (int i = 0; i < 30; ++i)
    ASSERT_THAT(log_->Commit(Intent(), text).get(), IsOk());

  std::string kinds;
  for (const AuditRecord& record : Records()) {
    kinds += record.has_opening() ? 'o' : record.has_stage_text() ? 't' : 'i';
  }
  EXPECT_THAT(kinds, testing::MatchesRegex("(otii+){3,}(oti+)?"));
  EXPECT_EQ(Verify().value().records, kinds.size());
}

TEST_F(AuditLogTest, ConcurrentWritersMakeOneChain) {
  Open({.segment_bytes = 20'000, .sync = [](int) { return 0; }});
  std::vector<std::jthread> writers(4);
  for (std::jthread& writer : writers) {
    writer = std::jthread([this] {
      for (int i = 0; i < 50; ++i) {
        EXPECT_THAT(log_->Commit(Intent()).get(), IsOk());
        EXPECT_THAT(log_->Write(Intent()), IsOk());
      }
    });
  }
  writers.clear();
  log_ = nullptr;
  EXPECT_TRUE(Records().back().stopped());
  EXPECT_EQ(Verify().value().records, 400 + Segments().size() + 1);
}

TEST_F(AuditLogTest, ALastLineTornAnywhereIsKeptAndNoted) {
  Open();
  // Longer than the first piece that a start reads.
  ASSERT_THAT(log_->Commit(Intent(std::string(100'000, 'a'))).get(), IsOk());
  uint64_t torn = 0;
  for (const int missing : {1, 2, 80, 200}) {
    log_ = nullptr;
    const std::filesystem::path newest = Segments().back();
    const uintmax_t size = std::filesystem::file_size(newest) - missing;
    std::filesystem::resize_file(newest, size);
    const uint64_t unfinished = Verify().value().unfinished_bytes;
    EXPECT_GT(unfinished, 0U);
    Open();
    EXPECT_EQ(std::filesystem::file_size(newest), size);
    EXPECT_EQ(Records().back().opening().torn().bytes(), unfinished);
    EXPECT_EQ(Verify().value().torn, ++torn);
  }
}

TEST_F(AuditLogTest, NoChangedBytePassesANotedHead) {
  Open();
  ASSERT_THAT(log_->Commit(Intent()).get(), IsOk());
  Open();
  log_ = nullptr;
  const AuditAnchors noted = {.head = Verify().value().head.hash};
  for (const std::filesystem::path& segment : Segments()) {
    std::fstream file(segment, std::ios::in | std::ios::out | std::ios::binary);
    const auto size = static_cast<int64_t>(std::filesystem::file_size(segment));
    for (int64_t at = 0; at < size; ++at) {
      const char byte = static_cast<char>(file.seekg(at).get());
      file.seekp(at).put(static_cast<char>(byte ^ 1)).flush();
      ASSERT_FALSE(Verify(noted).ok()) << segment << " at " << at;
      file.seekp(at).put(byte).flush();
    }
  }
  EXPECT_THAT(Verify(noted), IsOk());
}

TEST_F(AuditLogTest, AFolderHasOneWriter) {
  Open();
  EXPECT_THAT(
      AuditLog::Open(folder_.path(), {}),
      StatusIs(StatusCode::kFailedPrecondition, HasSubstr("another worker")));
  EXPECT_EQ(Segments().size(), 1U);
}

TEST(AuditTextTest, IsCutBetweenCharactersAndMadeValid) {
  EXPECT_EQ(BoundedText("größe", 7), "größe");
  EXPECT_EQ(BoundedText("größe", 3), "gr...");
  EXPECT_EQ(BoundedText("größe", 4), "grö...");
  EXPECT_EQ(BoundedText("a\xff-\xc3"), "a\\xff-\\xc3");
}

}  // namespace
}  // namespace insitu
