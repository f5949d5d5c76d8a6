#include "server/engine/kernel.h"

namespace insitu {

void AddSurvivalKernels(KernelTable& /*kernels*/) {}

}  // namespace insitu
