#include "server/coordinator/sessions.h"

#include "tests/support/fake_clock.h"
#include "tests/support/matchers.h"

namespace insitu {
namespace {

constexpr int64_t kMegabyte = 1 << 20;

class SessionsTest : public testing::Test {
 protected:
  std::shared_ptr<Job> Add(const std::string& session, const std::string& id) {
    return sessions_
        .AddJob({"ann", session},
                std::make_shared<Job>(id, absl::InfiniteFuture()))
        .value();
  }

  FakeClock clock_;
  Sessions sessions_{clock_, /*max_upload_bytes=*/3 * kMegabyte};
};

TEST_F(SessionsTest, ValuesAndJobsBelongToTheirSession) {
  ASSERT_THAT(sessions_.AddUpload({"ann", "mine"}, 1, Tensor(), 0), IsOk());
  const std::shared_ptr<Job> job = Add("mine", "j");
  EXPECT_THAT(sessions_.FindUpload({"ann", "other"}, 1).status(),
              StatusIs(StatusCode::kNotFound));
  EXPECT_NE(Add("other", "j"), job);
  EXPECT_EQ(Add("mine", "j"), job);

  sessions_.Close({"ann", "mine"});
  EXPECT_TRUE(job->stop.cancelled());
  EXPECT_THAT(sessions_.FindUpload({"ann", "mine"}, 1).status(),
              StatusIs(StatusCode::kNotFound));
}

TEST_F(SessionsTest, AnotherAnalystsSessionOfTheSameNameIsAnotherSession) {
  const SessionId own = {"ann", "s"};
  const SessionId other = {"bob", "s"};
  ASSERT_THAT(sessions_.AddUpload(own, 1, Tensor(), 0), IsOk());
  const std::shared_ptr<Job> job = Add("s", "j");
  EXPECT_THAT(sessions_.FindUpload(other, 1), StatusIs(StatusCode::kNotFound));
  EXPECT_THAT(sessions_.FindJob(other, "j"), StatusIs(StatusCode::kNotFound));

  sessions_.FreeUploads(other, {1});
  sessions_.ForgetJob(other, "j");
  sessions_.Close(other);
  EXPECT_FALSE(job->stop.cancelled());
  EXPECT_THAT(sessions_.FindUpload(own, 1), IsOk());
  EXPECT_THAT(sessions_.FindJob(own, "j"), IsOk());
}

TEST_F(SessionsTest, OneAnalystCannotUseUpTheSessionsOfOthers) {
  auto start = [&](const SessionId& id) {
    return sessions_.AddJob(id,
                            std::make_shared<Job>("j", absl::InfiniteFuture()));
  };
  for (size_t i = 0; i < Sessions::kMaxSessionsPerAnalyst; ++i) {
    ASSERT_TRUE(start({"bob", std::to_string(i)}).ok());
  }
  EXPECT_THAT(start({"bob", "more"}), StatusIs(StatusCode::kResourceExhausted));
  EXPECT_THAT(start({"ann", "more"}), IsOk());
  EXPECT_THAT(start({"cat", "more"}), IsOk());
}

TEST_F(SessionsTest, FreeingAndIdlingGiveTheBudgetBack) {
  auto upload = [&](const std::string& session) {
    return sessions_.AddUpload({"ann", session}, 1, Tensor(), 2 * kMegabyte);
  };
  ASSERT_THAT(upload("first"), IsOk());
  EXPECT_THAT(upload("second"), StatusIs(StatusCode::kResourceExhausted));
  sessions_.FreeUploads({"ann", "first"}, {1});
  EXPECT_THAT(upload("second"), IsOk());
  clock_.Sleep(Sessions::kIdleLifetime + absl::Seconds(1));
  EXPECT_THAT(upload("third"), IsOk());
}

TEST_F(SessionsTest, AJobLastsOnlyWhileSomeoneWaitsForIt) {
  const std::shared_ptr<Job> job = Add("busy", "j");
  const std::shared_ptr<Job> debugged = Add("debugged", "j");
  const std::shared_ptr<Job> abandoned = Add("vanished", "j");
  ++job->watchers;
  debugged->may_pause = true;
  clock_.Sleep(2 * Sessions::kIdleLifetime);
  Add("other", "j");
  EXPECT_FALSE(job->stop.cancelled());
  EXPECT_FALSE(debugged->stop.cancelled());
  EXPECT_TRUE(abandoned->stop.cancelled());
}

TEST_F(SessionsTest, DeliveredJobsDoNotPileUp) {
  Add("s", "unfetched");
  for (size_t i = 0; i < 2 * Sessions::kMaxJobsPerSession; ++i) {
    Add("s", std::to_string(i))->delivered = true;
  }
  EXPECT_THAT(sessions_.FindJob({"ann", "s"}, "0").status(),
              StatusIs(StatusCode::kNotFound));
  EXPECT_THAT(sessions_.FindJob({"ann", "s"}, "unfetched").status(), IsOk());
}

}  // namespace
}  // namespace insitu
