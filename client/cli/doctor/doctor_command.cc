#include "client/cli/command_set.h"

namespace insitu::cli {

void AddDoctorCommand(CLI::App&, Actions&) {}

}  // namespace insitu::cli
