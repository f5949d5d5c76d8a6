// ONNX Runtime's CUDA provider, which only some of its builds have.
#ifndef SERVER_RUNTIME_CHILD_CUDA_PROVIDER_H_
#define SERVER_RUNTIME_CHILD_CUDA_PROVIDER_H_

#include <cstdint>
#include <memory>
#include <string_view>

namespace Ort {  // NOLINT(readability-identifier-naming)
struct Env;
struct Session;
struct SessionOptions;
}  // namespace Ort

namespace insitu {

// Lets later sessions take `memory_bytes` each of that device, if the build has
// the provider. Not thread-safe.
void EnableCudaProvider(int device, int64_t memory_bytes);

// Null unless the provider is enabled, starts, and takes the model.
std::unique_ptr<Ort::Session> TryCudaSession(
    const Ort::Env& environment, std::string_view model,
    const Ort::SessionOptions& options);

}  // namespace insitu

#endif  // SERVER_RUNTIME_CHILD_CUDA_PROVIDER_H_
