#include "server/procedures/catalogue.h"

namespace insitu::procedures {

void DeclareRegression(std::vector<ProcedureDef>& /*procedures*/) {}

}  // namespace insitu::procedures
