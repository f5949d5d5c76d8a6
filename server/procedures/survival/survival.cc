#include "server/procedures/catalogue.h"

namespace insitu::procedures {

void DeclareSurvival(std::vector<ProcedureDef>& /*procedures*/) {}

}  // namespace insitu::procedures
