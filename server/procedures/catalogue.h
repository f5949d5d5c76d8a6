#ifndef SERVER_PROCEDURES_CATALOGUE_H_
#define SERVER_PROCEDURES_CATALOGUE_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/procedures/procedure.h"

namespace insitu::procedures {

// The declaration lives as long as the process.
absl::StatusOr<const ProcedureDef*> FindProcedure(std::string_view name);

// The families, one to a folder.
void DeclareSummaries(std::vector<ProcedureDef>& procedures);
void DeclareRegression(std::vector<ProcedureDef>& procedures);
void DeclareSurvival(std::vector<ProcedureDef>& procedures);
void DeclareClusters(std::vector<ProcedureDef>& procedures);
void DeclareValidation(std::vector<ProcedureDef>& procedures);

}  // namespace insitu::procedures

#endif  // SERVER_PROCEDURES_CATALOGUE_H_
