// insitu run and insitu explain.
#include <iostream>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/time/clock.h"
#include "client/cli/bindings.h"
#include "client/cli/commands.h"
#include "client/cli/interrupt.h"
#include "client/cli/job_limits.h"
#include "client/cli/job_listings.h"
#include "client/cli/message_files.h"
#include "client/cli/onnx_graph.h"
#include "client/cli/program_job.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "client/cpp/rpc/coordinator_client.h"
#include "common/base/errors.h"
#include "common/ops/shape_rules.h"

namespace insitu::cli {
namespace {

using sdk::internal::CoordinatorClient;

// What to do with the job once it is built.
using JobUse = absl::FunctionRef<absl::Status(
    CoordinatorClient&, const BoundJob&, const sdk::RunOptions&)>;

// One session, under one timeout, which Ctrl-C cancels.
class Submission {
 public:
  Submission(const ProgramOptions& options, Bindings bindings)
      : options_(options), bindings_(std::move(bindings)) {}

  absl::Status Connect(const CommonOptions& common) {
    ASSIGN_OR_RETURN(
        client_, CoordinatorClient::Connect(common.coordinator, common.connect,
                                            interrupt_.token()));
    return bindings_.FillInColumns(*client_, Limits());
  }

  absl::Status Submit(v1::Program program, std::vector<OnnxBytes> files,
                      JobUse use) {
    std::vector<std::shared_ptr<const sdk::internal::ModelFile>> models;
    for (size_t i = 0; i < files.size(); ++i) {
      ASSIGN_OR_RETURN(models.emplace_back(),
                       Load(std::move(files[i]), options_.models[i]));
    }
    ASSIGN_OR_RETURN(const BoundJob job, ProgramJob(std::move(program), models,
                                                    bindings_, options_));
    return use(*client_, job, Limits());
  }

  absl::Status Submit(OnnxBytes graph, JobUse use) {
    if (!options_.models.empty()) {
      return PlanError("--model is for a Program, not for an ONNX graph");
    }
    ASSIGN_OR_RETURN(const auto model, Load(std::move(graph), options_.file));
    ASSIGN_OR_RETURN(const BoundJob whole,
                     WholeGraphJob(model, bindings_, options_));
    absl::Status status = use(*client_, whole, Limits());
    // A site's refusal has this rule too, but is final.
    const bool mixes_rows =
        absl::IsInvalidArgument(status) && DetailOf(status).rule == kShapeRule;
    if (!mixes_rows || options_.row_by_row) return status;
    ASSIGN_OR_RETURN(const BoundJob nodes,
                     NodeByNodeJob(*model, bindings_, options_));
    return use(*client_, nodes, Limits());
  }

 private:
  sdk::RunOptions Limits() const {
    sdk::RunOptions limits =
        LimitsOfCall(options_.job, start_, interrupt_.token());
    limits.check_numerics = options_.check_numerics;
    return limits;
  }

  absl::StatusOr<std::shared_ptr<const sdk::internal::ModelFile>> Load(
      OnnxBytes onnx, const std::string& file) {
    auto model = client_->LoadModel(std::move(onnx.bytes), Limits());
    RETURN_IF_ERROR(WithPrefix(model.status(), file));
    return model;
  }

