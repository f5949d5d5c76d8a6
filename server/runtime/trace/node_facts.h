#ifndef SERVER_RUNTIME_TRACE_NODE_FACTS_H_
#define SERVER_RUNTIME_TRACE_NODE_FACTS_H_

#include "absl/status/statusor.h"
#include "server/runtime/trace/step.h"

namespace insitu::tracing {

// What is known about the outputs of a node that has no subgraph. Fails only if
// an input depends on the rows, with Mixes or CannotFollow.
absl::StatusOr<Facts> NodeFacts(Step step);

}  // namespace insitu::tracing

#endif  // SERVER_RUNTIME_TRACE_NODE_FACTS_H_
