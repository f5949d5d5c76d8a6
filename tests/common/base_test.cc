#include <atomic>
#include <memory>

#include "absl/synchronization/notification.h"
#include "common/base/errors.h"
#include "common/base/lru_cache.h"
#include "common/base/resources.h"
#include "common/base/thread_pool.h"
#include "tests/support/matchers.h"
#include "tests/support/scratch_folder.h"

namespace insitu {
namespace {

TEST(CgroupLimits, Version2TakesTheTightestLimitOnTheWayUp) {
  const ScratchFolder root;
  root.Write("proc/self/cgroup", "0::/pods/one\n");
  root.Write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  root.Write("sys/fs/cgroup/pods/memory.max", "max\n");
  root.Write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  root.Write("sys/fs/cgroup/pods/one/memory.max", "536870912\n");
  const CgroupLimits limits = ReadCgroupLimits(root.path());
  EXPECT_EQ(limits.cpus, 3);
  EXPECT_EQ(limits.memory_bytes, 536870912);
}

TEST(CgroupLimits, Version1InAContainerIsAtTheTopOfItsMount) {
  const ScratchFolder root;
  root.Write("proc/self/cgroup",
             "4:cpu,cpuacct:/docker/a\n3:memory:/docker/a\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "1024\n");
  const CgroupLimits limits = ReadCgroupLimits(root.path());
  EXPECT_EQ(limits.cpus, 1);
  EXPECT_EQ(limits.memory_bytes, 1024);
}

TEST(CgroupLimits, NoQuotaIsNoLimit) {
  const ScratchFolder root;
  root.Write("proc/self/cgroup", "4:cpu:/\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(ReadCgroupLimits(root.path()).cpus, std::nullopt);
}

TEST(ThreadPool, AFullQueueRefusesAndTheRestStillRuns) {
  std::atomic<int> ran = 0;
  absl::Notification started;
  absl::Notification release;
  {
    ThreadPool pool(/*max_threads=*/1, /*max_queued=*/2);
    pool.Schedule([&] {
      started.Notify();
      release.WaitForNotification();
    });
    started.WaitForNotification();
    EXPECT_TRUE(pool.TrySchedule([&] { ++ran; }));
    EXPECT_TRUE(pool.TrySchedule([&] { ++ran; }));
    EXPECT_FALSE(pool.TrySchedule([&] { ++ran; }));
    release.Notify();
  }
  EXPECT_EQ(ran, 2);
}

TEST(LruCache, DropsTheLeastRecentlyUsed) {
  LruCache<int> cache(/*max_bytes=*/24);
  cache.Insert("aa", std::make_shared<int>(1), 10);
  cache.Insert("bb", std::make_shared<int>(2), 10);
  ASSERT_NE(cache.Find("aa"), nullptr);
  cache.Insert("cc", std::make_shared<int>(3), 10);
  EXPECT_EQ(cache.Find("bb"), nullptr);
  EXPECT_THAT(cache.Find("aa"), testing::Pointee(1));
  EXPECT_THAT(cache.Find("cc"), testing::Pointee(3));
}

TEST(Errors, APrefixKeepsCodeAndDetail) {
  const absl::Status status = WithPrefix(
      WithDetail(DataError("bad"), {.sites = {"a b", "c"}, .instruction = 0}),
      "study.py:3");
  EXPECT_THAT(status,
              StatusIs(StatusCode::kFailedPrecondition, "study.py:3: bad"));
  EXPECT_THAT(DetailOf(status).sites, ElementsAre("a b", "c"));
  EXPECT_EQ(DetailOf(status).instruction, 0);
  EXPECT_EQ(DetailOf(status).column, std::nullopt);
}

}  // namespace
}  // namespace insitu