  const ProgramOptions& options_;
  Bindings bindings_;
  const absl::Time start_ = absl::Now();
  const Interrupt interrupt_;  // Outlasts the session, so that it is closed.
  std::unique_ptr<CoordinatorClient> client_;
};

absl::Status WithJob(const CommonOptions& common, const ProgramOptions& options,
                     JobUse use) {
  ASSIGN_OR_RETURN(auto runnable, ReadRunnable(options.file));
  ASSIGN_OR_RETURN(Bindings bindings, Bindings::Read(options));
  std::vector<OnnxBytes> models;
  for (const std::string& file : options.models) {
    ASSIGN_OR_RETURN(models.emplace_back(), ReadOnnx(file));
  }
  RETURN_IF_ERROR(PrepareDelivery(options.job));
  Submission submission(options, std::move(bindings));
  RETURN_IF_ERROR(submission.Connect(common));
  if (auto* graph = std::get_if<OnnxBytes>(&runnable)) {
    return submission.Submit(std::move(*graph), use);
  }
  return submission.Submit(std::get<v1::Program>(std::move(runnable)),
                           std::move(models), use);
}

// With a profile, if the options need one.
absl::StatusOr<sdk::internal::JobResults> RunJob(
    CoordinatorClient& client, sdk::internal::Job job,
    const ProgramOptions& options, const sdk::RunOptions& limits) {
  job.profile = options.analyze || options.dot || options.trace;
  return client.Run(job, limits);
}

absl::Status WriteViews(const ProgramOptions& options, const std::string& dot,
                        const std::string& trace) {
  if (options.dot) {
    if (dot.empty()) {
      return absl::UnimplementedError(
          "the coordinator is too old to draw a plan");
    }
    RETURN_IF_ERROR(WriteFile(*options.dot, dot));
  }
  return options.trace ? WriteFile(*options.trace, trace) : absl::OkStatus();
}

absl::Status Analyze(const CommonOptions& common,
                     const ProgramOptions& options) {
  v1::RunReport report;
  auto run = [&](CoordinatorClient& client, const BoundJob& bound,
                 const sdk::RunOptions& limits) -> absl::Status {
    ASSIGN_OR_RETURN(auto outcome, RunJob(client, bound.job, options, limits));
    report = std::move(outcome.report);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(WithJob(common, options, run));
  const v1::Profile& profile = report.profile();
  RETURN_IF_ERROR(common.json ? PrintJson(profile)
                              : Print(PrintableLines(profile.text())));
  return WriteViews(options, profile.dot(), profile.trace());
}

absl::Status Detach(const CommonOptions& common,
                    const ProgramOptions& options) {
  return WithJob(common, options,
                 [&](CoordinatorClient& client, const BoundJob& bound,
                     const sdk::RunOptions& limits) {
                   v1::DetachJobRequest request;
                   request.mutable_result_names()->Assign(bound.names.begin(),
                                                          bound.names.end());
                   request.mutable_checks()->Assign(bound.cast_errors.begin(),
                                                    bound.cast_errors.end());
                   return PrintDetached(
                       client.Detach(bound.job, std::move(request), limits),
                       common.json);
                 });
}

}  // namespace

absl::Status Run(const CommonOptions& common, const ProgramOptions& options) {
  if (options.job.detach) return Detach(common, options);
  Results results;
  v1::Profile profile;
  auto run = [&](CoordinatorClient& client, const BoundJob& bound,
                 const sdk::RunOptions& limits) -> absl::Status {
    ASSIGN_OR_RETURN(auto outcome, RunJob(client, bound.job, options, limits));
    ASSIGN_OR_RETURN(results.values, bound.Check(std::move(outcome.values)));
    results.names = bound.names;
    profile = outcome.report.profile();
    results.report = std::move(outcome.report);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(WithJob(common, options, run));
  RETURN_IF_ERROR(Deliver(results, options.job, common.json));
  if (options.analyze) std::cerr << '\n' << PrintableLines(profile.text());
  return WriteViews(options, profile.dot(), profile.trace());
}

absl::Status Explain(const CommonOptions& common,
                     const ProgramOptions& options) {
  if (options.analyze) return Analyze(common, options);
  v1::ExplainResponse plan;
  auto explain = [&](CoordinatorClient& client, const BoundJob& bound,
                     const sdk::RunOptions& limits) -> absl::Status {
    sdk::internal::Job job = bound.job;
    job.explains_stacks = options.stacks;
    ASSIGN_OR_RETURN(plan, client.Explain(job, /*types_only=*/false, limits));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(WithJob(common, options, explain));
  RETURN_IF_ERROR(common.json ? PrintJson(plan)
                              : Print(PrintableLines(plan.text())));
  return WriteViews(options, plan.dot(), "");
}

}  // namespace insitu::cli
