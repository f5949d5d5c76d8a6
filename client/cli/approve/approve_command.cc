#include "client/cli/command_set.h"

namespace insitu::cli {

void AddApproveCommand(CLI::App&, Actions&) {}

}  // namespace insitu::cli
