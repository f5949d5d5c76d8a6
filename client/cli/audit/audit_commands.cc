// `insitu audit show` and `insitu audit verify`.
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/audit/audit_listing.h"
#include "client/cli/command_set.h"
#include "client/cli/text.h"
#include "common/audit/audit_verifier.h"
#include "common/base/errors.h"
#include "common/config/state_folder.h"

namespace insitu::cli {
namespace {

constexpr size_t kAuditHashDigits = 64;

struct AuditOptions {
  std::string config;
  std::vector<std::string> archives;
  bool json = false;
  AuditFilter filter;
  std::string stage;
  AuditAnchors anchors;
};

absl::StatusOr<AuditReader> OpenAuditLog(const AuditOptions& options) {
  ASSIGN_OR_RETURN(const ConfigNode root,
                   ConfigNode::Load(options.config,
                                    EnvironmentOverrides(DaemonKind::kWorker)));
  ASSIGN_OR_RETURN(const std::filesystem::path state, ReadStateFolder(root));
  std::vector<std::filesystem::path> folders(options.archives.begin(),
                                             options.archives.end());
  folders.push_back(state / kAuditFolderName);
  return AuditReader::Open(folders);
}

absl::Status ShowAudit(const AuditOptions& options) {
  ASSIGN_OR_RETURN(AuditReader reader, OpenAuditLog(options));
  return options.stage.empty()
             ? ShowAuditedRequests(reader, options.filter, options.json)
             : ShowAuditedStage(reader, options.stage, options.json);
}

absl::Status VerifyAudit(const AuditOptions& options) {
  ASSIGN_OR_RETURN(AuditReader reader, OpenAuditLog(options));
  ASSIGN_OR_RETURN(const AuditSummary summary,
                   VerifyAuditLog(reader, options.anchors));
  if (options.json) {
    return Print(absl::StrFormat(
        R"({"records": %d, "last": %d, "head": "%s", "torn": %d, "unfinished_bytes": %d})"
        "\n",
        summary.records, summary.head.number, summary.head.hash, summary.torn,
        summary.unfinished_bytes));
  }
  std::string text =
      absl::StrCat("The chain is intact: ", summary.records,
                   " record(s), up to number ", summary.head.number, ".\n");
  if (summary.torn > 0)
    absl::StrAppend(&text, "It notes ", summary.torn, " torn line(s).\n");
  if (summary.unfinished_bytes > 0) {
    absl::StrAppend(&text, "An unfinished line of ", summary.unfinished_bytes,
                    " bytes follows it: being written, or torn by a crash.\n");
  }
  if (!options.anchors.head.empty())
    text += "It holds the head that was noted.\n";
  return Print(absl::StrCat(text, "head ", summary.head.hash, "\n"));
}

absl::Time ParseSince(const std::string& word) {
  absl::Time time;
  for (const char* format : {"%Y-%m-%d", "%Y-%m-%d%ET%H:%M",
                             "%Y-%m-%d%ET%H:%M:%E*S", absl::RFC3339_full}) {
    if (absl::ParseTime(format, word, &time, nullptr)) return time;
  }
  absl::Duration ago;
  if (absl::ParseDuration(word, &ago) && ago > absl::ZeroDuration())
    return absl::Now() - ago;
  throw CLI::ValidationError("--since `" + word +
                             "` is not a time such as 2030-01-31 or "
                             "2030-01-31T08:00, in UTC, nor one such as 24h");
}

// An empty word is refused, so that an unset shell variable checks nothing
// less.
CLI::Option* AddHashOption(CLI::App& command, const std::string& name,
                           size_t fewest_digits, const std::string& purpose,
                           std::string& out) {
  auto read = [name, fewest_digits, &out](const std::string& word) {
    out = absl::AsciiStrToLower(word);
    if (out.size() < fewest_digits || out.size() > kAuditHashDigits ||
        out.find_first_not_of("0123456789abcdef") != std::string::npos) {
      throw CLI::ValidationError(absl::StrCat(
          name, " needs ", fewest_digits < kAuditHashDigits ? "at least " : "",
          fewest_digits, " hexadecimal digits"));
    }
  };
  return command.add_option_function<std::string>(name, read, purpose)
      ->type_name("HASH");
}

CLI::App& AddAuditCommand(CLI::App& audit, const std::string& name,
                          const std::string& purpose, AuditOptions& options) {
  CLI::App& command = *audit.add_subcommand(name, purpose);
  command
      .add_option("--config", options.config, "The worker's configuration file")
      ->type_name("FILE")
      ->required(EnvironmentOverrides(DaemonKind::kWorker).empty());
  command
      .add_option("--archive", options.archives,
                  "Also read the segments that were moved to this folder")
      ->type_name("FOLDER")
      ->allow_extra_args(false);
  command.add_flag("--json", options.json,
                   "Print JSON, one object on each line");
  return command;
}

}  // namespace

void AddAuditCommands(CLI::App& app, Actions& actions) {
  const auto options = std::make_shared<AuditOptions>();
  AuditFilter& filter = options->filter;
  CLI::App& audit =
      *app.add_subcommand("audit", "Show and check a site's audit log");
  audit.require_subcommand(1)->footer("");

  CLI::App& show = AddAuditCommand(
      audit, "show",
      "List each request with what left the site, or why nothing did",
      *options);
  actions[&show] = [options] { return ShowAudit(*options); };
  CLI::Option* stage = AddHashOption(
      show, "--stage", 4, "Print the text of the stage whose hash starts so",
      options->stage);
  auto add_filter = [&](const std::string& name, const std::string& form,
                        const std::string& purpose,
                        const std::function<void(const std::string&)>& read) {
    show.add_option_function<std::string>(name, read, purpose)
        ->type_name(form)
        ->excludes(stage);
  };
  add_filter("--analyst", "NAME", "Only this caller's requests",
             [&filter](const std::string& name) { filter.analyst = name; });
  add_filter("--dataset", "NAME", "Only requests that name this dataset",
             [&filter](const std::string& name) { filter.dataset = name; });
  add_filter(
      "--since", "TIME",
      "Only from this date or time in UTC, or from this long ago (24h)",
      [&filter](const std::string& word) { filter.since = ParseSince(word); });

  CLI::App& verify = AddAuditCommand(
      audit, "verify", "Check the log's chain of hashes, and print its head",
      *options);
  actions[&verify] = [options] { return VerifyAudit(*options); };
  AddHashOption(
      verify, "--head", kAuditHashDigits,
      "A head that was noted earlier, which the chain must still hold",
      options->anchors.head);
  AddHashOption(verify, "--after", kAuditHashDigits,
                "The hash of the last record of the segments that are gone",
                options->anchors.after);
}

}  // namespace insitu::cli
