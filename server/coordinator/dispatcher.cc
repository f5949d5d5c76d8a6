#include "server/coordinator/dispatcher.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

// Smaller inputs are cheaper to send again than to keep track of.
constexpr int64_t kSmallestKeptBytes = 4096;
// A stage that brings its worker down must not be sent for ever.
constexpr int kMaxTries = 5;

}  // namespace

absl::Status OfflineError(Cluster& cluster, const Strings& sites) {
  Strings lines;
  for (const std::string& site : sites) {
    const absl::Status reason = cluster.LinkTo(site).status();
    lines.push_back(absl::StrCat(
        site, " is unavailable (",
        reason.ok() ? "its link keeps ending" : reason.message(),
        "). Wait for it with a longer timeout, or exclude the site."));
  }
  return WithDetail(absl::UnavailableError(absl::StrJoin(lines, "\n")),
                    {.sites = sites});
}

class Dispatcher::RoundInFlight {
 public:
  RoundInFlight(Dispatcher& dispatcher, const Plan& plan, int round,
                absl::Span<const Tensor> values)
      : dispatcher_(dispatcher),
        context_(dispatcher.context_),
        plan_(plan),
        round_(round),
        values_(values) {
    for (const PlannedStage& stage : plan.rounds[round].stages) {
      for (const auto& [site, unused] : stage.sites) {
        waiting_[site] = {&stage, context_.clock.TimeNow()};
      }
    }
  }

  absl::StatusOr<std::map<std::string, SiteReply>> Run() {
    while (!waiting_.empty()) {
      const absl::Time now = context_.clock.TimeNow();
      Strings offline;
      bool gave_up = false;
      for (auto& [site, waiting] : waiting_) {
        if (dispatcher_.sites_[site].running || TrySend(site, waiting))
          continue;
        offline.push_back(site);
        gave_up |= waiting.tries == kMaxTries ||
                   now - waiting.offline_since >= context_.site_wait;
      }
      // Waiting longer could only add to an error that is already certain.
      if (has_error_ && (gave_up || offline.size() == waiting_.size())) break;
      if (gave_up) return OfflineError(context_.cluster, offline);
      RETURN_IF_ERROR(CheckStop(offline));
      RETURN_IF_ERROR(
          Collect(std::min(now + kPollInterval, context_.stop.deadline())));
    }
    return std::move(replies_);
  }

 private:
  // Where replies wait for the job's thread. It may outlive the job.
  struct Mailbox {
    using Letter = std::pair<std::string, absl::StatusOr<Envelope>>;

    absl::Mutex mutex;
    std::vector<Letter> letters ABSL_GUARDED_BY(mutex);
  };
  struct Waiting {
    const PlannedStage* stage = nullptr;
    absl::Time offline_since;
    int tries = 0;
    // The files that the site has asked for, until they are sent.
    std::vector<Tensor> models;
    int64_t model_bytes_sent = 0;
  };

  absl::Status CheckStop(const Strings& offline) const {
    absl::Status status = context_.stop.Check();
    if (!absl::IsDeadlineExceeded(status)) return status;
    if (!offline.empty()) return OfflineError(context_.cluster, offline);
    Strings late;
    for (const auto& [site, unused] : waiting_) late.push_back(site);
    return WithDetail(
        absl::DeadlineExceededError(absl::StrCat(
            status.message(), " waiting for ", absl::StrJoin(late, ", "))),
        {.sites = late});
  }

  bool TrySend(const std::string& site, Waiting& waiting) {
    if (waiting.tries == kMaxTries) return false;
    const auto link = context_.cluster.LinkTo(site);
    if (!link.ok()) return false;
    AtSite& state = dispatcher_.sites_[site];
    // The cluster may hear of a link's end later than this job did.
    if (state.link == *link && waiting.tries > 0 && waiting.models.empty())
      return false;
    if (state.link != *link) state = {.link = *link};
    state.running = true;
    ++waiting.tries;
    Envelope request = Request(site, *waiting.stage, state.kept);
    request.message.mutable_run_stage()->set_attached_models(
        waiting.models.size());
    for (const Tensor& file : std::exchange(waiting.models, {})) {
      waiting.model_bytes_sent += file.size();
      request.values.emplace_back(file);
    }
    state.link->RunStage(
        std::move(request), context_.stop.deadline(),
        [mailbox = mailbox_, site](absl::StatusOr<Envelope> reply) {
          absl::MutexLock lock(mailbox->mutex);
          mailbox->letters.emplace_back(site, std::move(reply));
        });
    return true;
  }

