#include "server/daemon/daemon_flags.h"

#include "CLI/CLI.hpp"

namespace insitu {
namespace {

// Returns the flags, each of which needs the others.
std::vector<CLI::Option*> AddErrandFlags(const Errand& errand, CLI::App& app,
                                         std::vector<std::string>& files) {
  const std::vector<CLI::Option*> for_serving =
      app.get_options([&](CLI::Option* flag) {
        return flag != app.get_help_ptr() && flag != app.get_version_ptr();
      });
  files.resize(errand.files.size());
  std::vector<CLI::Option*> added;
  for (size_t i = 0; i < files.size(); ++i) {
    CLI::Option* flag =
        app.add_option(errand.files[i].name, files[i], errand.files[i].purpose)
            ->type_name("FILE");
    for (CLI::Option* other : for_serving) flag->excludes(other);
    for (CLI::Option* other : added) {
      flag->needs(other);
      other->needs(flag);
    }
    added.push_back(flag);
  }
  return added;
}

}  // namespace

std::variant<DaemonFlags, int> DaemonFlags::Parse(const DaemonProgram& program,
                                                  int argc, char** argv) {
  DaemonFlags flags = {.overrides = EnvironmentOverrides(program.kind)};
  CLI::App app(program.purpose, program.name);
  app.set_version_flag("--version", INSITU_VERSION);
  app.add_option("--config", flags.config, "The YAML configuration file")
      ->type_name("FILE");
  std::vector<std::string> settings;
  app.add_option("--set", settings,
                 "A setting that overrides the file and the environment; may "
                 "repeat")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  CLI::Option* check = app.add_flag(
      "--check", flags.check, "Only validate the configuration, and exit");
  app.add_option("--probe", flags.probe,
                 "Ask the running daemon with this configuration, and exit")
      ->check(CLI::IsMember({"live", "ready"}))
      ->excludes(check);
  app.add_option("--exit-with-parent", flags.parent,
                 "Stop once this process is no longer the parent")
      ->type_name("PID");
  const std::vector<CLI::Option*> errand =
      AddErrandFlags(program.errand, app, flags.errand_files);
  app.footer(program.kind == DaemonKind::kWorker
                 ? "Variables such as INSITU_WORKER__LOG__FORMAT=json override "
                   "the file."
                 : "Variables such as INSITU_COORDINATOR__LOG__FORMAT=json "
                   "override the file.");
  try {
    app.parse(argc, argv);
    if (!errand.empty() && !errand[0]->empty()) return flags;
    flags.errand_files.clear();
    for (const std::string& setting : settings) {
      absl::StatusOr<ConfigOverride> parsed = ConfigOverride::OfFlag(setting);
      if (!parsed.ok()) {
        throw CLI::ValidationError("--set",
                                   std::string(parsed.status().message()));
      }
      flags.overrides.push_back(*std::move(parsed));
    }
    // An empty name is more likely an unset variable than a wish for no file.
    if (flags.config.empty() &&
        (flags.overrides.empty() || app.count("--config") > 0)) {
      throw CLI::RequiredError("--config");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return flags;
}

}  // namespace insitu
