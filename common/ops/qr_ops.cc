#include "common/ops/catalogue.h"

namespace insitu {

void DeclareQrOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace insitu
