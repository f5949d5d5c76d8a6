#include "server/worker/pool/pool_link_server.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "common/base/errors.h"
#include "common/net/endpoints.h"
#include "common/program/diagnostics.h"
#include "server/daemon/log_fields.h"

namespace insitu {
namespace {

constexpr absl::Duration kReplyTimeout = absl::Seconds(60);
constexpr absl::Duration kLongestRequest = absl::Hours(24 * 7);
constexpr size_t kQueuedRequests = 1024;
constexpr int kSpareTaskThreads = 8;
constexpr size_t kEarlyCancelsRemembered = 4 * Link::kMaxTransfers;

FairPool::Limits TaskLimits(int threads) {
  const size_t waiting = kQueuedRequests + 4 * static_cast<size_t>(threads);
  return {.threads = threads,
          .spare_threads = kSpareTaskThreads,
          .waiting_per_owner = waiting,
          .waiting = 4 * waiting};
}

const WorkMetric& TaskMetric() {
  static const WorkMetric metric("insitu_pool_task", "Pool tasks");
  return metric;
}

bool OnlyStores(const internal::PoolRequest& request) {
  return request.has_task() && !request.task().has_stage();
}

// Holds those of the task's blocks that are in memory.
void PinBlocks(const internal::PoolTask& task, BlockStore& store,
               std::vector<BlockRef>& pins) {
  auto pin_all = [&](const auto& users) {
    for (const auto& user : users) {
      if (!user.block().empty()) pins.push_back(store.Pin(user.block()));
    }
  };
  pin_all(task.inputs());
  pin_all(task.models());
  pin_all(task.tables());
  pin_all(task.leaves());
}

}  // namespace

struct PoolLinkServer::Request {
  explicit Request(internal::PoolRequest sent)
      : message(std::move(sent)),
        stop(absl::Now() + std::min(absl::Milliseconds(message.deadline_ms()),
                                    kLongestRequest)) {}

