#include "common/ops/catalogue.h"

namespace insitu {

void DeclareCellOps(std::vector<OpDef>& /*ops*/) {}

}  // namespace insitu
