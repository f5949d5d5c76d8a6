#include "server/engine/kernel.h"

namespace insitu {

void AddColumnKernels(KernelTable& /*kernels*/) {}

}  // namespace insitu
