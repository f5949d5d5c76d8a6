#ifndef CLIENT_CPP_RPC_WORKER_CLIENT_H_
#define CLIENT_CPP_RPC_WORKER_CLIENT_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/types/value.h"
#include "insitu/connect.h"
#include "insitu/op.h"
#include "insitu/v1/worker.pb.h"

namespace insitu::sdk::internal {

class Connection;

struct Outputs {
  Strings names;  // Empty for an op.
  std::vector<insitu::Value> values;
};

// The Worker service's calls, as its .proto file explains them. Thread-safe;
// calls block.
class WorkerClient {
 public:
  // Checks the address and the identity, and connects on first use. It does not
  // read INSITU_IDENTITY.
  static absl::StatusOr<std::unique_ptr<WorkerClient>> Open(
      std::string_view address, const ConnectOptions& options);
  explicit WorkerClient(std::unique_ptr<Connection> connection);
  ~WorkerClient();

  absl::StatusOr<org::nd4j::ir::OpDescriptorList> ListOps(
      std::string_view domain);
  absl::StatusOr<v1::DescribeOpResponse> DescribeOp(const Op& op);
  // `request` has all but the inputs.
  absl::StatusOr<Outputs> ExecuteOp(v1::ExecuteOpRequest request,
                                    absl::Span<const insitu::Value> inputs,
                                    const RunOptions& options);

  absl::StatusOr<v1::ModelMetadata> LoadModel(std::string_view name,
                                              std::string_view onnx);
  absl::StatusOr<v1::ListModelsResponse> ListModels();
  absl::StatusOr<v1::ModelMetadata> GetModelMetadata(std::string_view name);
  // Likewise.
  absl::StatusOr<Outputs> RunModel(v1::RunModelRequest request,
                                   absl::Span<const insitu::Value> inputs,
                                   const RunOptions& options);
  absl::Status UnloadModel(std::string_view name);

  absl::StatusOr<v1::ListDatasetsResponse> ListDatasets();

 private:
  const std::unique_ptr<Connection> connection_;
};

}  // namespace insitu::sdk::internal

#endif  // CLIENT_CPP_RPC_WORKER_CLIENT_H_
