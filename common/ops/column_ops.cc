#include "common/ops/catalogue.h"

namespace insitu {

void DeclareColumnOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace insitu
