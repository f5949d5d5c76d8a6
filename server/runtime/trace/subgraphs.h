// Helpers for the bodies of If, Loop, Scan and SequenceMap.
#ifndef SERVER_RUNTIME_TRACE_SUBGRAPHS_H_
#define SERVER_RUNTIME_TRACE_SUBGRAPHS_H_

#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "server/runtime/trace/step.h"

namespace insitu::tracing {

// The names that the node's subgraphs take from the graphs around them.
absl::flat_hash_set<std::string> CapturedNames(const onnx::NodeProto& node);

// A copy that declares no types, at any depth, for inference to fill in.
onnx::GraphProto WithoutDeclaredTypes(onnx::GraphProto graph);

// What holds for the outputs of an If, whichever branch it takes.
absl::StatusOr<Facts> EitherBranch(const Facts& first, const Facts& second);

// What holds for the inputs of a Scan's body, in every iteration.
absl::StatusOr<Facts> ScanBodyInputs(const Step& step);
// The Scan's outputs, given those of its body. Needs ScanBodyInputs to pass.
absl::StatusOr<Facts> ScanOutputs(const Step& step, Facts body);

}  // namespace insitu::tracing

#endif  // SERVER_RUNTIME_TRACE_SUBGRAPHS_H_
