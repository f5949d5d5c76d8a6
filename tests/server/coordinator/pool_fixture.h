#ifndef TESTS_SERVER_COORDINATOR_POOL_FIXTURE_H_
#define TESTS_SERVER_COORDINATOR_POOL_FIXTURE_H_

#include <atomic>
#include <future>
#include <list>
#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "common/base/errors.h"
#include "server/coordinator/membership.h"
#include "server/coordinator/pool/worker_pool.h"
#include "tests/support/fake_pool_worker.h"
#include "tests/support/matchers.h"

namespace insitu {

// A pool of fake workers. Its clock stands still unless a test lets it run, so
// however slow the machine is, nothing is stolen or given up for that.
class PoolTest : public testing::Test {
 protected:
  using Action = FakePoolWorker::Action;
  using Reply = internal::PoolReply;
  using Request = internal::PoolRequest;
  using Rows = std::vector<int64_t>;
  using Counts = std::map<std::string, uint64_t>;
  using Report = v1::PoolWorkerReport;

  class Clock : public absl::Clock {
   public:
    absl::Time TimeNow() override { return absl::FromUnixMillis(millis_); }
    void Sleep(absl::Duration) override {}
    void SleepUntil(absl::Time) override {}
    bool AwaitWithDeadline(absl::Mutex* mutex, const absl::Condition& condition,
                           absl::Time deadline) override {
      if (mutex->AwaitWithTimeout(condition, absl::Milliseconds(1)))
        return true;
      if (runs) millis_ = absl::ToUnixMillis(std::max(deadline, TimeNow()));
      return false;
    }

    // A wait in vain then passes at once.
    std::atomic<bool> runs = false;

   private:
    std::atomic<int64_t> millis_ = 0;
  };

  static constexpr int64_t kPartitionRows = 2;
  static constexpr int64_t kPartitionBytes = kPartitionRows * sizeof(int64_t);

  static Action Hold(const Request&, Reply&) { return Action::kHold; }

  // What that many passes make of the array of PassOver(partitions).
  static Rows Counting(int partitions, int64_t passes) {
    Rows rows(partitions * kPartitionRows);
    std::iota(rows.begin(), rows.end(), passes);
    return rows;
  }

  static PoolPass PassOf(PoolLeaf leaf, Rows partition_rows) {
    PoolPass pass = {.leaves = {std::move(leaf)},
                     .partition_rows = std::move(partition_rows),
                     .lines = {"job.py:3", "job.py:7"}};
    pass.stage.add_outputs()->set_placement(v1::PLACEMENT_SHARDED);
    return pass;
  }
  static PoolPass PassOver(int partitions) {
    return PassOf({.array = Tensor::Vector<int64_t>(Counting(partitions, 0))},
                  Rows(partitions, kPartitionRows));
  }
  static PoolPass PassOver(const PoolDataRef& data) {
    PoolLeaf leaf = {.data = data};
    if (!data->columns.empty()) leaf.read = {ReadForm::kIntegers, {"x"}};
    return PassOf(std::move(leaf), data->rows.partitions);
  }

  FakePoolWorker& Join(const std::string& name,
                       FakePoolWorker::Script script = nullptr,
                       internal::PoolHello hello = {}) {
    hello.set_name(name);
    hello.set_threads(std::max(hello.threads(), 1U));
    return workers_.emplace_back(members_, hello, std::move(script));
  }

  absl::StatusOr<Rows> Compute(const PoolPass& pass) {
    Rows rows;
    report_.Clear();
    RETURN_IF_ERROR(pool_->Run(
        pass, context_, report_, [&](std::vector<PartitionOutput> outputs) {
          for (int64_t row : ElementsOf<int64_t>(outputs.at(0).tensors.at(0))) {
            rows.push_back(row);
          }
          return absl::OkStatus();
        }));
    return rows;
  }
  auto Start(const PoolPass& pass) {
    return std::async(std::launch::async,
                      [this, pass] { return Compute(pass); });
  }
  PoolDataRef Persist(PoolPass pass) {
    PoolDataInfo described;
    described.row = {DType::kInt64, {}};
    return pool_->Persist(std::move(pass), described, context_, report_)
        .value();
  }

  // By worker, without zeros.
  Counts Reported(uint64_t (Report::*count)() const) const {
    Counts counts;
    for (const Report& worker : report_.pool()) {
      if ((worker.*count)() > 0) counts[worker.name()] = (worker.*count)();
    }
    return counts;
  }

  PoolMembers members_;
  const std::unique_ptr<Pool> pool_ = NewWorkerPool(members_);
  std::list<FakePoolWorker> workers_;
  Membership sites_{{}, {}};
  Clock clock_;
  StopToken stop_;
  JobContext context_ = {.cluster = sites_,
                         .clock = clock_,
                         .stop = stop_,
                         .site_wait = absl::Seconds(2),
                         .analyst = "ann"};
  v1::RunReport report_;
};

}  // namespace insitu

#endif  // TESTS_SERVER_COORDINATOR_POOL_FIXTURE_H_
