#ifndef SERVER_RUNTIME_TRACE_EINSUM_H_
#define SERVER_RUNTIME_TRACE_EINSUM_H_

#include <optional>
#include <string>
#include <vector>

#include "server/runtime/trace/step.h"

namespace insitu::tracing {

// A character for each axis of a tensor.
using Labels = std::string;

// For axes that broadcast: numbered from the last, and below any letter.
Labels BatchLabels(int count);

// Axes with one label go together. Those that the output lacks are summed.
struct Equation {
  std::vector<Labels> inputs;
  Labels output;
};

// That of an Einsum node. Empty if it is invalid, or open to two readings.
std::optional<Equation> EquationOf(const Step& step);

}  // namespace insitu::tracing

#endif  // SERVER_RUNTIME_TRACE_EINSUM_H_
