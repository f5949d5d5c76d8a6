#include "server/worker/link_server.h"

#include <algorithm>
#include <deque>
#include <list>
#include <utility>

#include "common/base/errors.h"
#include "common/ops/movable.h"
#include "server/worker/kept_inputs.h"
#include "server/worker/stage_answer.h"

namespace insitu {
namespace {

constexpr absl::Duration kSendTimeout = absl::Seconds(60);
constexpr absl::Duration kLongestStage = absl::Hours(24 * 7);
// An EndJob can overtake the chunks of its own stage.
constexpr size_t kEndedJobsRemembered = 4 * Link::kMaxTransfers;
// No analyst's name, so that a refresh waits for nobody's stages.
constexpr std::string_view kRefreshOwner = "\nrefresh";

class LinkServer {
 public:
  LinkServer(Site& site, LinkTransport& transport, OnOpenRelay on_open_relay)
      : site_(site),
        on_open_relay_(std::move(on_open_relay)),
        link_(transport) {}

  ~LinkServer() {
    link_.Close();
    absl::MutexLock lock(mutex_);
    for (Task& task : tasks_) task.stop.Cancel();
    mutex_.Await(absl::Condition(
        +[](std::list<Task>* tasks) { return tasks->empty(); }, &tasks_));
  }
  LinkServer(const LinkServer&) = delete;
  LinkServer& operator=(const LinkServer&) = delete;

  absl::Status Serve() {
    Register(/*refresh=*/0);
    while (true) {
      ASSIGN_OR_RETURN(Envelope envelope, link_.Receive());
      v1::LinkMessage& message = envelope.message;
      if (message.has_run_stage()) {
        StartStage(std::make_shared<const v1::RunStage>(
                       std::move(*message.mutable_run_stage())),
                   envelope.values);
      } else if (message.has_end_job()) {
        EndJob({message.end_job().session(), message.end_job().job()});
      } else if (message.has_open_relay() && on_open_relay_) {
        on_open_relay_(message.open_relay());
      } else if (message.has_refresh()) {
        // If the queue is full, the coordinator goes on with what it knows.
        Start(std::string(kRefreshOwner), {}, absl::InfiniteFuture(),
              [this, id = message.refresh().id()](const StopToken&) {
                Register(id);
              })
            .IgnoreError();
      } else if (message.has_pool()) {
        return AsRefusalIfAboutRows(PinnedRowsError());
      } else {
        return PlanError("a worker does not expect this message");
      }
    }
  }

 private:
  struct Task {
    Task(JobId job, absl::Time deadline)
        : job(std::move(job)), stop(deadline) {}

    JobId job;
    StopToken stop;
  };

  // Runs `work` off this thread, which must stay free to read.
  absl::Status Start(const std::string& owner, JobId job, absl::Time deadline,
                     absl::AnyInvocable<void(const StopToken&)> work) {
    absl::MutexLock lock(mutex_);
    const auto task = tasks_.emplace(tasks_.end(), std::move(job), deadline);
    if (site_.tasks().TrySchedule(
            owner, [this, task, work = std::move(work)]() mutable {
              work(task->stop);
              absl::MutexLock done(mutex_);
              tasks_.erase(task);
            })) {
      return absl::OkStatus();
    }
    tasks_.erase(task);
    return BusyError();
  }

  void StartStage(const std::shared_ptr<const v1::RunStage>& request,
                  const std::vector<Value>& sent) {
    JobId job = JobOf(*request);
    if (std::ranges::count(ended_jobs_, job) > 0) {
      site_.audit().NoteUnstarted(*request,
                                  absl::CancelledError("its job had ended"));
      return;
    }
    absl::StatusOr<WorkGate::Ticket> ticket = site_.work().Enter();
    if (!ticket.ok()) {
      // An answer would fail the job. Without one, the coordinator sees the
      // link end, and sends the stage again if the site is back in time.
      site_.audit().NoteUnstarted(*request, ticket.status());
      return;
    }
    const absl::Time deadline =
        absl::Now() +
        std::min(absl::Milliseconds(request->deadline_ms()), kLongestStage);
    absl::StatusOr<StageValues> values = kept_.ValuesOf(*request, sent);
    absl::Status status = values.status();
    if (status.ok()) {
      status = Start(request->analyst(), std::move(job), deadline,
                     [this, request, ticket = *std::move(ticket),
                      values = *std::move(values)](const StopToken& stop) {
                       RunStage(*request, values, stop);
                     });
    }
    if (!status.ok()) Send(AnswerUnstarted(site_, *request, status));
  }

  void RunStage(const v1::RunStage& request, const StageValues& values,
                const StopToken& stop) {
    Envelope answer = AnswerStage(site_, request, values, stop);
    // So that the coordinator can plan again for a changed file or key share.
    if (answer.message.stage_result().error().code() ==
            static_cast<int>(absl::StatusCode::kAborted) ||
        site_.aggregator().HasUnannouncedShare()) {
      Register(/*refresh=*/0);
    }
    const absl::Status sent = SendOrAbort(std::move(answer));
    if (absl::IsResourceExhausted(sent)) Send(FailureOf(request.key(), sent));
  }

  void EndJob(JobId job) {
    kept_.FreeAll(job);
    {
      absl::MutexLock lock(mutex_);
      for (Task& task : tasks_) {
        if (task.job == job) task.stop.Cancel();
      }
    }
    if (ended_jobs_.size() == kEndedJobsRemembered) ended_jobs_.pop_front();
    ended_jobs_.push_back(std::move(job));
  }

  void Register(uint64_t refresh) {
    // Or an older description could be sent after a newer one.
    absl::MutexLock in_order(registering_);
    Envelope envelope;
    v1::Registration& registration = *envelope.message.mutable_registration();
    registration.set_protocol_version(kProtocolVersion);
    registration.set_name(site_.name());
    registration.set_software_version(INSITU_VERSION);
    registration.set_refresh(refresh);
    *registration.mutable_datasets() = site_.datasets().Describe();
    if (std::optional<v1::KeyShare> share = site_.aggregator().Announce()) {
      *registration.mutable_key_share() = *std::move(share);
    }
    Send(std::move(envelope));
  }

  // A link that takes nothing for so long is ended, so that the coordinator
  // does not wait for a reply that was dropped.
  absl::Status SendOrAbort(Envelope envelope) {
    absl::Status status =
        link_.Send(std::move(envelope), absl::Now() + kSendTimeout);
    if (absl::IsDeadlineExceeded(status)) link_.Abort();
    return status;
  }
  void Send(Envelope envelope) {
    SendOrAbort(std::move(envelope)).IgnoreError();
  }

  Site& site_;
  const OnOpenRelay on_open_relay_;
  Link link_;
  KeptInputs kept_;
  std::deque<JobId> ended_jobs_;
  absl::Mutex registering_;
  absl::Mutex mutex_;
  std::list<Task> tasks_ ABSL_GUARDED_BY(mutex_);  // Queued or running.
};

}  // namespace

absl::Status ServeLink(Site& site, LinkTransport& transport,
                       OnOpenRelay on_open_relay) {
  return LinkServer(site, transport, std::move(on_open_relay)).Serve();
}

}  // namespace insitu
