// The operations behind Device, on checked views. Each has the contract of its
// namesake there, and checks types and shapes before it queues anything. The
// caller has made sure that outputs overlap neither themselves nor inputs.

#ifndef INSITU_SERVER_ENGINE_CUDA_KERNELS_H_
#define INSITU_SERVER_ENGINE_CUDA_KERNELS_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "server/engine/cuda/queue.h"
#include "server/engine/cuda/tensor.h"
#include "server/engine/device.h"

namespace insitu::device::cuda {

// Fails with kUnsupported if this build has no code for the current device.
// Otherwise tells whether that code may be launched early.
Status InspectKernels(bool* launch_early);

Status GetResultType(std::string_view op, DType operand, DType* result);

// `inputs` is not empty, and has been broadcast to the shape of `out`.
Status Elementwise(Queue& queue, std::string_view op,
                   std::span<const Tensor> inputs, const Tensor& out);

// `input` has been broadcast to the shape of `out`.
Status Cast(Queue& queue, const Tensor& input, const Tensor& out);

Status MatMul(Queue& queue, const Tensor& a, const Tensor& b, bool accumulate,
              const Tensor& out);

Status Reduce(Queue& queue, Reduction reduction, const Tensor& input, int axis,
              const Tensor& out);

Status CompactRows(Queue& queue, const Tensor& input, const Tensor& mask,
                   const Tensor& out, int64_t* kept);

// Counts the support of `input * *factor`, or of `input` if `factor` is null.
Status CountSupport(Queue& queue, const Tensor& input, const Tensor* factor,
                    const SupportOptions& options, const Tensor& counts);

}  // namespace insitu::device::cuda

#endif  // INSITU_SERVER_ENGINE_CUDA_KERNELS_H_
