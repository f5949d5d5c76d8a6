#include "server/engine/kernel.h"

namespace insitu {

void AddQuantileKernels(KernelTable& /*kernels*/) {}

}  // namespace insitu
