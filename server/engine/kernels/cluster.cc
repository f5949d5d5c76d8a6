#include "server/engine/kernel.h"

namespace insitu {

void AddClusterKernels(KernelTable& /*kernels*/) {}

}  // namespace insitu
