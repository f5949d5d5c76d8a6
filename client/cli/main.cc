// The command line for analysts and operators: its flags and exit codes.
#include <cmath>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "client/cli/command_set.h"
#include "client/cli/commands.h"
#include "client/cli/interrupt.h"
#include "client/cli/text.h"

namespace insitu::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;
constexpr int kRefused = 3;
constexpr int kSignalled = 128;

// Takes `text` up to its first `separator`, which a backslash makes ordinary.
std::string TakeUntil(char separator, std::string_view& text) {
  std::string taken;
  while (!text.empty()) {
    char next = text.front();
    text.remove_prefix(1);
    if (next == separator) break;
    if (next == '\\' && !text.empty()) {
      next = text.front();
      text.remove_prefix(1);
    }
    taken += next;
  }
  return taken;
}

std::vector<std::string> SplitList(std::string_view text) {
  std::vector<std::string> items;
  while (!text.empty()) items.push_back(TakeUntil(',', text));
  return items;
}

void RequireForm(bool holds, const std::string& word, const char* form) {
  if (!holds) throw CLI::ValidationError("`" + word + "` is not " + form);
}

// An unset shell variable must not pass for a flag that was left out.
std::string NotEmpty(const std::string& word) {
  return word.empty() ? "it is empty" : "";
}

FileBinding ParseFileBinding(const std::string& word) {
  std::string_view rest = word;
  FileBinding binding = {TakeUntil('=', rest), std::string(rest)};
  RequireForm(!binding.name.empty() && !rest.empty(), word, "NAME=FILE.npy");
  return binding;
}

DatasetBinding ParseDatasetBinding(const std::string& word) {
  std::string_view rest = word;
  DatasetBinding binding = {TakeUntil('=', rest), TakeUntil(':', rest),
                            SplitList(rest)};
  RequireForm(!binding.name.empty() && !binding.dataset.empty() &&
                  !(binding.columns.empty() && word.ends_with(':')),
              word, "NAME=DATASET or NAME=DATASET:COLUMN,...");
  return binding;
}

SiteFile ParseSiteFile(const std::string& word) {
  std::string_view rest = word;
  SiteFile file = {TakeUntil(':', rest), TakeUntil('=', rest),
                   std::string(rest)};
  // A path alone is a mistake, not the name of a site without data.
  const bool is_bare = word.find_first_of(":=/.") == std::string::npos;
  RequireForm(!file.site.empty() &&
                  (is_bare || (!file.dataset.empty() && !rest.empty())),
              word, "SITE:DATASET=FILE, or a SITE alone");
  return file;
}

// An option or a positional that may repeat, and gives `parse` each word.
template <typename T>
CLI::Option* AddRepeated(CLI::App& command, const std::string& name,
                         const std::string& form, const std::string& purpose,
                         T (*parse)(const std::string&), std::vector<T>& out) {
  return command
      .add_option_function<std::vector<std::string>>(
          name,
          [parse, &out](const std::vector<std::string>& words) {
            for (const std::string& word : words) out.push_back(parse(word));
          },
          purpose)
      ->type_name(form)
      ->allow_extra_args(!name.starts_with('-'));
}

