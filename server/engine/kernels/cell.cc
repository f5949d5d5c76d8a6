#include "server/engine/kernel.h"

namespace insitu {

void AddCellKernels(KernelTable& /*kernels*/) {}

}  // namespace insitu
