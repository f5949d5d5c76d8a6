// What the linked ONNX Runtime accepts. libonnx knows later versions.
#ifndef COMMON_PROGRAM_ONNX_LIMITS_H_
#define COMMON_PROGRAM_ONNX_LIMITS_H_

#include <cstdint>
#include <string_view>

namespace insitu {

// Inside a model, the standard domain is also called "".
inline constexpr std::string_view kOnnxDomain = "ai.onnx";
inline constexpr std::string_view kOnnxMlDomain = "ai.onnx.ml";

inline constexpr int64_t kNewestOnnxOpset = 25;
inline constexpr int64_t kNewestOnnxMlOpset = 5;
inline constexpr int64_t kNewestIrVersion = 13;

// Protobuf's own limit on a message.
inline constexpr int64_t kMaxModelBytes = (int64_t{1} << 31) - 1;

}  // namespace insitu

#endif  // COMMON_PROGRAM_ONNX_LIMITS_H_
