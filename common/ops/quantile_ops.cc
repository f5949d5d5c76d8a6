#include "common/ops/catalogue.h"

namespace insitu {

void DeclareQuantileOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace insitu
