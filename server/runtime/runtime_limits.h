#ifndef SERVER_RUNTIME_RUNTIME_LIMITS_H_
#define SERVER_RUNTIME_RUNTIME_LIMITS_H_

#include <cstdint>

#include "absl/time/time.h"
#include "common/base/resources.h"

namespace insitu {

// What one call to ONNX Runtime may take.
struct RuntimeLimits {
  absl::Duration timeout = absl::Seconds(60);
  int64_t memory_bytes = AvailableMemoryBytes() / 4;
  // The CUDA device for models, if ONNX Runtime can use one; -1 for none.
  int gpu = -1;
};

}  // namespace insitu

#endif  // SERVER_RUNTIME_RUNTIME_LIMITS_H_
