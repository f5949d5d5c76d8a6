// `insitu data check`: how a worker reads a site's files. The worker's program
// does it, so that this one needs no Arrow.
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "client/cli/command_set.h"
#include "common/base/errors.h"

namespace insitu::cli {
namespace {

struct DataCheckFlags {
  std::string config;
  std::vector<std::string> names;
  bool json = false;
};

// Returns only if it fails.
absl::Status BecomeDataCheck(const DataCheckFlags& flags) {
  std::error_code shows_on_starting;
  std::vector<std::string> words = {
      std::filesystem::read_symlink("/proc/self/exe", shows_on_starting)
          .replace_filename("insitu-worker"),
      "--check-data", flags.json ? "json" : "text", flags.config};
  words.insert(words.end(), flags.names.begin(), flags.names.end());
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  execv(argv[0], argv.data());
  return absl::UnavailableError(absl::StrCat(
      "cannot start ", words[0], ": ", std::generic_category().message(errno)));
}

}  // namespace

void AddDataCommands(CLI::App& app, Actions& actions) {
  CLI::App& data = *app.add_subcommand("data", "Look into a site's own files");
  data.require_subcommand(1)->footer("");
  CLI::App& check = *data.add_subcommand(
      "check", "Show how a worker reads them, and the lines at fault");
  const auto flags = std::make_shared<DataCheckFlags>();
  actions[&check] = [flags] { return BecomeDataCheck(*flags); };
  check.add_option("--config", flags->config, "A worker's configuration file")
      ->type_name("FILE");
  check.add_option("NAME", flags->names,
                   "With --config, only these datasets. Without it, files or "
                   "folders to read with no settings");
  check.add_flag("--json", flags->json, "Print JSON instead of text");
  check.footer("Example: insitu data check --config worker.yaml visits");
  check.callback([flags] {
    if (!flags->config.empty()) return;
    if (flags->names.empty()) throw CLI::RequiredError("--config or a file");
    // Nobody keeps a table in such a file.
    const std::string& first = flags->names[0];
    if (first.ends_with(".yaml") || first.ends_with(".yml")) {
      flags->config = first;
      flags->names.erase(flags->names.begin());
    }
  });
}

}  // namespace insitu::cli
