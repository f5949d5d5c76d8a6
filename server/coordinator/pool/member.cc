#include "server/coordinator/pool/member.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr absl::Duration kStalledAfter = absl::Milliseconds(500);
// Beyond two for each thread. It is half of what a worker queues.
constexpr size_t kSpareOpenRequests = 512;

}  // namespace

PoolMember::PoolMember(uint64_t id, internal::PoolHello hello,
                       LinkTransport& transport)
    : id_(id), hello_(std::move(hello)), link_(transport) {}

absl::Status PoolMember::Serve() {
  absl::Status reason = Receive();
  link_.Close();
  std::map<uint64_t, OpenRequest> unanswered;
  {
    absl::MutexLock lock(mutex_);
    has_ended_ = true;
    unanswered.swap(open_);
    families_.clear();
    if (is_draining_ && unanswered.empty()) return absl::OkStatus();
  }
  for (auto& [id, request] : unanswered) {
    if (request.on_reply) std::move(request.on_reply)(reason);
  }
  return reason;
}

absl::Status PoolMember::Receive() {
  while (true) {
    ASSIGN_OR_RETURN(const Envelope envelope, link_.Receive());
    internal::PoolMessage message;
    if (!message.ParseFromString(envelope.message.pool()) ||
        !(message.has_reply() || message.has_draining())) {
      return PlanError("a coordinator does not expect this message");
    }
    if (message.has_reply()) {
      MemberReply reply = {std::move(*message.mutable_reply())};
      for (const Value& value : envelope.values) {
        const auto* tensor = value.As<Tensor>();
        if (tensor == nullptr) return PlanError("a result is not a tensor");
        reply.tensors.push_back(*tensor);
      }
      RETURN_IF_ERROR(Deliver(std::move(reply)));
      SendDeferred();
    }
    absl::MutexLock lock(mutex_);
    is_draining_ |= message.has_draining();
    if (is_draining_ && open_.empty())
      return absl::CancelledError("it drained");
  }
}

absl::Status PoolMember::Deliver(MemberReply reply) {
  absl::ReleasableMutexLock lock(mutex_);
  const internal::PoolReply& proto = reply.proto;
  memory_bytes_ = proto.memory_bytes();
  spilled_bytes_ = proto.spilled_bytes();
  if (proto.id() == 0) return absl::OkStatus();  // It answers a PoolFree.
  auto entry = open_.extract(proto.id());
  if (entry.empty()) return PlanError("a reply answers no request");
  OpenRequest& request = entry.mapped();
  silent_since_ = absl::InfiniteFuture();
  Settle(request.attached, !proto.has_error());
  Settle(request.made, !proto.has_error() && proto.missing_blocks().empty());
  for (const std::string& key : proto.missing_blocks()) {
    const auto family = families_.find(FamilyOf(key));
    if (family != families_.end()) family->second.blocks.erase(key);
  }
  lock.Release();
  if (request.on_reply) std::move(request.on_reply)(std::move(reply));
  return absl::OkStatus();
}

std::vector<std::string> PoolMember::Await(std::vector<BlockKey> keys) {
  std::vector<std::string> texts;
  for (BlockKey& key : keys) {
    Family& family = families_[FamilyOf(key.text)];
    family.owner = key.owner;
    Holds& holds = family.blocks[key.text];
    holds = std::max(holds, Holds::kSoon);
    ++family.awaited;
    texts.push_back(std::move(key.text));
  }
  return texts;
}

void PoolMember::Settle(const std::vector<std::string>& keys,
                        bool have_arrived) {
  for (const std::string& key : keys) {
    Family& family = families_[FamilyOf(key)];
    --family.awaited;
    Holds& holds = family.blocks[key];
    if (have_arrived) {
      holds = Holds::kYes;
    } else if (holds == Holds::kSoon) {
      holds = Holds::kNo;
    }
  }
}

absl::StatusOr<std::optional<uint64_t>> PoolMember::Send(MemberRequest request,
                                                         OnReply on_reply) {
  uint64_t id = 0;
  {
    absl::MutexLock lock(mutex_);
    if (is_draining_ || has_ended_) return std::nullopt;
    id = ++last_request_;
    open_[id] = {Await(std::move(request.attached)),
                 Await(std::move(request.made)), std::move(on_reply)};
  }
  request.proto.set_id(id);
  internal::PoolMessage message;
  *message.mutable_request() = std::move(request.proto);
  Envelope envelope = {.values = std::move(request.values)};
  envelope.message.set_pool(
      absl::StrCat(request.common, message.SerializeAsString()));
  absl::Status sent = link_.Send(std::move(envelope), absl::InfinitePast());
  if (sent.ok()) return id;

  absl::MutexLock lock(mutex_);
  auto entry = open_.extract(id);
  if (entry.empty()) return id;  // Serve() has answered it.
  Settle(entry.mapped().attached, false);
  Settle(entry.mapped().made, false);
  if (is_draining_ && open_.empty()) link_.Abort();
  if (absl::IsUnavailable(sent) || absl::IsDeadlineExceeded(sent)) {
    return std::nullopt;
  }
  return sent;
}

