// Commands whose flags are declared beside their code.
#ifndef CLIENT_CLI_COMMAND_SET_H_
#define CLIENT_CLI_COMMAND_SET_H_

#include <functional>
#include <map>

#include "absl/status/status.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}  // namespace CLI

namespace insitu::cli {

// What each command does once its flags are parsed.
using Actions = std::map<const CLI::App*, std::function<absl::Status()>>;

void AddPkiCommands(CLI::App& app, Actions& actions);
void AddDoctorCommand(CLI::App& app, Actions& actions);
void AddDataCommands(CLI::App& app, Actions& actions);
void AddApproveCommand(CLI::App& app, Actions& actions);
void AddAuditCommands(CLI::App& app, Actions& actions);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_COMMAND_SET_H_
