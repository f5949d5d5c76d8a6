// The kernels of host_backend.cc, with the contracts of Device's methods.
#ifndef TESTS_SERVER_ENGINE_GPU_HOST_KERNELS_H_
#define TESTS_SERVER_ENGINE_GPU_HOST_KERNELS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "server/engine/cuda/tensor.h"
#include "server/engine/device.h"

namespace insitu::device::host {

using cuda::Tensor;

Status GetResultType(std::string_view op, DType operand, DType* result);
Status Elementwise(std::string_view op, std::vector<Tensor> inputs,
                   const Tensor& out);
Status Cast(const Tensor& input, const Tensor& out);
Status MatMul(const Tensor& a, const Tensor& b, bool accumulate,
              const Tensor& out);
Status Reduce(Reduction reduction, const Tensor& input, int axis,
              const Tensor& out);
Status CompactRows(const Tensor& input, const Tensor& mask, const Tensor& out,
                   int64_t* kept);
// Of the product of one or two factors.
Status CountSupport(const std::vector<Tensor>& factors,
                    const SupportOptions& options, const Tensor& counts);

}  // namespace insitu::device::host

#endif  // TESTS_SERVER_ENGINE_GPU_HOST_KERNELS_H_