  // Brings `kept` up to date with what the request tells the site.
  Envelope Request(const std::string& site, const PlannedStage& stage,
                   std::set<ValueId>& kept) {
    Envelope envelope;
    v1::RunStage& request = *envelope.message.mutable_run_stage();
    request.set_protocol_version(kProtocolVersion);
    request.set_analyst(context_.analyst);
    v1::StageKey& key = *request.mutable_key();
    key.set_session(context_.session);
    key.set_job(context_.job);
    key.set_step(round_ + 1);
    key.set_epoch(++dispatcher_.last_epoch_);
    // A second late, so that the job's own timeout is the one that is reported.
    request.set_deadline_ms(absl::ToInt64Milliseconds(context_.stop.deadline() -
                                                      context_.clock.TimeNow() +
                                                      absl::Seconds(1)));
    const auto& versions = stage.sites.at(site);
    request.mutable_dataset_versions()->insert(versions.begin(),
                                               versions.end());
    *request.mutable_stage() = stage.proto;
    auto is_needed_later = [&](ValueId value) {
      return plan_.last_round_sent[value] > round_;
    };
    for (ValueId input : stage.inputs) {
      if (kept.contains(input)) {
        request.add_reuse(input);
        continue;
      }
      envelope.values.emplace_back(values_[input]);
      if (is_needed_later(input) &&
          values_[input].ByteSize() >= kSmallestKeptBytes) {
        request.add_keep(input);
        kept.insert(input);
      }
    }
    for (ValueId value : kept) {
      if (!is_needed_later(value)) request.add_frees(value);
    }
    for (uint64_t value : request.frees()) kept.erase(static_cast<int>(value));
    return envelope;
  }

  static absl::Status FindModels(const v1::StageResult& result,
                                 Waiting& waiting) {
    for (const auto& [id, model] : waiting.stage->models) {
      if (std::ranges::count(result.missing_models(), id) == 0) continue;
      ASSIGN_OR_RETURN(waiting.models.emplace_back(), model->Bytes());
    }
    if (!waiting.models.empty()) return absl::OkStatus();
    return absl::InternalError(
        "the site asks for a model that is not the stage's");
  }

  absl::Status Collect(absl::Time until) {
    std::vector<Mailbox::Letter> letters;
    {
      absl::MutexLock lock(mailbox_->mutex);
      context_.clock.AwaitWithDeadline(
          &mailbox_->mutex,
          absl::Condition(
              +[](std::vector<Mailbox::Letter>* arrived) {
                return !arrived->empty();
              },
              &mailbox_->letters),
          until);
      letters.swap(mailbox_->letters);
    }
    for (auto& [site, reply] : letters) {
      dispatcher_.sites_[site].running = false;
      Waiting& waiting = waiting_[site];
      if (absl::IsUnavailable(reply.status())) {
        waiting.offline_since = context_.clock.TimeNow();
        continue;
      }
      const bool lacks_models =
          reply.ok() && !reply->message.stage_result().missing_models().empty();
      RETURN_IF_ERROR(WithDetail(
          WithPrefix(lacks_models
                         ? FindModels(reply->message.stage_result(), waiting)
                         : reply.status(),
                     site),
          {.sites = {site}}));
      if (lacks_models) continue;
      if (reply->message.stage_result().has_error()) {
        has_error_ = true;
        // It may have failed before it freed what it was told to.
        dispatcher_.sites_[site].running = true;
      }
      replies_[site] = {waiting.stage, *std::move(reply),
                        waiting.model_bytes_sent};
      waiting_.erase(site);
    }
    return absl::OkStatus();
  }

  Dispatcher& dispatcher_;
  const JobContext& context_;
  const Plan& plan_;
  const int round_;
  const absl::Span<const Tensor> values_;
  const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::map<std::string, Waiting> waiting_;
  std::map<std::string, SiteReply> replies_;
  bool has_error_ = false;
};

Dispatcher::~Dispatcher() {
  for (auto& [site, state] : sites_) {
    if (state.running || !state.kept.empty()) {
      state.link->EndJob(context_.session, context_.job);
    }
  }
}

absl::StatusOr<std::map<std::string, SiteReply>> Dispatcher::RunRound(
    const Plan& plan, int round, absl::Span<const Tensor> values) {
  return RoundInFlight(*this, plan, round, values).Run();
}

}  // namespace insitu
