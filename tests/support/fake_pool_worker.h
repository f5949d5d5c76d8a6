#ifndef TESTS_SUPPORT_FAKE_POOL_WORKER_H_
#define TESTS_SUPPORT_FAKE_POOL_WORKER_H_

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "server/coordinator/pool/members.h"
#include "tests/support/pipe.h"

namespace insitu {

// A pool worker on a pipe. Whatever a task's stage says, its one output is its
// first leaf's int64 vector plus 1. Thread-safe.
class FakePoolWorker {
 public:
  enum class Action : uint8_t { kAnswer, kHold, kDie };
  // Sees each request with its answer, and may change that.
  using Script =
      std::function<Action(const internal::PoolRequest&, internal::PoolReply&)>;

  // Returns once it is among `members`.
  FakePoolWorker(PoolMembers& members, internal::PoolHello hello, Script script)
      : script_(std::move(script)), worker_([this] { Work(); }) {
    hello.set_protocol_version(kProtocolVersion);
    internal::PoolMessage message;
    *message.mutable_hello() = hello;
    v1::LinkMessage first;
    first.set_pool(message.SerializeAsString());
    server_ = std::thread([this, &members, first] {
      members
          .Serve(
              first, pipe_.end(0), [] {},
              [](absl::Status reason) { return reason; })
          .IgnoreError();
      has_left_.Notify();
    });
    while (std::ranges::count(members.List(), hello.name(),
                              &PoolMember::name) == 0 &&
           !has_left_.WaitForNotificationWithTimeout(absl::Milliseconds(1))) {
    }
  }

  ~FakePoolWorker() {
    Die();
    server_.join();
    worker_.join();
  }

  // Returns once the coordinator knows.
  void Die() {
    pipe_.Cut();
    WaitUntilGone();
  }
  void WaitUntilGone() { has_left_.WaitForNotification(); }

  void Drain() {
    internal::PoolMessage message;
    message.mutable_draining();
    Send(message, {});
  }

  // Waits until it holds that many answers back, and sends them, last first.
  void Release(size_t count) {
    auto has_enough = [&] { return held_.size() >= count; };
    absl::MutexLock lock(mutex_, absl::Condition(&has_enough));
    for (; !held_.empty(); held_.pop_back()) {
      Send(held_.back().first, held_.back().second);
    }
  }

  void DropBlocks() {
    absl::MutexLock lock(mutex_);
    blocks_.clear();
  }

  // These block until it is so.
  void WaitForBlocks(size_t count) {
    auto is_so = [&] { return blocks_.size() == count; };
    absl::MutexLock lock(mutex_, absl::Condition(&is_so));
  }
  void WaitForHeld(size_t count) {
    auto is_so = [&] { return held_.size() >= count; };
    absl::MutexLock lock(mutex_, absl::Condition(&is_so));
  }
  void WaitForCancellations(int count) {
    auto is_so = [&] { return cancellations_ >= count; };
    absl::MutexLock lock(mutex_, absl::Condition(&is_so));
  }

 private:
  using Values = std::vector<Value>;

  void Send(const internal::PoolMessage& message, Values values) {
    Envelope envelope = {.values = std::move(values)};
    envelope.message.set_pool(message.SerializeAsString());
    link_.Send(std::move(envelope), absl::InfiniteFuture()).IgnoreError();
  }

  void Work() {
    for (auto got = link_.Receive(); got.ok(); got = link_.Receive()) {
      internal::PoolMessage message;
      if (!message.ParseFromString(got->message.pool())) return pipe_.Cut();
      absl::MutexLock lock(mutex_);
      cancellations_ += message.cancel().requests_size();
      for (const std::string& prefix : message.free().prefixes()) {
        std::erase_if(blocks_, [&](const auto& block) {
          return absl::StartsWith(block.first, prefix);
        });
      }
      if (message.has_request()) Answer(message.request(), got->values);
    }
  }

  void Answer(const internal::PoolRequest& request, const Values& given) {
    internal::PoolMessage message;
    internal::PoolReply& reply = *message.mutable_reply();
    reply.set_id(request.id());
    const internal::PoolTask& task = request.task();
    for (int i = 0; i < task.attached_size(); ++i) {
      blocks_[task.attached(i)] = *given.at(i).As<Tensor>();
    }
    Values values = task.has_stage() ? Run(task, reply) : Values();
    switch (script_ ? script_(request, reply) : Action::kAnswer) {
      case Action::kAnswer:
        return Send(message, std::move(values));
      case Action::kHold:
        return held_.push_back({message, std::move(values)});
      case Action::kDie:
        return pipe_.Cut();
    }
  }

  Values Run(const internal::PoolTask& task, internal::PoolReply& reply) {
    const auto need = [&](const std::string& key) {
      if (!key.empty() && !blocks_.contains(key)) reply.add_missing_blocks(key);
    };
    for (const auto& input : task.inputs()) need(input.block());
    for (const auto& leaf : task.leaves()) need(leaf.block());
    if (!reply.missing_blocks().empty()) return {};
    std::vector<int64_t> result(task.rows());
    if (task.leaves(0).has_block()) {
      std::ranges::copy(blocks_[task.leaves(0).block()].elements<int64_t>(),
                        result.begin());
    }
    for (int64_t& element : result) ++element;
    reply.add_outputs()->set_rows(task.rows());
    const Tensor tensor = Tensor::Vector<int64_t>(result);
    if (task.has_keep()) blocks_[task.keep().block()] = tensor;
    if (task.has_keep() || task.has_write()) return {};
    reply.mutable_outputs(0)->set_tensor_count(1);
    return {tensor};
  }

  const Script script_;
  Pipe pipe_;
  Link link_{pipe_.end(1)};
  absl::Mutex mutex_;
  std::map<std::string, Tensor> blocks_;
  std::vector<std::pair<internal::PoolMessage, Values>> held_;
  int cancellations_ = 0;
  absl::Notification has_left_;
  std::thread worker_;
  std::thread server_;
};

}  // namespace insitu

#endif  // TESTS_SUPPORT_FAKE_POOL_WORKER_H_
