#include "common/ops/catalogue.h"

namespace insitu {

void DeclareClusterOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace insitu
