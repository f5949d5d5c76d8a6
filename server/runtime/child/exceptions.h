#ifndef SERVER_RUNTIME_CHILD_EXCEPTIONS_H_
#define SERVER_RUNTIME_CHILD_EXCEPTIONS_H_

#include <string_view>

#include "absl/status/status.h"

namespace insitu {

// What ONNX Runtime or libonnx threw, less what only their developers can use.
// RESOURCE_EXHAUSTED if an allocation failed.
absl::Status StatusOfException(std::string_view what);

}  // namespace insitu

#endif  // SERVER_RUNTIME_CHILD_EXCEPTIONS_H_
