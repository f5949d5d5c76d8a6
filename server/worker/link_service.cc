#include "server/worker/link_service.h"

#include <utility>

#include "absl/log/log.h"
#include "common/net/endpoints.h"
#include "insitu/v1/link.grpc.pb.h"
#include "server/daemon/log_text.h"
#include "server/worker/link_server.h"

namespace insitu {
namespace {

class WorkerLinkService : public v1::Link::Service {
 public:
  WorkerLinkService(Site& site, Security security, RelayTarget& relay)
      : site_(site), security_(std::move(security)), relay_(relay) {}

  grpc::Status Open(grpc::ServerContext* context,
                    AcceptedCall<v1::LinkMessage>::Stream* stream) override {
    const std::string name = CallerOf(*context).name();
    const std::string peer =
        name.empty() ? "a coordinator" : "the coordinator " + ForLog(name);
    LOG(INFO) << peer << " connected";
    AcceptedCall<v1::LinkMessage> call(security_, *context, *stream);
    GrpcTransport transport(call, call);
    ++site_.accepted_links();
    const absl::Status ended = ServeLink(site_, transport);
    --site_.accepted_links();
    absl::Status reason = call.guard().verdict();
    reason.Update(ended);
    LOG(INFO) << peer << " left: " << ForLog(reason.message());
    return ToGrpc(reason);
  }

  grpc::Status Relay(grpc::ServerContext* context,
                     AcceptedCall<v1::RelayFrame>::Stream* stream) override {
    AcceptedCall<v1::RelayFrame> call(security_, *context, *stream);
    call.Accept();
    relay_.Serve(call);
    return grpc::Status::OK;
  }

 private:
  Site& site_;
  const Security security_;
  RelayTarget& relay_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewWorkerLinkService(Site& site,
                                                    const Security& security,
                                                    RelayTarget& relay) {
  return std::make_unique<WorkerLinkService>(site, security, relay);
}

}  // namespace insitu
