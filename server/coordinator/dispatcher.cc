#include "server/coordinator/dispatcher.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "common/base/errors.h"
#include "common/program/value_codec.h"
#include "server/coordinator/secure_run.h"
#include "server/coordinator/status/job_record.h"

namespace insitu {
namespace {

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
  RoundInFlight(Dispatcher& dispatcher, const RoundToSend& round)
      : dispatcher_(dispatcher),
        context_(dispatcher.job_.context),
        round_(round) {
    for (const PlannedStage& stage :
         dispatcher.job_.plan.rounds[round.number].stages) {
      has_masks_ |= !round.is_proposal && !stage.secure.empty();
      for (const auto& [site, unused] : stage.sites) {
        if (round.is_proposal && !stage.approving_sites.contains(site))
          continue;
        progress_[site] = {&stage, context_.clock.TimeNow()};
      }
    }
  }

  absl::StatusOr<std::map<std::string, SiteReply>> Run() {
    while (true) {
      RETURN_IF_ERROR(context_.check_analyst());
      RETURN_IF_ERROR(RenewSecureRun());
      if (replies_.size() == progress_.size()) break;
      const absl::Time now = context_.clock.TimeNow();
      Strings offline;
      bool gave_up = false;
      for (auto& [site, progress] : progress_) {
        if (progress.awaited || replies_.contains(site)) continue;
        if (const std::shared_ptr<SiteLink> link = LinkTo(site, progress)) {
          progress.offline_since = now;
          spans_.erase(site);
          if (link != progress.link_of_run) secure_run_.reset();
          if (!has_masks_ || secure_run_) {
            RETURN_IF_ERROR(Send(site, link, progress));
          }
          continue;
        }
        spans_.try_emplace(site, context_.record, "offline", site);
        offline.push_back(site);
        gave_up |= progress.setbacks == kMaxTries ||
                   now - progress.offline_since >= context_.site_wait;
      }
      // Waiting longer could only add to an error that is already certain.
      if (has_error_ && (gave_up || !AwaitsAny())) break;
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
  // The round at one site.
  struct Progress {
    const PlannedStage* stage = nullptr;
    absl::Time offline_since;  // When it was last known not to be.
    bool awaited = false;
    // The tries that ended with the link, or with a request for models.
    int setbacks = 0;
    std::shared_ptr<SiteLink> ended_link;
    // The secure run has the key share that the site registered on this link.
    std::shared_ptr<SiteLink> link_of_run;
    // The files that the site has asked for, until they are sent.
    std::vector<Tensor> models;
    int64_t model_bytes_sent = 0;
    int64_t input_bytes_sent = 0;
  };

  bool AwaitsAny() const {
    return std::ranges::any_of(
        progress_, [](const auto& entry) { return entry.second.awaited; });
  }

  absl::Status CheckStop(const Strings& offline) const {
    absl::Status status = context_.stop.Check();
    if (!absl::IsDeadlineExceeded(status)) return status;
    if (!offline.empty()) return OfflineError(context_.cluster, offline);
    Strings late;
    // Between two secure runs, no site has been asked yet.
    const bool awaits_any = AwaitsAny();
    for (const auto& [site, progress] : progress_) {
      if (awaits_any ? progress.awaited : !replies_.contains(site)) {
        late.push_back(site);
      }
    }
    return WithDetail(
        absl::DeadlineExceededError(absl::StrCat(
            status.message(), " waiting for ", absl::StrJoin(late, ", "))),
        {.sites = late});
  }

  // Null if the stage cannot be sent now.
  std::shared_ptr<SiteLink> LinkTo(const std::string& site,
                                   const Progress& progress) const {
    std::shared_ptr<SiteLink> link =
        context_.cluster.LinkTo(site).value_or(nullptr);
    // The cluster may hear of a link's end later than this job did.
    if (progress.setbacks == kMaxTries || link == progress.ended_link)
      return nullptr;
    return link;
  }

  // A run starts once no reply to the last can come, and all sites are online,
  // since one that restarts has a new key share.
  absl::Status RenewSecureRun() {
    if (!has_masks_ || secure_run_ || has_error_ || AwaitsAny())
      return absl::OkStatus();
    for (const auto& [site, unused] : std::exchange(replies_, {})) {
      progress_[site].offline_since = context_.clock.TimeNow();
    }
    for (auto& [site, progress] : progress_) {
      progress.link_of_run = LinkTo(site, progress);
      if (progress.link_of_run == nullptr) return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(secure_run_,
                     SecureRun::Start(context_.cluster.Snapshot()));
    return absl::OkStatus();
  }

  absl::Status Send(const std::string& site,
                    const std::shared_ptr<SiteLink>& link, Progress& progress) {
    AtSite& state = dispatcher_.sites_[site];
    if (state.link != link) state = {.link = link};
    state.running = progress.awaited = true;
    spans_.try_emplace(site, context_.record, "site", site);
    ASSIGN_OR_RETURN(Envelope request,
                     StageRequest(dispatcher_.job_, round_, *progress.stage,
                                  site, state.kept));
    v1::RunStage& this_try = *request.message.mutable_run_stage();
    this_try.mutable_key()->set_epoch(++dispatcher_.last_epoch_);
    if (secure_run_ && !progress.stage->secure.empty()) {
      *this_try.mutable_secure_run() = secure_run_->For(*progress.stage);
    }
    if (context_.profiler != nullptr) {
      this_try.set_profile(true);
      for (const Value& input : request.values) {
        progress.input_bytes_sent += WireBytes(*input.As<Tensor>());
      }
    }
    this_try.set_attached_models(progress.models.size());
    for (const Tensor& file : std::exchange(progress.models, {})) {
      progress.model_bytes_sent += file.size();
      request.values.emplace_back(file);
    }
    state.link->RunStage(
        std::move(request), context_.stop.deadline(),
        [mailbox = mailbox_, site](absl::StatusOr<Envelope> reply) {
          absl::MutexLock lock(mailbox->mutex);
          mailbox->letters.emplace_back(site, std::move(reply));
        });
    return absl::OkStatus();
  }

  static absl::Status FindModels(const v1::StageResult& result,
                                 Progress& progress) {
    for (const auto& [id, model] : progress.stage->models) {
      if (std::ranges::count(result.missing_models(), id) == 0) continue;
      ASSIGN_OR_RETURN(progress.models.emplace_back(), model->Bytes());
    }
    if (!progress.models.empty()) return absl::OkStatus();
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
      spans_.erase(site);
      dispatcher_.sites_[site].running = false;
      Progress& progress = progress_[site];
      progress.awaited = false;
      progress.offline_since = context_.clock.TimeNow();
      if (absl::IsUnavailable(reply.status())) {
        progress.ended_link = dispatcher_.sites_[site].link;
        ++progress.setbacks;
        secure_run_.reset();
        continue;
      }
      const bool lacks_models =
          reply.ok() && !reply->message.stage_result().missing_models().empty();
      RETURN_IF_ERROR(WithDetail(
          WithPrefix(lacks_models
                         ? FindModels(reply->message.stage_result(), progress)
                         : reply.status(),
                     site),
          {.sites = {site}}));
      if (lacks_models) {
        ++progress.setbacks;
        continue;
      }
      if (reply->message.stage_result().has_error()) {
        has_error_ = true;
        // It may have failed before it freed what it was told to.
        dispatcher_.sites_[site].running = true;
      }
      replies_[site] = {progress.stage, *std::move(reply),
                        progress.model_bytes_sent, progress.input_bytes_sent};
      if (context_.profiler != nullptr) {
        replies_[site].answered = context_.clock.TimeNow();
      }
    }
    return absl::OkStatus();
  }

  Dispatcher& dispatcher_;
  const JobContext& context_;
  const RoundToSend round_;
  const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::map<std::string, Progress> progress_;
  std::map<std::string, TimelineSpan> spans_;  // By site.
  bool has_masks_ = false;
  std::optional<SecureRun> secure_run_;
  std::map<std::string, SiteReply> replies_;
  bool has_error_ = round_.is_proposal;  // Proposals follow a refusal.
};

Dispatcher::~Dispatcher() {
  for (auto& [site, state] : sites_) {
    if (state.running || !state.kept.empty()) {
      state.link->EndJob(job_.context.session, job_.context.job);
    }
  }
}

absl::StatusOr<std::map<std::string, SiteReply>> Dispatcher::RunRound(
    const RoundToSend& round) {
  return RoundInFlight(*this, round).Run();
}

}  // namespace insitu
