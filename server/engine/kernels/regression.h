#ifndef SERVER_ENGINE_KERNELS_REGRESSION_H_
#define SERVER_ENGINE_KERNELS_REGRESSION_H_

#include "server/engine/kernel.h"

namespace insitu {

// AddQrKernels adds these too.
void AddExtendedKernels(KernelTable& kernels);
void AddScaledGramKernel(KernelTable& kernels);
void AddGlmKernels(KernelTable& kernels);

}  // namespace insitu

#endif  // SERVER_ENGINE_KERNELS_REGRESSION_H_
