#include "server/daemon/fair_pool.h"

#include <list>
#include <string>

#include "absl/synchronization/notification.h"
#include "gtest/gtest.h"

namespace insitu {
namespace {

// A task that runs until the test ends it.
struct HeldTask {
  bool Starts() const {
    return started.WaitForNotificationWithTimeout(absl::Minutes(1));
  }

  absl::Notification started;
  absl::Notification may_end;
};

class FairPoolTest : public testing::Test {
 protected:
  void TearDown() override {
    for (HeldTask& task : tasks_) {
      if (!task.may_end.HasBeenNotified()) task.may_end.Notify();
    }
  }

  // Null if the pool refuses it.
  HeldTask* Add(const std::string& owner,
                FairPool::Withdraw withdraw = nullptr) {
    HeldTask& task = tasks_.emplace_back();
    auto run = [&task] {
      task.started.Notify();
      task.may_end.WaitForNotification();
    };
    return pool_.TrySchedule(owner, run, std::move(withdraw)) ? &task : nullptr;
  }

  std::list<HeldTask> tasks_;
  FairPool pool_{
      {.threads = 3, .spare_threads = 1, .waiting_per_owner = 2, .waiting = 3}};
};

TEST_F(FairPoolTest, AnOwnerWithNoThreadPassesAFullQueue) {
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(Add("ann")->Starts());
  const HeldTask* waiting = Add("ann");
  ASSERT_NE(Add("ann"), nullptr);
  EXPECT_EQ(Add("ann"), nullptr);
  EXPECT_TRUE(Add("bob")->Starts());
  EXPECT_FALSE(waiting->started.HasBeenNotified());
  EXPECT_NE(Add("cat"), nullptr);
  EXPECT_EQ(Add("dan"), nullptr);
}

TEST_F(FairPoolTest, AFreeThreadGoesToTheOwnerWhoHasFewest) {
  HeldTask* first = Add("bob");
  HeldTask* second = Add("bob");
  ASSERT_TRUE(Add("ann")->Starts());
  const HeldTask* earlier = Add("ann");
  HeldTask* later = Add("bob");
  // Each then has one, and Ann has waited longer.
  first->may_end.Notify();
  ASSERT_TRUE(earlier->Starts());
  EXPECT_FALSE(later->started.HasBeenNotified());
  const HeldTask* third = Add("ann");
  const HeldTask* last = Add("bob");
  second->may_end.Notify();
  ASSERT_TRUE(later->Starts());
  later->may_end.Notify();
  EXPECT_TRUE(last->Starts());
  EXPECT_FALSE(third->started.HasBeenNotified());
}

TEST_F(FairPoolTest, AWithdrawnTaskNeverRunsAndFreesItsPlace) {
  HeldTask* running = Add("ann");
  for (int i = 0; i < 2; ++i) Add("ann");
  const HeldTask* withdrawn = Add("ann", [] { return true; });
  const HeldTask* kept = Add("ann", [] { return false; });
  pool_.DropWithdrawn();
  EXPECT_NE(Add("ann"), nullptr);
  running->may_end.Notify();
  EXPECT_TRUE(kept->Starts());
  EXPECT_FALSE(withdrawn->started.HasBeenNotified());
}

}  // namespace
}  // namespace insitu
