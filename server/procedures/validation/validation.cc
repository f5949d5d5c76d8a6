#include "server/procedures/catalogue.h"

namespace insitu::procedures {

void DeclareValidation(std::vector<ProcedureDef>& /*procedures*/) {}

}  // namespace insitu::procedures
