// Uses of ops that ONNX Runtime accepts but runs otherwise than ONNX specifies:
// it gives another shape than libonnx infers, or reads beyond the row at hand.
// No proof may rest on such a node.
#ifndef SERVER_RUNTIME_TRACE_QUIRKS_H_
#define SERVER_RUNTIME_TRACE_QUIRKS_H_

#include <optional>
#include <string_view>

#include "server/runtime/trace/step.h"

namespace insitu::tracing {

struct Quirk {
  // Completes "ONNX Runtime is unreliable with ...".
  std::string_view use;
  bool changes_rank = false;
};

std::optional<Quirk> FindQuirk(const Step& step);

}  // namespace insitu::tracing

#endif  // SERVER_RUNTIME_TRACE_QUIRKS_H_
