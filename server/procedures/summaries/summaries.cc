#include "server/procedures/catalogue.h"

namespace insitu::procedures {

void DeclareSummaries(std::vector<ProcedureDef>& /*procedures*/) {}

}  // namespace insitu::procedures