// An option that may repeat, each time with a list.
void AddList(CLI::App& command, const std::string& name,
             const std::string& item, const std::string& purpose,
             std::vector<std::string>& out) {
  auto add = [name, &out](const std::vector<std::string>& words) {
    for (const std::string& word : words) {
      // An unset shell variable must not stand for "all".
      if (word.empty()) throw CLI::ValidationError(name + " is empty");
      for (std::string& each : SplitList(word)) out.push_back(std::move(each));
    }
  };
  command.add_option_function<std::vector<std::string>>(name, add, purpose)
      ->type_name(item + ",...")
      ->allow_extra_args(false);
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", INSITU_VERSION);
    app_.require_subcommand(1);
    app_.footer(
        "Exit codes: 0 done, 1 failed, 2 bad usage, 3 refused by a site's "
        "policy or for the certificate's role, 130 cancelled with Ctrl-C.");
    AddListings();
    AddModelCommands();
    AddProgramCommand("run",
                      "Run a Program or an ONNX graph on the sites' data", Run)
        .add_option("--save", program_.job.save, kSavePurpose)
        ->type_name("FOLDER");
    AddProgramCommand("explain",
                      "Show the plan of `run`, and what would leave each site",
                      Explain);
    AddLocal();
    AddPkiCommands(app_, actions_);
    AddDoctorCommand(app_, actions_);
    AddApproveCommand(app_, actions_);
    AddAuditCommands(app_, actions_);
  }

  int Main(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      std::cerr << Printable(error.what())
                << "\nRun with --help for more information.\n";
      return kBadUsage;
    }
    const CLI::App* command = &app_;
    while (!actions_.contains(command)) command = command->get_subcommands()[0];
    const absl::Status status = actions_[command]();
    if (status.ok()) return 0;
    std::cerr << "insitu: " << PrintableError(status.message()) << '\n';
    if (Interrupt::signal() != 0) return kSignalled + Interrupt::signal();
    return absl::IsPermissionDenied(status) ? kRefused : kFailed;
  }

 private:
  enum Asks : uint8_t { kNobody = 0, kWorker = 1, kCoordinator = 2 };
  static constexpr const char* kSavePurpose =
      "Write each result to this folder, as NAME.npy or NAME.json";

  CLI::App& Add(CLI::App& parent, const std::string& name,
                const std::string& purpose, int asks,
                std::function<absl::Status()> action) {
    CLI::App& command = *parent.add_subcommand(name, purpose);
    actions_[&command] = std::move(action);
    command.footer("");
    command.add_flag("--json", common_.json, "Print JSON instead of a table");
    if (asks == kNobody) return command;
    AddAddresses(command, asks);
    command
        .add_option("--identity", common_.connect.identity,
                    "Connect with TLS, with the key and certificate in here")
        ->type_name("FOLDER")
        ->envname("INSITU_IDENTITY")
        ->check(NotEmpty);
    command.add_flag(
        "--plaintext-beyond-loopback",
        common_.connect.plaintext_beyond_loopback,
        "Without an identity, allow plain text to another machine");
    return command;
  }

  // The coordinator relays a worker's calls to the site that --site names.
  void AddAddresses(CLI::App& command, int asks) {
    CLI::App* daemon = &command;
    if (asks != kCoordinator)
      daemon = command.add_option_group("daemon")->require_option(1);
    CLI::Option* coordinator =
        daemon
            ->add_option("--coordinator", common_.coordinator,
                         "The coordinator's address")
            ->type_name("HOST:PORT")
            ->required(asks == kCoordinator);
    if (asks == kCoordinator) return;
    daemon->add_option("--worker", common_.worker, "A worker's address")
        ->type_name("HOST:PORT");
    CLI::Option* site =
        command
            .add_option("--site", common_.connect.site,
                        "Ask this site's worker, through the coordinator")
            ->type_name("NAME")
            ->check(NotEmpty)
            ->needs(coordinator);
    if (asks == kWorker) coordinator->needs(site);
  }

  void AddListings() {
    CLI::App& ops =
        Add(app_, "ops", "List the ops that a worker runs, or describe one",
            kWorker, [this] { return Ops(common_, ops_); });
    CLI::Option* name = ops.add_option(
        "OP", ops_.name, "Describe this op, with its type constraints");
    CLI::Option* domain = ops.add_option(
        "--domain", ops_.domain, "Only insitu, ai.onnx, ai.onnx.ml or nd4j");
    ops.add_option("--opset", ops_.opset, "Describe OP as this opset has it")
        ->needs(name);
    ops.add_option("--check", ops_.check,
                   "Say which ops of an ND4J OpDescriptorList the worker runs")
        ->type_name("FILE")
        ->excludes(name)
        ->excludes(domain);
    Add(app_, "workers", "List the sites with their state, and the pool",
        kCoordinator, [this] { return Workers(common_); });
    Add(app_, "datasets", "List datasets with their columns and policies",
        kWorker | kCoordinator, [this] { return Datasets(common_); });
  }

  void AddModelCommands() {
    CLI::App& model = *app_.add_subcommand(
        "model", "Load, show and run the ONNX models that a worker serves");
    model.require_subcommand(1)->footer("");
    Add(model, "list", "List the models", kWorker,
        [this] { return ModelList(common_); });
    auto add = [&](const std::string& name, const std::string& purpose,
                   std::function<absl::Status()> action) -> CLI::App& {
      CLI::App& command = Add(model, name, purpose, kWorker, std::move(action));
      command.add_option("MODEL", model_, "The model's name")->required();
      return command;
    };
    add("show", "Show a model's exact signature",
        [this] { return ModelShow(common_, model_); });
    add("load", "Store a model, in place of any other of that name",
        [this] { return ModelLoad(common_, model_, program_.file); })
        .add_option("FILE", program_.file, "An .onnx file, or ONNX text")
        ->required();
    CLI::App& run = add("run", "Run a model on your own arrays", [this] {
      return ModelRun(common_, model_, program_.job);
    });
    AddRepeated(run, "INPUT", "NAME=FILE.npy",
                "An input. Repeat a NAME for a sequence's elements, or for a "
                "map's keys and then its values",
                ParseFileBinding, program_.job.files);
    AddJobOptions(run);
    run.add_option("--save", program_.job.save, kSavePurpose)
        ->type_name("FOLDER");
    add("unload", "Remove a model",
        [this] { return ModelUnload(common_, model_); });
  }

  void AddJobOptions(CLI::App& command) {
    AddList(command, "--output", "NAME", "Compute only these outputs",
            program_.job.outputs);
    command
        .add_option_function<double>(
            "--timeout",
            [this](double seconds) {
              if (std::isnan(seconds) || seconds <= 0) {
                throw CLI::ValidationError("--timeout must be above 0");
              }
              program_.job.timeout_seconds = seconds;
            },
            "Give up after this long")
        ->type_name("SECONDS");
  }

  CLI::App& AddProgramCommand(const std::string& name,
                              const std::string& purpose,
                              absl::Status (*action)(const CommonOptions&,
                                                     const ProgramOptions&)) {
    CLI::App& command = Add(app_, name, purpose, kCoordinator, [this, action] {
      return action(common_, program_);
    });
    command
        .add_option("FILE", program_.file,
                    "A Program (protobuf binary, text or JSON), or an ONNX "
                    "graph (.onnx or ONNX text)")
        ->required();
    AddRepeated(command, "--dataset", "NAME=DATASET[:COLUMN,...]",
                "Bind a graph's input, or a Program's constant by id, to the "
                "sites' rows",
                ParseDatasetBinding, program_.datasets);
    AddRepeated(command, "--input", "NAME=FILE.npy", "Bind one to an array",
                ParseFileBinding, program_.job.files);
    AddRepeated(command, "--parameter", "NAME=FILE.npy",
                "As --input, but declared: an approval leaves its value open",
                ParseFileBinding, program_.parameters);
    command.add_flag(
        "--secure-aggregation", common_.connect.secure_aggregation,
        "Hide each site's part of a sum, even if no site requires it");
    AddList(command, "--sites", "SITE", "Use only these sites' rows",
            program_.sites);
    AddList(command, "--exclude", "SITE", "Leave these sites out",
            program_.exclude);
    command.add_flag("--dropna", program_.dropna,
                     "Drop the rows that lack a cell in any bound column");
    command.add_flag("--row-by-row", program_.row_by_row,
                     "Run a graph on one row at a time");
    command
        .add_option("--model", program_.models,
                    "An ONNX model that the Program names by its SHA-256")
        ->type_name("FILE")
        ->allow_extra_args(false);
    AddJobOptions(command);
    command.footer("Example: insitu " + name +
                   " mean.onnx --coordinator 127.0.0.1:7000 --dataset "
                   "X=visits:age,bmi");
    return command;
  }

  void AddLocal() {
    CLI::App& local = Add(
        app_, "local", "Run a coordinator and workers on loopback until Ctrl-C",
        kNobody, [this] { return Local(common_, local_); });
    AddRepeated(local, "SITE", "SITE[:DATASET=FILE]",
                "A site, with one of its CSV or Parquet files", ParseSiteFile,
                local_.files);
    local.add_option("--pool", local_.pool, "The number of pool workers")
        ->check(CLI::Range(0, 256));
    local
        .add_option("--pool-root", local_.pool_roots,
                    "A folder that the pool may read and write; may repeat")
        ->check(CLI::ExistingDirectory)
        ->allow_extra_args(false)
        ->needs("--pool");
    local.callback([this] {
      if (local_.files.empty() && local_.pool == 0) {
        throw CLI::RequiredError("SITE or --pool");
      }
    });
    AddList(local, "--columns", "NAME",
            "The columns' names, if the files have no header", local_.columns);
    AddList(local, "--missing", "TEXT", "Further spellings of a missing cell",
            local_.missing);
    local.add_option("--mode", local_.mode, "What may leave a site")
        ->check(CLI::IsMember({"aggregate", "approved", "public"}))
        ->capture_default_str();
    local.add_option("--min-rows", local_.min_rows,
                     "The fewest rows behind a result");
    local.add_option("--min-cell", local_.min_cell,
                     "The fewest non-zero rows in a column or a group");
    AddList(local, "--allow", "PERMISSION", "Such as models or extremes",
            local_.allow);
    local.add_option("--threads", local_.threads, "Each worker's threads");
    local.add_option("--port", local_.port, "The coordinator's; 0 picks one")
        ->check(CLI::Range(0, 65535));
    local.add_flag(
        "--tls", local_.tls,
        "Use mutual TLS with throwaway certificates, not plain text");
    local.footer(
        "Example: insitu local north:visits=north.csv south:visits=south.csv "
        "--allow models");
  }

  CLI::App app_{"Runs programs and models on insitu's daemons, and looks in.",
                "insitu"};
  Actions actions_;
  CommonOptions common_;
  OpsOptions ops_;
  std::string model_;
  ProgramOptions program_;
  LocalOptions local_;
};

}  // namespace
}  // namespace insitu::cli

int main(int argc, char** argv) {
  // gRPC logs a failed handshake, which the command's error explains better.
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kWarning);
  return insitu::cli::CommandLine().Main(argc, argv);
}
