#include "server/coordinator/relay_service.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "common/base/errors.h"
#include "common/base/thread_pool.h"
#include "common/net/endpoints.h"

namespace insitu {
namespace {

// Blocking reads and writes on the analyst's call; gRPC's generic service has
// none. It deletes itself some time after Finish(), which must come last.
class AnalystCall : public grpc::ServerGenericBidiReactor {
 public:
  // One thread may read while one writes. After false, neither may go on.
  bool Read(grpc::ByteBuffer& request) {
    StartRead(&request_);
    if (!Await(read_)) return false;
    request.Swap(&request_);
    return true;
  }
  bool Write(grpc::ByteBuffer& response) {
    response_.Swap(&response);
    StartWrite(&response_);
    return Await(written_);
  }
  // Wakes both, and makes them fail.
  void Abandon() {
    absl::MutexLock lock(mutex_);
    abandoned_ = true;
  }
  bool abandoned() {
    absl::MutexLock lock(mutex_);
    return abandoned_;
  }
  // Also when the analyst's deadline passes.
  std::stop_token cancelled() const { return cancel_.get_token(); }

 private:
  void OnReadDone(bool ok) override { Complete(read_, ok); }
  void OnWriteDone(bool ok) override { Complete(written_, ok); }
  void OnCancel() override {
    Abandon();
    cancel_.request_stop();
  }
  void OnDone() override { delete this; }

  void Complete(std::optional<bool>& outcome, bool ok) {
    absl::MutexLock lock(mutex_);
    outcome = ok;
  }
  bool Await(std::optional<bool>& outcome) {
    auto is_over = [&] { return outcome.has_value() || abandoned_; };
    absl::MutexLock lock(mutex_, absl::Condition(&is_over));
    return std::exchange(outcome, std::nullopt).value_or(false) && !abandoned_;
  }

  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;
  std::stop_source cancel_;
  absl::Mutex mutex_;  // Guards the rest.
  std::optional<bool> read_;
  std::optional<bool> written_;
  bool abandoned_ = false;
};

struct RelayOrder {
  std::string site;
  std::string method;
  std::string analyst;
  absl::Time deadline;
  std::shared_ptr<const grpc::AuthContext> connection;  // The analyst's.
};

void PassRequests(const RelayOrder& order, AnalystCall& analyst,
                  RelayStream& site) {
  v1::RelayFrame frame;
  frame.mutable_call()->set_method(order.method);
  frame.mutable_call()->set_analyst(order.analyst);
  frame.mutable_call()->set_deadline_ms(absl::ToInt64Milliseconds(
      absl::Ceil(order.deadline - absl::Now(), absl::Milliseconds(1))));
  if (!site.Write(frame)) return;
  for (grpc::ByteBuffer request; analyst.Read(request);) {
    if (!WriteInPieces(request, site)) return;
  }
  frame.set_requests_done(true);
  if (!analyst.abandoned()) site.Write(frame);
}

// Returns the call's status, or nothing if it was cut short.
std::optional<absl::Status> PassResponses(const RelayOrder& order,
                                          RelayStream& site,
                                          AnalystCall& analyst) {
  PieceJoiner joiner;
  for (v1::RelayFrame frame; site.Read(&frame);) {
    if (frame.has_status() && joiner.is_between_messages()) {
      const absl::Status status(
          static_cast<absl::StatusCode>(frame.status().code()),
          frame.status().message());
      return absl::Status(status.code(), status.message());  // A known code.
    }
    if (!frame.has_message()) {
      return absl::InternalError(order.site + " broke the relay's protocol");
    }
    auto response = joiner.Add(frame.message());
    if (!response.ok()) return WithPrefix(response.status(), order.site);
    std::optional<grpc::ByteBuffer>& whole = *response;
    if (whole && !analyst.Write(*whole)) break;
  }
  return std::nullopt;
}

absl::Status SiteUnavailable(const std::string& site, const absl::Status& why) {
  return absl::UnavailableError(
      absl::StrCat(site, " is unavailable (", why.message(), ")"));
}

absl::Status RelayCall(const RelayOrder& order, const Security& security,
                       RelayRoute& route, AnalystCall& analyst) {
  std::optional<absl::Status> answer;
  CallGuard caller(security);
  caller.WatchPeer(order.connection);
  const OnStop on_leave(analyst.cancelled(), [&] { caller.End(); });
  const std::stop_token cancelled = caller.ended();
  const absl::Status ended =
      route.WithStream(order.site, cancelled, [&](RelayStream& site) {
        site.guard().EndAt(order.deadline);
        const OnStop on_cancel(cancelled, [&] { site.guard().End(); });
        const OnStop on_end(site.guard().ended(), [&] { analyst.Abandon(); });
        const std::jthread requests(
            [&] { PassRequests(order, analyst, site); });
        answer = PassResponses(order, site, analyst);
        analyst.Abandon();
        site.TryCancel();
      });
  RETURN_IF_ERROR(caller.verdict());
  if (answer) return *std::move(answer);
  if (absl::Now() >= order.deadline) {
    return absl::DeadlineExceededError(order.site + " did not answer in time");
  }
  return SiteUnavailable(order.site, ended);
}

class RelayService : public grpc::CallbackGenericService {
 public:
  RelayService(Cluster& cluster, WorkGate& work, Security security,
               std::map<std::string, RelayRoute*> routes)
      : cluster_(cluster),
        work_(work),
        security_(std::move(security)),
        routes_(std::move(routes)) {}

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    auto* analyst = new AnalystCall;
    const absl::Status started = Start(*context, *analyst);
    if (!started.ok()) analyst->Finish(ToGrpc(started));
    return analyst;
  }

