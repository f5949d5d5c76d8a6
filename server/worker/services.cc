#include "server/worker/services.h"

#include "absl/log/log.h"
#include "absl/synchronization/notification.h"
#include "common/net/endpoints.h"
#include "common/net/value_streams.h"
#include "common/ops/catalogue.h"
#include "common/program/instruction.h"
#include "insitu/v1/link.grpc.pb.h"
#include "insitu/v1/worker.grpc.pb.h"
#include "server/worker/link_server.h"
#include "server/worker/single_op.h"

namespace insitu {
namespace {

class WorkerService : public v1::Worker::Service {
 public:
  explicit WorkerService(Site& site) : site_(site) {}

  grpc::Status ListOps(grpc::ServerContext*, const v1::ListOpsRequest*,
                       org::nd4j::ir::OpDescriptorList* response) override {
    for (const OpDef& op : Catalogue())
      *response->add_oplist() = DescriptorOf(op);
    return grpc::Status::OK;
  }

  grpc::Status ListDatasets(grpc::ServerContext*,
                            const v1::ListDatasetsRequest*,
                            v1::ListDatasetsResponse* response) override {
    *response->mutable_datasets() = site_.datasets().Describe();
    return grpc::Status::OK;
  }

  using OpStream =
      grpc::ServerReaderWriter<v1::ExecuteOpResponse, v1::ExecuteOpRequest>;

  grpc::Status ExecuteOp(grpc::ServerContext* call, OpStream* stream) override {
    return ToGrpc(Execute(*call, *stream));
  }

 private:
  absl::Status Execute(grpc::ServerContext& call, OpStream& stream) {
    v1::ExecuteOpRequest request;
    if (!stream.Read(&request)) return PlanError("there is no request");
    ASSIGN_OR_RETURN(const std::vector<Value> inputs,
                     ReadValues<v1::ExecuteOpRequest>(
                         std::move(*request.mutable_inputs()), stream));
    absl::StatusOr<std::vector<Value>> outputs;
    absl::Notification done;
    StopToken stop;
    if (!site_.tasks().TrySchedule([&] {
          outputs = RunSingleOp(request.instruction(), inputs, stop);
          done.Notify();
        })) {
      return BusyError();
    }
    while (!done.WaitForNotificationWithTimeout(kCallerCheckInterval)) {
      if (call.IsCancelled()) stop.Cancel();  // Also true past its deadline.
    }
    RETURN_IF_ERROR(outputs.status());
    v1::ExecuteOpResponse response;
    ValueWriter writer;
    RETURN_IF_ERROR(writer.AddAll(*outputs, *response.mutable_outputs()));
    return WriteValues(response, writer, stream);
  }

  Site& site_;
};

class LinkService : public v1::Link::Service {
 public:
  explicit LinkService(Site& site) : site_(site) {}

  grpc::Status Open(grpc::ServerContext* context,
                    grpc::ServerReaderWriter<v1::LinkMessage, v1::LinkMessage>*
                        stream) override {
    LOG(INFO) << "a coordinator connected";
    GrpcTransport transport(*stream, *context);
    const absl::Status reason = ServeLink(site_, transport);
    LOG(INFO) << "a coordinator left: " << reason.message();
    return ToGrpc(reason);
  }

 private:
  Site& site_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewWorkerService(Site& site) {
  return std::make_unique<WorkerService>(site);
}

std::unique_ptr<grpc::Service> NewLinkService(Site& site) {
  return std::make_unique<LinkService>(site);
}

}  // namespace insitu
