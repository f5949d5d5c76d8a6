#include "client/cli/command_set.h"

namespace insitu::cli {

void AddAuditCommands(CLI::App&, Actions&) {}

}  // namespace insitu::cli
