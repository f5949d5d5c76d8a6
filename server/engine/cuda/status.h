#ifndef INSITU_SERVER_ENGINE_CUDA_STATUS_H_
#define INSITU_SERVER_ENGINE_CUDA_STATUS_H_

#include <cstdarg>
#include <cstdio>
#include <exception>
#include <new>

#include "server/engine/device.h"

#define INSITU_DEVICE_TRY(expression)                         \
  do {                                                        \
    const ::insitu::device::Status try_status = (expression); \
    if (!try_status.ok()) return try_status;                  \
  } while (false)

namespace insitu::device::cuda {

// Formats as printf does, and cuts off what does not fit.
__attribute__((format(printf, 2, 3))) inline Status Error(Code code,
                                                          const char* format,
                                                          ...) {
  Status status;
  status.code = code;
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(status.message, sizeof status.message, format, arguments);
  va_end(arguments);
  return status;
}

// Runs `body` at the library's boundary: exceptions become statuses, and a
// failure's message starts with `operation`.
template <typename Body>
Status AtBoundary(const char* operation, Body body) noexcept {
  Status status;
  try {
    status = body();
  } catch (const std::bad_alloc&) {
    status = Error(Code::kOutOfMemory, "the host is out of memory");
  } catch (const std::exception& exception) {
    status = Error(Code::kDeviceFailure, "%s", exception.what());
  }
  if (status.ok()) return status;
  return Error(status.code, "%.40s: %.200s", operation, status.message);
}

inline Status CheckNotNull(const void* pointer, const char* name) {
  if (pointer != nullptr) return {};
  return Error(Code::kInvalidArgument, "%s is null", name);
}

}  // namespace insitu::device::cuda

#endif  // INSITU_SERVER_ENGINE_CUDA_STATUS_H_
