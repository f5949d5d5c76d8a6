#include "client/cli/command_set.h"

namespace insitu::cli {

void AddPkiCommands(CLI::App&, Actions&) {}

}  // namespace insitu::cli
