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
        .AddJob(session, std::make_shared<Job>(id, absl::InfiniteFuture()))
        .value();
  }

  FakeClock clock_;
  Sessions sessions_{clock_, /*max_upload_bytes=*/3 * kMegabyte};
};

TEST_F(SessionsTest, ValuesAndJobsBelongToTheirSession) {
  ASSERT_THAT(sessions_.AddUpload("mine", 1, Tensor(), 0), IsOk());
  const std::shared_ptr<Job> job = Add("mine", "j");
  EXPECT_THAT(sessions_.FindUpload("other", 1).status(),
              StatusIs(StatusCode::kNotFound));
  EXPECT_NE(Add("other", "j"), job);
  EXPECT_EQ(Add("mine", "j"), job);

  sessions_.Close("mine");
  EXPECT_TRUE(job->stop.cancelled());
  EXPECT_THAT(sessions_.FindUpload("mine", 1).status(),
              StatusIs(StatusCode::kNotFound));
}

TEST_F(SessionsTest, FreeingAndIdlingGiveTheBudgetBack) {
  auto upload = [&](const std::string& session) {
    return sessions_.AddUpload(session, 1, Tensor(), 2 * kMegabyte);
  };
  ASSERT_THAT(upload("first"), IsOk());
  EXPECT_THAT(upload("second"), StatusIs(StatusCode::kResourceExhausted));
  sessions_.FreeUploads("first", {1});
  EXPECT_THAT(upload("second"), IsOk());
  clock_.Sleep(Sessions::kIdleLifetime + absl::Seconds(1));
  EXPECT_THAT(upload("third"), IsOk());
}

TEST_F(SessionsTest, ARunningJobKeepsItsSession) {
  const std::shared_ptr<Job> job = Add("busy", "j");
  clock_.Sleep(2 * Sessions::kIdleLifetime);
  Add("other", "j");
  EXPECT_FALSE(job->stop.cancelled());
}

TEST_F(SessionsTest, DeliveredJobsDoNotPileUp) {
  Add("s", "unfetched");
  for (size_t i = 0; i < 2 * Sessions::kMaxJobsPerSession; ++i) {
    Add("s", std::to_string(i))->delivered = true;
  }
  EXPECT_THAT(sessions_.FindJob("s", "0").status(),
              StatusIs(StatusCode::kNotFound));
  EXPECT_THAT(sessions_.FindJob("s", "unfetched").status(), IsOk());
}

}  // namespace
}  // namespace insitu
