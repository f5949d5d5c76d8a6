// Running the nodes of a graph that touch no rows.
#ifndef SERVER_ENGINE_LOCAL_VALUES_H_
#define SERVER_ENGINE_LOCAL_VALUES_H_

#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "common/ops/graph.h"
#include "common/types/tensor.h"

namespace insitu {

// One entry for each of the graph's values, with literals and parameters set.
// `parameters` must have the types that the graph was built with.
std::vector<Tensor> BindValues(const Graph& graph,
                               absl::Span<const Tensor> parameters);

// Sets the node's outputs from its inputs. An error names the node's origin.
absl::Status RunLocalNode(const Graph& graph, const Node& node,
                          std::vector<Tensor>& values,
                          const StopToken* stop = nullptr);

}  // namespace insitu

#endif  // SERVER_ENGINE_LOCAL_VALUES_H_
