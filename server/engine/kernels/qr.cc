#include "server/engine/kernel.h"

namespace insitu {

void AddQrKernels(KernelTable& /*kernels*/) {}

}  // namespace insitu
