#ifndef CLIENT_CPP_LAZY_PROCEDURE_REPORTS_H_
#define CLIENT_CPP_LAZY_PROCEDURE_REPORTS_H_

#include <string>

#include "absl/status/statusor.h"
#include "insitu/procedure.h"
#include "insitu/v1/coordinator.pb.h"

namespace insitu::sdk::internal {

// The manifest with the rows behind the result, as every SDK writes it.
absl::StatusOr<std::string> ManifestJson(const v1::RunReport& report);

DryRun ToDryRun(const v1::ProcedureReport& report);

}  // namespace insitu::sdk::internal

#endif  // CLIENT_CPP_LAZY_PROCEDURE_REPORTS_H_
