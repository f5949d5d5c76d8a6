#include "server/procedures/catalogue.h"

namespace insitu::procedures {

void DeclareClusters(std::vector<ProcedureDef>& /*procedures*/) {}

}  // namespace insitu::procedures
