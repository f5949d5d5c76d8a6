// An ONNX graph as a job.
#ifndef CLIENT_CLI_ONNX_GRAPH_H_
#define CLIENT_CLI_ONNX_GRAPH_H_

#include <memory>

#include "absl/status/statusor.h"
#include "client/cli/bindings.h"

namespace insitu::cli {

// One `model` instruction, which ONNX Runtime runs on blocks of rows.
absl::StatusOr<BoundJob> WholeGraphJob(
    const std::shared_ptr<const sdk::internal::ModelFile>& model,
    const Bindings& bindings, const ProgramOptions& options);

// One instruction for each node, so that the graph can reduce over the rows.
absl::StatusOr<BoundJob> NodeByNodeJob(const sdk::internal::ModelFile& model,
                                       const Bindings& bindings,
                                       const ProgramOptions& options);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_ONNX_GRAPH_H_
