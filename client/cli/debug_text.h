// What the coordinator tells a debugger, for people. Each gives whole lines.
#ifndef CLIENT_CLI_DEBUG_TEXT_H_
#define CLIENT_CLI_DEBUG_TEXT_H_

#include <string>

#include "absl/status/statusor.h"
#include "insitu/v1/debugger.pb.h"

namespace insitu::cli {

std::string PausedTable(const v1::ListPausedResponse& paused);
std::string PauseText(const v1::Pause& pause);
std::string ValuesTable(const v1::DebugResponse& response);
absl::StatusOr<std::string> InspectionText(const v1::Inspection& inspection);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_DEBUG_TEXT_H_
