#ifndef SERVER_DAEMON_DAEMON_FLAGS_H_
#define SERVER_DAEMON_DAEMON_FLAGS_H_

#include <sys/types.h>

#include <string>
#include <variant>
#include <vector>

#include "common/config/overrides.h"
#include "server/daemon/daemon_main.h"

namespace insitu {

struct DaemonFlags {
  // Or the exit code, once it has printed help or an error.
  static std::variant<DaemonFlags, int> Parse(const DaemonProgram& program,
                                              int argc, char** argv);

  std::string config;
  ConfigOverrides overrides;  // The environment's, and then the flags'.
  pid_t parent = 0;
  bool check = false;
  std::string probe;  // "live", "ready" or empty.
  // One for each of the errand's, or none.
  std::vector<std::string> errand_files;
};

}  // namespace insitu

#endif  // SERVER_DAEMON_DAEMON_FLAGS_H_
