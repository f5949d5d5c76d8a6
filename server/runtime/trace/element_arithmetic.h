// Arithmetic on numbers that may be multiples of the row count. A result is
// empty unless it is such a number for every row count.
#ifndef SERVER_RUNTIME_TRACE_ELEMENT_ARITHMETIC_H_
#define SERVER_RUNTIME_TRACE_ELEMENT_ARITHMETIC_H_

#include <optional>
#include <string_view>

#include "absl/types/span.h"
#include "server/runtime/trace/fact.h"

namespace insitu::tracing {

// Applies the elementwise ONNX op `op`; `dtype` is that of its first operand.
std::optional<Element> Evaluate(std::string_view op, DType dtype,
                                absl::Span<const Element> operands);
std::optional<Element> Convert(Element element, DType from, DType to);

// Whether `dtype` is one that is folded, and holds the element without
// overflow for up to kMaxTracedRows.
bool Fits(Element element, DType dtype);

}  // namespace insitu::tracing

#endif  // SERVER_RUNTIME_TRACE_ELEMENT_ARITHMETIC_H_
