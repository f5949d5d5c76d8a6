// insitu stats.
#include <utility>

#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/interrupt.h"
#include "client/cli/job_limits.h"
#include "client/cli/job_listings.h"
#include "client/cli/message_files.h"
#include "client/cli/progress_line.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "client/cpp/lazy/conversions.h"
#include "client/cpp/lazy/procedure_reports.h"
#include "client/cpp/rpc/coordinator_client.h"
#include "common/base/errors.h"
#include "google/protobuf/util/json_util.h"

namespace insitu::cli {
namespace {

absl::StatusOr<google::protobuf::Value> SettingValue(const Setting& setting) {
  RETURN_IF_ERROR(sdk::internal::CheckUtf8(setting.key + setting.value));
  google::protobuf::Value value;
  const absl::Status parsed =
      google::protobuf::util::JsonStringToMessage(setting.value, &value);
  if (parsed.ok()) return value;
  if (setting.value.find_first_of("[{\"") == 0) {
    return PlanError("--set ", setting.key, " is not JSON: ", parsed.message());
  }
  value.set_string_value(setting.value);
  return value;
}

absl::StatusOr<sdk::internal::Job> StatsJob(const StatsOptions& options) {
  sdk::internal::Job job;
  v1::Procedure& procedure = job.procedure.emplace();
  RETURN_IF_ERROR(sdk::internal::CheckUtf8(absl::StrCat(
      options.procedure, options.dataset, absl::StrJoin(options.sites, ""),
      absl::StrJoin(options.exclude, ""))));
  procedure.set_name(options.procedure);
  procedure.set_dataset(options.dataset);
  procedure.mutable_sites()->Assign(options.sites.begin(), options.sites.end());
  procedure.mutable_exclude()->Assign(options.exclude.begin(),
                                      options.exclude.end());
  procedure.set_dry_run(options.dry_run);
  if (options.options_file) {
    ASSIGN_OR_RETURN(*procedure.mutable_options(),
                     ReadJsonObject(*options.options_file));
  }
  for (const Setting& setting : options.settings) {
    ASSIGN_OR_RETURN(
        (*procedure.mutable_options()->mutable_fields())[setting.key],
        SettingValue(setting));
  }
  if (!options.program) return job;
  ASSIGN_OR_RETURN(auto runnable, ReadRunnable(*options.program));
  if (!std::holds_alternative<v1::Program>(runnable)) {
    return PlanError(*options.program, " is an ONNX graph, and not a Program");
  }
  job.program = std::get<v1::Program>(std::move(runnable));
  return job;
}

absl::StatusOr<std::unique_ptr<sdk::internal::CoordinatorClient>>
ConnectWithModels(const CommonOptions& common, const StatsOptions& options,
                  absl::Time start, const std::stop_token& stop,
                  sdk::internal::Job& job) {
  ASSIGN_OR_RETURN(auto client, sdk::internal::CoordinatorClient::Connect(
                                    common.coordinator, common.connect, stop));
  for (const std::string& file : options.models) {
    ASSIGN_OR_RETURN(OnnxBytes onnx, ReadOnnx(file));
    ASSIGN_OR_RETURN(job.models.emplace_back(),
                     client->LoadModel(std::move(onnx.bytes),
                                       LimitsOfCall(options.job, start, stop)));
  }
  return client;
}

absl::Status PrintDryRun(const v1::ProcedureReport& report) {
  const sdk::DryRun dry_run = sdk::internal::ToDryRun(report);
  std::vector<Row> rows = {{"STEP", "HASH", "TO BE APPROVED AT"}};
  for (const sdk::DryRun::Stage& stage : dry_run.stages) {
    rows.push_back(
        {stage.step, stage.hash, absl::StrJoin(stage.approving_sites, ", ")});
  }
  return Print(absl::StrCat(PrintableLines(dry_run.text),
                            Tabulate(std::move(rows)),
                            PrintableLines(dry_run.incomplete),
                            dry_run.incomplete.empty() ? "" : "\n"));
}

}  // namespace

absl::Status Stats(const CommonOptions& common, const StatsOptions& options) {
  ASSIGN_OR_RETURN(sdk::internal::Job job, StatsJob(options));
  RETURN_IF_ERROR(PrepareDelivery(options.job));
  sdk::internal::JobResults outcome;
  {
    const Interrupt interrupt;
    ProgressLine line;
    const absl::Time start = absl::Now();
    ASSIGN_OR_RETURN(
        const auto client,
        ConnectWithModels(common, options, start, interrupt.token(), job));
    sdk::RunOptions limits =
        LimitsOfCall(options.job, start, interrupt.token());
    limits.on_progress = line.Listener();
    if (options.job.detach) {
      return PrintDetached(client->Detach(job, {}, limits), common.json);
    }
    ASSIGN_OR_RETURN(outcome, client->Run(job, limits));
  }
  const v1::ProcedureReport& report = outcome.report.procedure();
  if (options.dry_run) {
    return common.json ? PrintJson(report) : PrintDryRun(report);
  }
  const Results results = {
      {report.result_names().begin(), report.result_names().end()},
      std::move(outcome.values),
      outcome.report};
  RETURN_IF_ERROR(Deliver(results, options.job, common.json));
  return WriteManifest(outcome.report, options.manifest);
}

}  // namespace insitu::cli
