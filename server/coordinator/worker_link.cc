#include "server/coordinator/worker_link.h"

#include <utility>

#include "absl/time/clock.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr absl::Duration kControlSendTimeout = absl::Seconds(1);

}  // namespace

WorkerLink::Key WorkerLink::KeyOf(const v1::StageKey& key) {
  return {key.session(), key.job(), key.step(), key.epoch()};
}

absl::Status WorkerLink::Receive(OnRegistration on_registration) {
  while (true) {
    ASSIGN_OR_RETURN(Envelope envelope, link_.Receive());
    if (envelope.message.has_registration()) {
      RETURN_IF_ERROR(on_registration(envelope.message.registration()));
    } else if (envelope.message.has_stage_result()) {
      const Key key = KeyOf(envelope.message.stage_result().key());
      Deliver(key, std::move(envelope));
    } else {
      return PlanError("a coordinator does not expect this message");
    }
  }
}

absl::Status WorkerLink::Serve(OnRegistration on_registration) {
  absl::Status reason = Receive(on_registration);
  link_.Close();

  std::map<Key, Reply> waiting;
  {
    absl::MutexLock lock(mutex_);
    waiting.swap(waiting_);
  }
  for (auto& [key, reply] : waiting) {
    std::move(reply)(absl::UnavailableError("the link ended"));
  }
  return reason;
}

void WorkerLink::Deliver(const Key& key, absl::StatusOr<Envelope> result) {
  absl::ReleasableMutexLock lock(mutex_);
  auto entry = waiting_.extract(key);
  lock.Release();
  if (!entry.empty()) std::move(entry.mapped())(std::move(result));
}

void WorkerLink::RunStage(Envelope request, absl::Time deadline, Reply reply) {
  const Key key = KeyOf(request.message.run_stage().key());
  {
    absl::MutexLock lock(mutex_);
    waiting_[key] = std::move(reply);
  }
  const absl::Status sent = link_.Send(std::move(request), deadline);
  if (!sent.ok()) Deliver(key, sent);
}

void WorkerLink::EndJob(const std::string& session, uint64_t job) {
  {
    absl::MutexLock lock(mutex_);
    waiting_.erase(waiting_.lower_bound({session, job, 0, 0}),
                   waiting_.lower_bound({session, job + 1, 0, 0}));
  }
  Envelope envelope;
  envelope.message.mutable_end_job()->set_session(session);
  envelope.message.mutable_end_job()->set_job(job);
  // If this is lost, the stage still stops at its deadline.
  link_.Send(std::move(envelope), absl::Now() + kControlSendTimeout)
      .IgnoreError();
}

bool WorkerLink::RequestRefresh(uint64_t id) {
  Envelope envelope;
  envelope.message.mutable_refresh()->set_id(id);
  return link_.Send(std::move(envelope), absl::Now() + kControlSendTimeout)
      .ok();
}

bool WorkerLink::RequestRelay(const std::string& ticket) {
  Envelope envelope;
  envelope.message.mutable_open_relay()->set_ticket(ticket);
  return link_.Send(std::move(envelope), absl::Now() + kControlSendTimeout)
      .ok();
}

}  // namespace insitu
