// Flags that the commands which run jobs share.
#ifndef CLIENT_CLI_JOB_FLAGS_H_
#define CLIENT_CLI_JOB_FLAGS_H_

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "client/cli/commands.h"

namespace insitu::cli {

inline void AddDevice(CLI::App& command, sdk::Device& device) {
  command
      .add_option_function<std::string>(
          "--device",
          [&device](const std::string& name) {
            device = name == "gpu" ? sdk::Device::kGpu : sdk::Device::kCpu;
          },
          "Compute there. Left out, each worker chooses")
      ->check(CLI::IsMember({"cpu", "gpu"}));
}

inline void AddModelFiles(CLI::App& command, std::vector<std::string>& files) {
  command
      .add_option("--model", files,
                  "An ONNX model that the Program names by its SHA-256")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

inline CLI::Option* AddSave(CLI::App& command, JobOptions& job) {
  return command
      .add_option("--save", job.save,
                  "Write each result to this folder, as NAME.npy or NAME.json")
      ->type_name("FOLDER");
}

inline CLI::Option* AddManifest(CLI::App& command,
                                std::optional<std::string>& file) {
  return command
      .add_option("--manifest", file,
                  "Write what the result was computed from, as JSON")
      ->type_name("FILE");
}

// `excluded` are the command's flags that need its results.
inline void AddDetach(CLI::App& command, JobOptions& job,
                      std::initializer_list<const char*> excluded) {
  CLI::Option* detach = command.add_flag(
      "--detach", job.detach,
      "Leave the job to the coordinator, and print its name for `insitu jobs`");
  for (const char* flag : excluded) detach->excludes(flag);
}

}  // namespace insitu::cli

#endif  // CLIENT_CLI_JOB_FLAGS_H_