  const internal::PoolRequest message;
  StopToken stop;
  std::vector<Tensor> values;  // Those after the attached blocks.
  std::vector<BlockRef> pins;
};

PoolLinkServer::PoolLinkServer(const PoolMeans& means, LinkTransport& transport)
    : means_(means),
      store_(means.memory_bytes, means.spill),
      runner_(store_, means.files, means.runtime, means.gpu),
      link_(transport),
      threads_(TaskLimits(static_cast<int>(means.hello.threads()))) {
  internal::PoolMessage message;
  *message.mutable_hello() = means.hello;
  Send(message, {}, kReplyTimeout).IgnoreError();
}

PoolLinkServer::~PoolLinkServer() {
  link_.Close();
  absl::MutexLock lock(mutex_);
  for (const auto& [id, request] : requests_) request->stop.Cancel();
}

bool PoolLinkServer::AnnounceDraining() {
  internal::PoolMessage message;
  message.mutable_draining();
  return Send(message, {}, absl::ZeroDuration()).ok();
}

void PoolLinkServer::Measure(PoolLinkServer* server, Readings& readings) {
  TaskMetric();  // So that its counters start at 0.
  internal::PoolReply holdings;
  if (server != nullptr) server->SetHoldings(holdings);
  readings.Gauge("insitu_pool_tasks_running", "Pool tasks that have a thread.",
                 server == nullptr ? 0 : server->running_tasks_.load());
  readings.Gauge("insitu_pool_memory_bytes", "What counts against memory_mb.",
                 static_cast<double>(holdings.memory_bytes()));
  readings.Gauge("insitu_pool_spilled_bytes", "What counts against spill_mb.",
                 static_cast<double>(holdings.spilled_bytes()));
}

absl::Status PoolLinkServer::Serve() {
  while (true) {
    ASSIGN_OR_RETURN(const Envelope envelope, link_.Receive());
    internal::PoolMessage message;
    if (!message.ParseFromString(envelope.message.pool())) message.Clear();
    if (message.has_request()) {
      RETURN_IF_ERROR(
          Start(std::move(*message.mutable_request()), envelope.values));
    } else if (message.has_cancel()) {
      for (uint64_t id : message.cancel().requests()) Cancel(id);
    } else if (message.has_free()) {
      Free(message.free());
    } else {
      return PlanError("a pool worker does not expect this message");
    }
  }
}

absl::Status PoolLinkServer::Start(internal::PoolRequest message,
                                   const std::vector<Value>& values) {
  const auto request = std::make_shared<Request>(std::move(message));
  const uint64_t id = request->message.id();
  {
    absl::MutexLock lock(mutex_);
    if (!requests_.emplace(id, request).second) {
      return PlanError("two requests have the id ", id);
    }
  }
  if (std::ranges::count(early_cancels_, id) > 0) request->stop.Cancel();
  absl::Status status = Admit(*request, values);
  if (status.ok() && OnlyStores(request->message)) {
    Answer(*request, TaskResult());
  } else if (status.ok() &&
             !threads_.TrySchedule(request->message.analyst(), [this, request] {
               Answer(*request, Run(*request));
             })) {
    status = absl::ResourceExhaustedError("the pool worker's queue is full");
  }
  if (!status.ok()) Answer(*request, status);
  return absl::OkStatus();
}

// Blocks are stored on the reading thread: the next request may count on them,
// and a disk that is slow to make room then holds the sender back.
absl::Status PoolLinkServer::Admit(Request& request,
                                   const std::vector<Value>& values) {
  if (means_.hello.is_private() &&
      request.message.analyst() != means_.hello.analyst()) {
    return absl::PermissionDeniedError(
        "this pool worker is private to another analyst");
  }
  // The job's blocks may have been freed already.
  if (request.stop.cancelled()) return request.stop.Check();
  const internal::PoolTask& task = request.message.task();
  ASSIGN_OR_RETURN(const std::vector<Tensor> tensors, TensorsOfTask(values));
  if (task.attached_size() > std::ssize(tensors)) {
    return PlanError("there are fewer values than attached blocks");
  }
  auto next = tensors.begin();
  for (const std::string& key : task.attached()) {
    request.pins.push_back(store_.Attach(key, *next++));
  }
  request.values.assign(next, tensors.end());
  if (!task.attached().empty()) {
    PinBlocks(task, store_, request.pins);
    store_.Trim();
  }
  return absl::OkStatus();
}

void PoolLinkServer::Cancel(uint64_t id) {
  absl::MutexLock lock(mutex_);
  if (const auto found = requests_.find(id); found != requests_.end()) {
    return found->second->stop.Cancel();
  }
  if (early_cancels_.size() == kEarlyCancelsRemembered) {
    early_cancels_.pop_front();
  }
  early_cancels_.push_back(id);
}

void PoolLinkServer::Free(const internal::PoolFree& blocks) {
  for (const std::string& prefix : blocks.prefixes()) store_.Free(prefix);
  internal::PoolMessage message;
  SetHoldings(*message.mutable_reply());
  // If the link is full, other replies will tell.
  Send(message, {}, absl::ZeroDuration()).IgnoreError();
}

void PoolLinkServer::SetHoldings(internal::PoolReply& reply) {
  reply.set_memory_bytes(store_.budget().used());
  reply.set_spilled_bytes(store_.spilled_bytes());
}

absl::StatusOr<TaskResult> PoolLinkServer::RunTask(const Request& request) {
  const internal::PoolRequest& message = request.message;
  const LogFields job = {{"job", message.task().job_id()},
                         {"analyst", message.analyst()}};
  const absl::Time start = absl::Now();
  ++running_tasks_;
  absl::StatusOr<TaskResult> result = runner_.Run({.task = message.task(),
                                                   .analyst = message.analyst(),
                                                   .values = request.values,
                                                   .stop = request.stop,
                                                   .profile = message.profile(),
                                                   .device = message.device()});
  --running_tasks_;
  TaskMetric().Add(result.status(), absl::Now() - start);
  // A job can have thousands of tasks, and a slow one's twin is cancelled.
  if (!result.ok() && !absl::IsCancelled(result.status())) {
    const LogFields why = {{"error", std::string(result.status().message())}};
    LOG(INFO) << "task " << OutcomeName(result.status());
  }
  return result;
}

absl::StatusOr<TaskResult> PoolLinkServer::Run(const Request& request) {
  const internal::PoolRequest& message = request.message;
  // It is never too late to clean up.
  if (message.output().kind() != internal::OutputStep::KIND_ABORT) {
    RETURN_IF_ERROR(request.stop.Check());
  }
  if (message.has_task()) return RunTask(request);
  TaskResult result;
  if (message.has_list()) {
    ASSIGN_OR_RETURN(const std::vector<internal::PoolFile> files,
                     means_.files.List(message.list(), request.stop));
    result.reply.mutable_files()->Assign(files.begin(), files.end());
  } else if (message.has_inspect()) {
    ASSIGN_OR_RETURN(*result.reply.mutable_layout(),
                     means_.files.Inspect(message.inspect(), request.stop));
  } else if (message.has_output()) {
    RETURN_IF_ERROR(means_.files.Apply(message.output()));
  } else {
    return PlanError("the request is of no known kind");
  }
  return result;
}

void PoolLinkServer::Answer(Request& request,
                            absl::StatusOr<TaskResult> result) {
  request.pins.clear();
  // Blocks that were brought for a task which is yet to run must not go first.
  const bool has_sequel =
      result.ok() &&
      (OnlyStores(request.message) || !result->reply.missing_blocks().empty());
  if (!has_sequel) store_.Trim();
  {
    absl::MutexLock lock(mutex_);
    requests_.erase(request.message.id());
  }
  auto send = [&](absl::StatusOr<TaskResult> outcome) {
    internal::PoolMessage message;
    internal::PoolReply& reply = *message.mutable_reply();
    std::vector<Value> values;
    if (outcome.ok()) {
      reply = std::move(outcome->reply);
      values = std::move(outcome->values);
    } else {
      *reply.mutable_error() = ToProto(outcome.status());
      if (auto at = DetailOf(outcome.status()).instruction) {
        reply.set_instruction(*at);
      }
    }
    reply.set_id(request.message.id());
    SetHoldings(reply);
    return Send(message, std::move(values), kReplyTimeout);
  };
  absl::Status sent = send(std::move(result));
  if (absl::IsResourceExhausted(sent)) sent = send(sent);
  // Or the coordinator would wait for a reply that was dropped.
  if (!sent.ok()) link_.Abort();
}

absl::Status PoolLinkServer::Send(const internal::PoolMessage& message,
                                  std::vector<Value> values,
                                  absl::Duration patience) {
  Envelope envelope = {.values = std::move(values)};
  envelope.message.set_pool(message.SerializeAsString());
  // A larger one would end the link, at each worker that was asked in turn.
  if (envelope.message.pool().size() > kMaxMessageBytes / 2) {
    return absl::ResourceExhaustedError(
        "the pool worker's answer is too large; name fewer files at once");
  }
  return link_.Send(std::move(envelope), absl::Now() + patience);
}

}  // namespace insitu
