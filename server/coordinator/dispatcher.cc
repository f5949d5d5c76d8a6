#include "server/coordinator/dispatcher.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "server/coordinator/secure_run.h"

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
  RoundInFlight(Dispatcher& dispatcher, int round,
                absl::Span<const Tensor> values)
      : dispatcher_(dispatcher),
        context_(dispatcher.context_),
        plan_(dispatcher.plan_),
        round_(round),
        values_(values) {
    for (const PlannedStage& stage : plan_.rounds[round].stages) {
      has_masks_ |= !stage.secure.empty();
      for (const auto& [site, unused] : stage.sites) {
        progress_[site] = {&stage, context_.clock.TimeNow()};
      }
    }
  }

  absl::StatusOr<std::map<std::string, SiteReply>> Run() {
    while (true) {
      RETURN_IF_ERROR(RenewSecureRun());
      if (replies_.size() == progress_.size()) break;
      const absl::Time now = context_.clock.TimeNow();
      Strings offline;
      bool gave_up = false;
      for (auto& [site, progress] : progress_) {
        if (progress.awaited || replies_.contains(site)) continue;
        if (const std::shared_ptr<SiteLink> link = LinkTo(site, progress)) {
          if (!has_masks_ || secure_run_) Send(site, link, progress);
          continue;
        }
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
    absl::Time offline_since;
    bool awaited = false;
    // The tries that ended with the link, or with a request for models.
    int setbacks = 0;
    std::shared_ptr<SiteLink> ended_link;
    // The files that the site has asked for, until they are sent.
    std::vector<Tensor> models;
    int64_t model_bytes_sent = 0;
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
    for (const auto& [site, progress] : progress_) {
      if (progress.awaited) late.push_back(site);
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
    for (const auto& [site, progress] : progress_) {
      if (LinkTo(site, progress) == nullptr) return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(secure_run_,
                     SecureRun::Start(context_.cluster.Snapshot()));
    return absl::OkStatus();
  }

  void Send(const std::string& site, const std::shared_ptr<SiteLink>& link,
            Progress& progress) {
    AtSite& state = dispatcher_.sites_[site];
    if (state.link != link) state = {.link = link};
    state.running = progress.awaited = true;
    Envelope request = Request(site, *progress.stage, state.kept);
    request.message.mutable_run_stage()->set_attached_models(
        progress.models.size());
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
    request.set_program(plan_.program_sha256);
    request.set_location(
        LocationText(dispatcher_.program_,
                     plan_.program.graph.ProducerOf(stage.outputs[0]).origin));
    if (secure_run_ && !stage.secure.empty()) {
      *request.mutable_secure_run() = secure_run_->For(stage);
    }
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
      dispatcher_.sites_[site].running = false;
      Progress& progress = progress_[site];
      progress.awaited = false;
      if (absl::IsUnavailable(reply.status())) {
        progress.offline_since = context_.clock.TimeNow();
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
                        progress.model_bytes_sent};
    }
    return absl::OkStatus();
  }

  Dispatcher& dispatcher_;
  const JobContext& context_;
  const Plan& plan_;
  const int round_;
  const absl::Span<const Tensor> values_;
  const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::map<std::string, Progress> progress_;
  bool has_masks_ = false;
  std::optional<SecureRun> secure_run_;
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
    int round, absl::Span<const Tensor> values) {
  return RoundInFlight(*this, round, values).Run();
}

}  // namespace insitu
