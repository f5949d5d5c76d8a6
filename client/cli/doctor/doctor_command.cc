// `insitu doctor`: why a connection fails.
#include <csignal>
#include <cstdlib>
#include <memory>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/log/globals.h"
#include "client/cli/command_set.h"
#include "client/cli/doctor/diagnosis.h"
#include "client/cli/text.h"
#include "common/base/errors.h"

namespace insitu::cli {
namespace {

constexpr double kDefaultPatienceSeconds = 10;
constexpr double kLeastPatienceSeconds = 0.01;
constexpr double kMostPatienceSeconds = 3600;

struct DoctorFlags {
  std::string config;
  std::string coordinator;
  std::string worker;
  std::string identity;
  std::string proxy;
  double seconds = kDefaultPatienceSeconds;
  bool plaintext_beyond_loopback = false;
  bool json = false;
};

absl::StatusOr<doctor::Report> Diagnose(const DoctorFlags& flags) {
  const bool is_sensible = flags.seconds >= kLeastPatienceSeconds &&
                           flags.seconds <= kMostPatienceSeconds;
  if (!is_sensible) {
    return PlanError("--timeout must be from ", kLeastPatienceSeconds, " to ",
                     kMostPatienceSeconds);
  }
  const absl::Duration patience = absl::Seconds(flags.seconds);
  if (!flags.config.empty()) {
    return doctor::DiagnoseDaemon(flags.config, patience);
  }
  const bool is_worker = !flags.worker.empty();
  Target target = {.roles = {is_worker ? Role::kSite : Role::kCoordinator}};
  if (is_worker) target.roles.push_back(Role::kPool);
  ASSIGN_OR_RETURN(
      target.address,
      Address::Parse(is_worker ? flags.worker : flags.coordinator));
  if (!flags.proxy.empty()) {
    ASSIGN_OR_RETURN(target.proxy, Proxy::Parse(flags.proxy));
  }
  return doctor::DiagnoseTarget(target, flags.identity,
                                flags.plaintext_beyond_loopback, patience);
}

absl::Status DoctorCommand(const DoctorFlags& flags) {
  // OpenSSL may write to a connection that the peer has closed.
  std::signal(SIGPIPE, SIG_IGN);
  // The report says all that the libraries would log.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  ASSIGN_OR_RETURN(const doctor::Report report, Diagnose(flags));
  RETURN_IF_ERROR(Print(flags.json ? report.Json() : report.Text()));
  return report.status();
}

}  // namespace

void AddDoctorCommand(CLI::App& app, Actions& actions) {
  CLI::App& command =
      *app.add_subcommand("doctor", "Say why a connection fails, step by step");
  const auto flags = std::make_shared<DoctorFlags>();
  actions[&command] = [flags] { return DoctorCommand(*flags); };
  const auto add = [](CLI::App& to, const std::string& name,
                      const std::string& form, std::string& out,
                      const std::string& purpose) {
    return to.add_option(name, out, purpose)
        ->type_name(form)
        ->check([](const std::string& word) -> std::string {
          return word.empty() ? "it is empty" : "";
        });
  };
  command.footer("");
  CLI::App& what = *command.add_option_group("what to check");
  what.require_option(1);
  add(what, "--config", "FILE", flags->config,
      "A daemon's file: check its identity, its port and whom it dials");
  add(what, "--coordinator", "HOST:PORT", flags->coordinator,
      "The way to a coordinator");
  add(what, "--worker", "HOST:PORT", flags->worker, "The way to a worker");
  add(command, "--identity", "FOLDER", flags->identity,
      "Connect with TLS, with the key and certificate in here");
  add(command, "--proxy", "URL", flags->proxy,
      "Go through http://[USER:PASSWORD@]HOST:PORT");
  command.add_flag("--plaintext-beyond-loopback",
                   flags->plaintext_beyond_loopback,
                   "Without an identity, allow plain text to another machine");
  command.add_option("--timeout", flags->seconds, "The wait for each answer")
      ->type_name("SECONDS")
      ->capture_default_str();
  command.add_flag("--json", flags->json, "Print JSON instead of text");
  // The variable is a default for clients, and no conflict with --config.
  command.callback([flags] {
    if (flags->config.empty()) {
      // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment.
      const char* variable = std::getenv("INSITU_IDENTITY");
      if (flags->identity.empty() && variable != nullptr) {
        flags->identity = variable;
      }
    } else if (!flags->identity.empty() || !flags->proxy.empty() ||
               flags->plaintext_beyond_loopback) {
      throw CLI::ValidationError(
          "with --config, the identity and the proxy come from the file");
    }
  });
}

}  // namespace insitu::cli