 private:
  absl::Status Start(const grpc::GenericCallbackServerContext& context,
                     AnalystCall& analyst) {
    // Without a message, like gRPC's own: clients tell the daemons apart by it.
    if (!IsRelayable(context.method())) return absl::UnimplementedError("");
    ASSIGN_OR_RETURN(const std::optional<std::string> site,
                     SiteNamedBy(context));
    if (!site) return absl::UnimplementedError("");
    const auto route = routes_.find(*site);
    if (route == routes_.end()) {
      return absl::NotFoundError(
          absl::StrCat("the coordinator has no site `", *site, "`"));
    }
    const absl::Status link = cluster_.LinkTo(*site).status();
    if (!link.ok()) return SiteUnavailable(*site, link);
    RelayOrder order = {*site, context.method(), CallerOf(context).name(),
                        std::min(absl::FromChrono(context.deadline()),
                                 absl::Now() + kLongestRelay),
                        context.auth_context()};
    ASSIGN_OR_RETURN(WorkGate::Ticket ticket, work_.Enter());
    RETURN_IF_ERROR(Reserve(*site));
    // Never blocks: the pool has room for all that can be reserved.
    pool_.Schedule([this, order = std::move(order), route, &analyst,
                    ticket = std::move(ticket)] {
      const absl::Status status =
          RelayCall(order, security_, *route->second, analyst);
      Release(order.site);
      analyst.Finish(ToGrpc(status));
    });
    return absl::OkStatus();
  }

  absl::Status Reserve(const std::string& site) {
    absl::MutexLock lock(mutex_);
    if (total_ == kMaxRelays || by_site_[site] == kMaxRelaysPerSite) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "too many calls are being relayed to ",
          total_ == kMaxRelays ? "the sites" : site, "; try again"));
    }
    ++total_;
    ++by_site_[site];
    return absl::OkStatus();
  }

  void Release(const std::string& site) {
    absl::MutexLock lock(mutex_);
    --total_;
    --by_site_[site];
  }

  Cluster& cluster_;
  WorkGate& work_;
  const Security security_;
  const std::map<std::string, RelayRoute*> routes_;
  absl::Mutex mutex_;
  int total_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, int> by_site_ ABSL_GUARDED_BY(mutex_);
  ThreadPool pool_{kMaxRelays, kMaxRelays};
};

}  // namespace

absl::StatusOr<std::optional<std::string>> SiteNamedBy(
    const grpc::ServerContextBase& call) {
  std::optional<std::string> site;
  for (const auto& [key, value] : call.client_metadata()) {
    if (key != "insitu-site" && key != "insitu-site-bin") continue;
    std::string name(value.data(), value.size());
    if (site && site != name) return PlanError("the call names two sites");
    site = std::move(name);
  }
  return site;
}

std::unique_ptr<grpc::CallbackGenericService> NewRelayService(
    Cluster& cluster, WorkGate& work, const Security& security,
    std::map<std::string, RelayRoute*> routes) {
  return std::make_unique<RelayService>(cluster, work, security,
                                        std::move(routes));
}

}  // namespace insitu