bool PoolMember::SendSmall(const internal::PoolMessage& message) {
  Envelope envelope;
  envelope.message.set_pool(message.SerializeAsString());
  return link_.Send(std::move(envelope), absl::InfinitePast()).ok();
}

void PoolMember::Cancel(uint64_t request) {
  absl::MutexLock lock(mutex_);
  const auto entry = open_.find(request);
  if (entry == open_.end()) return;
  entry->second.on_reply = nullptr;
  silent_since_ = std::min(silent_since_, absl::Now());
  internal::PoolMessage message;
  message.mutable_cancel()->add_requests(request);
  // If this is lost, the request just runs to its end.
  SendSmall(message);
}

void PoolMember::SendAfterwards(internal::PoolRequest request) {
  {
    absl::MutexLock lock(mutex_);
    deferred_.emplace(last_request_, std::move(request));
  }
  SendDeferred();
}

void PoolMember::SendDeferred() {
  while (true) {
    absl::ReleasableMutexLock lock(mutex_);
    if (deferred_.empty() ||
        (!open_.empty() && open_.begin()->first <= deferred_.begin()->first)) {
      return;
    }
    auto due = deferred_.extract(deferred_.begin());
    lock.Release();
    Send({.proto = std::move(due.mapped())}, nullptr).IgnoreError();
  }
}

PoolMember::Reservation PoolMember::Reserve() {
  absl::MutexLock lock(mutex_);
  if (!reservation_.expired()) return nullptr;
  Reservation reservation = std::make_shared<char>();
  reservation_ = reservation;
  return reservation;
}

bool PoolMember::Admits(const Reservation& reservation) {
  absl::MutexLock lock(mutex_);
  if (reservation != nullptr) return open_.empty();
  return reservation_.expired() &&
         open_.size() < kSpareOpenRequests + 2 * size_t{hello_.threads()};
}

PoolMember::Holds PoolMember::Has(const BlockKey& key) {
  absl::MutexLock lock(mutex_);
  const auto entry = families_.find(FamilyOf(key.text));
  if (entry == families_.end()) return Holds::kNo;
  Family& family = entry->second;
  if (family.owner.expired()) family.owner = key.owner;
  const auto block = family.blocks.find(key.text);
  return block == family.blocks.end() ? Holds::kNo : block->second;
}

void PoolMember::FreeUnowned() {
  internal::PoolMessage message;
  // Held while sending, so that no later block of these families comes first.
  absl::MutexLock lock(mutex_);
  for (const auto& [name, family] : families_) {
    if (family.awaited == 0 && family.owner.expired()) {
      message.mutable_free()->add_prefixes(name);
    }
  }
  if (!message.has_free() || !SendSmall(message)) return;
  for (const std::string& name : message.free().prefixes()) {
    families_.erase(name);
  }
}

bool PoolMember::WorksFor(const std::string& analyst) const {
  return !is_private() || hello_.analyst() == analyst;
}

PoolMember::State PoolMember::state() {
  absl::MutexLock lock(mutex_);
  if (is_draining_ || has_ended_) return State::kLeaving;
  return absl::Now() - silent_since_ > kStalledAfter ? State::kStalled
                                                     : State::kReady;
}

bool PoolMember::is_draining() {
  absl::MutexLock lock(mutex_);
  return is_draining_;
}

bool PoolMember::has_ended() {
  absl::MutexLock lock(mutex_);
  return has_ended_;
}

size_t PoolMember::open_requests() {
  absl::MutexLock lock(mutex_);
  return open_.size();
}

v1::PoolWorker PoolMember::Describe() {
  v1::PoolWorker worker;
  worker.set_name(name());
  worker.set_threads(threads());
  absl::MutexLock lock(mutex_);
  worker.set_draining(is_draining_);
  worker.set_memory_bytes(memory_bytes_);
  worker.set_spilled_bytes(spilled_bytes_);
  return worker;
}

}  // namespace insitu
