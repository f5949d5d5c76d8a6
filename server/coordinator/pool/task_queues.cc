#include "server/coordinator/pool/task_queues.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/base/errors.h"

namespace insitu {
namespace {

// Beyond this, repeating a partition's lineage costs more than a fair share
// saves.
constexpr int64_t kMaxRebalancedDepth = 2;
constexpr size_t kPlacedPerStopCheck = 1024;

std::optional<size_t> FirstBelow(const std::set<size_t>& tasks, size_t limit) {
  if (tasks.empty() || *tasks.begin() >= limit) return std::nullopt;
  return *tasks.begin();
}

}  // namespace

TaskQueues::TaskQueues(const PoolWork& work, const PoolWork::Traits& traits,
                       const StopToken& stop)
    : work_(work), traits_(traits), stop_(stop) {
  for (size_t task = 0; task < traits.tasks; ++task) Add(task);
}

void TaskQueues::Add(size_t task) {
  queued_.insert(task);
  is_placed_ = false;
}

void TaskQueues::Remove(size_t task) {
  queued_.erase(task);
  for (auto& [id, lane] : lanes_) {
    lane.own.erase(task);
    lane.also_held.erase(task);
  }
}

absl::Status TaskQueues::Place(const PoolMemberList& workers) {
  if (std::exchange(is_placed_, true) && workers == workers_) {
    return absl::OkStatus();
  }
  workers_ = workers;
  lanes_.clear();
  for (const std::shared_ptr<PoolMember>& member : workers_) {
    lanes_[member->id()] = {.member = member.get(),
                            .other_requests = member->open_requests()};
  }
  if (!traits_.pins.empty()) return PlaceByPin();
  if (lanes_.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(PlaceByLocality());
  if (traits_.lineage_depth <= kMaxRebalancedDepth) FeedStarved();
  return absl::OkStatus();
}

absl::Status TaskQueues::PlaceByPin() {
  for (const size_t task : queued_) {
    const WorkerPin& pin = traits_.pins[task];
    const auto lane = lanes_.find(pin.member);
    if (lane == lanes_.end()) {
      return PartitionsLostError(work_.Describe(task), pin.name);
    }
    lane->second.own.insert(task);
  }
  return absl::OkStatus();
}

absl::Status TaskQueues::PlaceByLocality() {
  struct Choice {
    size_t task = 0;
    std::vector<Lane*> best;  // None if no worker holds anything.
    int64_t bytes = 0;
  };
  auto check_stop = [this, steps = size_t{0}]() mutable {
    return ++steps % kPlacedPerStopCheck == 0 ? stop_.Check()
                                              : absl::OkStatus();
  };
  std::vector<Lane*> all;
  all.reserve(workers_.size());
  for (const auto& member : workers_) all.push_back(&lanes_[member->id()]);
  // These go last, where they even out the others.
  std::vector<Choice> choices;
  for (const size_t task : queued_) {
    RETURN_IF_ERROR(check_stop());
    Choice choice = {task};
    for (Lane* lane : all) {
      const int64_t bytes = work_.BytesHeld(task, *lane->member);
      if (bytes > choice.bytes) choice = {task, {}, bytes};
      if (bytes > 0 && bytes == choice.bytes) choice.best.push_back(lane);
    }
    if (choice.best.size() == 1) {
      choice.best[0]->own.insert(task);
    } else {
      choices.push_back(std::move(choice));
    }
  }
  for (const Choice& choice : choices) {
    RETURN_IF_ERROR(check_stop());
    Lane* chosen = std::ranges::min(
        choice.best.empty() ? all : choice.best, {}, [](const Lane* lane) {
          return std::pair(
              static_cast<double>(lane->own.size()) / lane->member->threads(),
              lane->other_requests);
        });
    chosen->own.insert(choice.task);
    for (Lane* lane : choice.best) {
      if (lane != chosen) lane->also_held.insert(choice.task);
    }
  }
  return absl::OkStatus();
}

// A cap at exactly the fair share would move data after every uneven pass.
void TaskQueues::FeedStarved() {
  size_t threads = 0;
  for (const auto& [id, lane] : lanes_) threads += lane.member->threads();
  const auto share_of = [&](const Lane& lane) {
    return queued_.size() * lane.member->threads() / threads;
  };
  for (auto& [id, starved] : lanes_) {
    const size_t share = share_of(starved);
    if (2 * starved.own.size() >= share) continue;
    for (size_t turn = 0; starved.own.size() < share; ++turn) {
      const auto fullest =
          std::ranges::max_element(lanes_, {}, [&](const auto& entry) {
            return std::ssize(entry.second.own) -
                   static_cast<int64_t>(share_of(entry.second));
          });
      std::set<size_t>& from = fullest->second.own;
      // From all over the pass, so that results still arrive nearly in order.
      auto task =
          from.lower_bound(*queued_.begin() + turn * queued_.size() / share);
      if (task == from.end()) --task;
      fullest->second.also_held.insert(*task);
      starved.also_held.erase(*task);
      starved.own.insert(from.extract(task));
    }
  }
}

std::optional<size_t> TaskQueues::Own(uint64_t worker, size_t limit) const {
  return FirstBelow(lanes_.at(worker).own, limit);
}

std::optional<size_t> TaskQueues::AlsoHeld(uint64_t worker,
                                           size_t limit) const {
  return FirstBelow(lanes_.at(worker).also_held, limit);
}

std::optional<size_t> TaskQueues::OfLongestQueue(size_t limit) const {
  std::optional<size_t> task;
  size_t longest = 0;
  for (const auto& [id, lane] : lanes_) {
    if (lane.own.size() <= longest || !FirstBelow(lane.own, limit)) continue;
    task = *lane.own.begin();
    longest = lane.own.size();
  }
  return task;
}

}  // namespace insitu
