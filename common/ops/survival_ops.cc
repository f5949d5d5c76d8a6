#include "common/ops/catalogue.h"

namespace insitu {

void DeclareSurvivalOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace insitu
