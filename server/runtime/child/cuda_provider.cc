#include "server/runtime/child/cuda_provider.h"

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <iostream>
#include <optional>
#include <string>

namespace insitu {
namespace {

struct CudaChoice {
  int device = 0;
  int64_t memory_bytes = 0;
};
std::optional<CudaChoice> cuda_choice;

}  // namespace

void EnableCudaProvider(int device, int64_t memory_bytes) {
  if (std::ranges::count(Ort::GetAvailableProviders(),
                         "CUDAExecutionProvider") > 0) {
    cuda_choice = {device, memory_bytes};
  }
}

std::unique_ptr<Ort::Session> TryCudaSession(
    const Ort::Env& environment, std::string_view model,
    const Ort::SessionOptions& options) {
  if (!cuda_choice) return nullptr;
  try {
    Ort::CUDAProviderOptions cuda;
    cuda.Update({{"device_id", std::to_string(cuda_choice->device)},
                 {"gpu_mem_limit", std::to_string(cuda_choice->memory_bytes)},
                 {"use_tf32", "0"}});
    Ort::SessionOptions with_cuda = options.Clone();
    with_cuda.AppendExecutionProvider_CUDA_V2(*cuda);
    return std::make_unique<Ort::Session>(environment, model.data(),
                                          model.size(), with_cuda);
  } catch (const Ort::Exception& error) {
    // This process shares its daemon's log.
    std::cerr << "a model runs on the CPU, because ONNX Runtime's CUDA "
                 "provider failed: "
              << error.what() << '\n';
    return nullptr;
  }
}

}  // namespace insitu
