// The command line for analysts and operators: its flags and exit codes.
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
#include "client/cli/flag_forms.h"
#include "client/cli/interrupt.h"
#include "client/cli/job_flags.h"
#include "client/cli/local_flags.h"
#include "client/cli/local_identities.h"
#include "client/cli/text.h"
#include "common/program/diagnostics.h"

namespace insitu::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;
constexpr int kRefused = 3;
constexpr int kSignalled = 128;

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
    CLI::App& run = AddProgramCommand(
        "run", "Run a Program or an ONNX graph on the sites' data", Run);
    AddSave(run, program_.job);
    AddDetach(run, program_.job, {"--save", "--analyze", "--dot", "--trace"});
    AddProgramCommand("explain",
                      "Show the plan of `run`, and what would leave each site",
                      Explain)
        .add_flag("--stacks", program_.stacks,
                  "Add each instruction's whole stack")
        ->excludes("--analyze");
    Add(app_, "debug",
        "Look into a job at a breakpoint, with commands from standard input",
        kCoordinator, [this] { return Debug(common_, job_); })
        .add_option("JOB", job_, "Without it, list your paused jobs")
        ->check(NotEmpty);
    AddStats();
    AddJobsCommands();
    AddLocalFlags(Add(app_, "local",
                      "Run a coordinator and workers on loopback until Ctrl-C",
                      kNobody, [this] { return Local(common_, local_); }),
                  local_);
    AddLocalIdentities();
    AddPkiCommands(app_, actions_);
    AddDoctorCommand(app_, actions_);
    AddDataCommands(app_, actions_);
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
    // The message already has all that a bare file and line would tell.
    const std::vector<v1::StackFrame> stack = StackIn(status);
    if (stack.size() > 1 || (!stack.empty() && !stack[0].code().empty())) {
      std::cerr << "Recorded at, innermost call first:\n"
                << PrintableLines(StackText(stack, "  "));
    }
    if (Interrupt::signal() != 0) return kSignalled + Interrupt::signal();
    return absl::IsPermissionDenied(status) ? kRefused : kFailed;
  }

 private:
  enum Asks : uint8_t { kNobody = 0, kWorker = 1, kCoordinator = 2 };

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

  // Only the SDK calls it, so the help leaves it out.
  void AddLocalIdentities() {
    CLI::App& command = *app_.add_subcommand("local-identities")->group("");
    command.add_option("CA_DIR", authority_)->required()->check(NotEmpty);
    actions_[&command] = [this] {
      return MakeLocalIdentities(authority_, std::cin, std::cout);
    };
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
    AddSave(run, program_.job);
    add("unload", "Remove a model",
        [this] { return ModelUnload(common_, model_); });
  }

  void AddJobOptions(CLI::App& command) {
    AddList(command, "--output", "NAME", "Compute only these outputs",
            program_.job.outputs);
    AddTimeout(command, program_.job.timeout_seconds);
  }

  void AddSiteOptions(CLI::App& command, std::vector<std::string>& sites,
                      std::vector<std::string>& exclude) {
    command.add_flag(
        "--secure-aggregation", common_.connect.secure_aggregation,
        "Hide each site's part of a sum, even if no site requires it");
    AddList(command, "--sites", "SITE", "Use only these sites' rows", sites);
    AddList(command, "--exclude", "SITE", "Leave these sites out", exclude);
  }

  void AddProfileOptions(CLI::App& command, bool runs) {
    CLI::Option* analyze = command.add_flag(
        "--analyze", program_.analyze,
        runs ? "Also show time, rows and bytes, on standard error"
             : "Run it, and show time, rows and bytes by stage and line");
    command.add_option("--dot", program_.dot, "Write the plan for Graphviz")
        ->type_name("FILE");
    CLI::Option* trace =
        command
            .add_option("--trace", program_.trace,
                        "Write the job's timeline for Perfetto or Chrome")
            ->type_name("FILE");
    if (!runs) trace->needs(analyze);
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
    AddSiteOptions(command, program_.sites, program_.exclude);
    command.add_flag("--dropna", program_.dropna,
                     "Drop the rows that lack a cell in any bound column");
    command.add_flag("--row-by-row", program_.row_by_row,
                     "Run a graph on one row at a time");
    command.add_flag("--check-numerics", program_.check_numerics,
                     "Fail at the first instruction that produces a NaN or an "
                     "infinity");
    AddModelFiles(command, program_.models);
    AddDevice(command, program_.job.device);
    AddProfileOptions(command, /*runs=*/name == "run");
    AddJobOptions(command);
    command.footer("Example: insitu " + name +
                   " mean.onnx --coordinator 127.0.0.1:7000 --dataset "
                   "X=visits:age,bmi");
    return command;
  }

  void AddStats() {
    CLI::App& stats =
        Add(app_, "stats", "Run a procedure, such as glm, on the sites' data",
            kCoordinator, [this] { return Stats(common_, stats_); });
    stats
        .add_option("PROCEDURE", stats_.procedure,
                    "describe, cov, corr, quantile, glm, cox, kaplan_meier, "
                    "kmeans, pca or validate")
        ->required();
    CLI::App& input = *stats.add_option_group("input")->require_option(1);
    input.add_option("--dataset", stats_.dataset, "All rows of this dataset")
        ->type_name("NAME")
        ->check(NotEmpty);
    input
        .add_option("--program", stats_.program,
                    "The one output of this Program, such as a cohort")
        ->type_name("FILE");
    stats
        .add_option("--options", stats_.options_file,
                    "The procedure's options, as a JSON object")
        ->type_name("FILE");
    AddRepeated(stats, "--set", "KEY=VALUE",
                "One option, as JSON or plain text; it replaces the file's",
                ParseSetting, stats_.settings);
    AddSiteOptions(stats, stats_.sites, stats_.exclude);
    AddModelFiles(stats, stats_.models);
    AddDevice(stats, stats_.job.device);
    AddTimeout(stats, stats_.job.timeout_seconds);
    CLI::Option* dry_run =
        stats.add_flag("--dry-run", stats_.dry_run,
                       "List the stages to approve, and run none");
    AddManifest(stats, stats_.manifest)->excludes(dry_run);
    AddSave(stats, stats_.job)->excludes(dry_run);
    AddDetach(stats, stats_.job, {"--dry-run", "--manifest", "--save"});
    stats.footer(
        "Example: insitu stats glm --coordinator 127.0.0.1:7000 --dataset "
        "visits "
        "--set response=event --set family=binomial --set 'terms=[\"age\", "
        "\"bmi\"]'");
  }

  void AddJobsCommands() {
    CLI::App& jobs = *app_.add_subcommand(
        "jobs", "Follow the jobs that you have started with --detach");
    jobs.require_subcommand(1)->footer("");
    Add(jobs, "list", "List your detached jobs", kCoordinator,
        [this] { return JobsList(common_); });
    auto add = [&](const std::string& name, const std::string& purpose,
                   std::function<absl::Status()> action) -> CLI::App& {
      CLI::App& command =
          Add(jobs, name, purpose, kCoordinator, std::move(action));
      command.add_option("JOB", job_, "The job's name")
          ->required()
          ->check(NotEmpty);
      return command;
    };
    add("show", "Show a job's state, progress or error",
        [this] { return JobsShow(common_, job_); });
    CLI::App& wait = add("wait", "Wait for a job to end, and show its results",
                         [this] { return JobsWait(common_, job_, wait_); });
    AddTimeout(wait, wait_.job.timeout_seconds);
    AddSave(wait, wait_.job);
    AddManifest(wait, wait_.manifest);
    add("cancel", "Stop a job", [this] { return JobsCancel(common_, job_); });
    add("remove", "Delete a job that has ended, with its results",
        [this] { return JobsRemove(common_, job_); });
  }

  CLI::App app_{"Runs programs and models on insitu's daemons, and looks in.",
                "insitu"};
  Actions actions_;
  CommonOptions common_;
  OpsOptions ops_;
  std::string model_;
  std::string job_;
  std::string authority_;
  ProgramOptions program_;
  StatsOptions stats_;
  WaitOptions wait_;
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
