#include "server/coordinator/procedure_job.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "common/approvals/approval_hash.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "server/coordinator/explain.h"
#include "server/coordinator/manifest.h"
#include "server/coordinator/policy_forecast.h"
#include "server/coordinator/procedure_input.h"
#include "server/coordinator/run_report.h"
#include "server/coordinator/step_names.h"
#include "server/coordinator/store/step_journal.h"
#include "server/procedures/catalogue.h"

namespace insitu {
namespace {

constexpr int kMaxProcedureStarts = 3;

enum class Purpose : uint8_t { kResults, kListOfSteps, kCheck };

// One start of a procedure, on one set of rows.
class ProcedureStart : public procedures::ProcedureCall {
 public:
  // `journal` may be null.
  ProcedureStart(const ProcedureJob& job, Purpose purpose,
                 const InputProgram& input, StepJournal* journal,
                 v1::RunReport& report)
      : job_(job),
        purpose_(purpose),
        journal_(journal),
        input_id_(input.program.outputs(0)),
        recording_(input.program, input.location),
        report_(report) {
    *options_.mutable_struct_value() = job.procedure.options();
  }

  absl::StatusOr<procedures::Results> Perform(
      const procedures::ProcedureDef& procedure) {
    RETURN_IF_ERROR(options().CheckKeys(procedure.options));
    ASSIGN_OR_RETURN(
        pinned_, Located(PinInput(job_, recording_, {&recording_, input_id_})));
    if (!pinned_.input.is_table && !procedure.takes_matrix) {
      return PlanError("takes a table, and not a matrix");
    }
    absl::StatusOr<procedures::Results> results = procedure.run(*this);
    if (is_stale_) return StaleError();
    if (purpose_ != Purpose::kResults && (results.ok() || ended_dry_run_)) {
      if (purpose_ == Purpose::kListOfSteps) {
        RETURN_IF_ERROR(ListSteps());
      }
      return procedures::Results();
    }
    if (DetailOf(results.status()).rule == kApprovalRule) {
      return ProposeRest(results.status());
    }
    return results;
  }

  bool is_stale() const { return is_stale_; }
  // Whether the error comes from the scheduler, and so names a line.
  bool HasLine(const absl::Status& error) const {
    return !located_.empty() && absl::StrContains(error.message(), located_);
  }

  const procedures::Input& input() const override { return pinned_.input; }
  procedures::Option options() const override { return {&options_, ""}; }

  procedures::Step Declare(std::string name,
                           const std::vector<procedures::Lazy>& outputs,
                           procedures::StepRows rows) override {
    steps_.push_back({std::move(name), outputs, rows});
    return {static_cast<int>(steps_.size() - 1)};
  }

  void MoreStepsFollow(std::string why) override {
    incomplete_ = std::move(why);
  }

  absl::StatusOr<procedures::StepResult> Run(
      procedures::Step step,
      const std::map<std::string, Tensor>& parameters) override {
    if (is_stale_) return StaleError();
    if (purpose_ != Purpose::kResults) {
      ended_dry_run_ = true;
      return absl::CancelledError("the dry run has ended");
    }
    RETURN_IF_ERROR(CheckStop());
    Declared& declared = steps_[step.index];
    progress_.set_step(declared.name);
    job_.on_progress(progress_);
    ASSIGN_OR_RETURN(const Constants constants, Bind(declared, &parameters));
    declared.was_sent = true;
    auto [values, part] = RunOrRecall(*declared.program, constants);
    AddTraffic(part, report_);
    progress_.set_done(progress_.done() + 1);
    if (progress_.most() < progress_.done()) progress_.clear_most();
    // A refusal that the procedure does without also shapes its result.
    is_stale_ = (values.ok() || absl::IsPermissionDenied(values.status())) &&
                !pinned_.Matches(part.manifest());
    if (is_stale_) return StaleError();
    RETURN_IF_ERROR(values.status());
    MergeManifest(part.manifest(), *report_.mutable_manifest());
    if (declared.rows == procedures::StepRows::kBehindResult) {
      AddRows(part, report_);
    }
    for (Value& value : *values) {
      if (const auto* tensor = value.As<Tensor>()) {
        ASSIGN_OR_RETURN(value, tensor->Contiguous());
      }
    }
    return procedures::StepResult{
        *std::move(values), {part.warnings().begin(), part.warnings().end()}};
  }

  void ExpectRuns(int most) override {
    progress_.set_most(progress_.done() + most);
  }

  void Warn(std::string warning) override { WarnOnce(warning, report_); }

  absl::Status CheckStop() const override { return job_.context.stop.Check(); }

 private:
  struct Declared {
    std::string name;
    std::vector<procedures::Lazy> outputs;
    procedures::StepRows rows;
    std::optional<v1::Program> program;  // Cut on first use.
    bool was_sent = false;
  };

  static absl::Status StaleError() {
    return absl::AbortedError(
        "a site's file, or the set of sites, kept changing while it ran; try "
        "again");
  }

  template <typename T>
  absl::StatusOr<T> Located(absl::StatusOr<T> result) {
    if (!result.ok()) located_ = result.status().message();
    return result;
  }

  Outcome RunOrRecall(const v1::Program& program, const Constants& constants) {
    std::string name;
    if (journal_ != nullptr) {
      name = NameOfStep(progress_.done(), program, constants, pinned_);
      if (auto recalled = journal_->Find(name)) return *std::move(recalled);
    }
    JobContext context = job_.context;
    context.whole_report = &report_;
    Outcome step;
    step.results =
        Located(job_.scheduler.Run(program, constants, context, step.report));
    if (journal_ != nullptr && step.results.ok() &&
        pinned_.Matches(step.report.manifest())) {
      journal_->Record(name, step);
    }
    return step;
  }

  absl::StatusOr<Constants> Bind(Declared& step,
                                 const std::map<std::string, Tensor>* values) {
    if (!step.program) {
      ASSIGN_OR_RETURN(step.program, recording_.Cut(step.outputs));
    }
    RETURN_IF_ERROR(recording_.Bind(values, *step.program));
    return ConstantsOfStep(job_, *step.program);
  }

  absl::Status ListSteps() {
    v1::ProcedureReport& listing = *report_.mutable_procedure();
    listing.set_incomplete(incomplete_);
    for (Declared& step : steps_) {
      ASSIGN_OR_RETURN(const Constants constants, Bind(step, nullptr));
      ASSIGN_OR_RETURN(
          const std::shared_ptr<const Plan> plan,
          Located(job_.scheduler.PlanFor(*step.program, constants, job_.context,
                                         Wanted::kResults)));
      v1::ExplainResponse explained;
      DescribePlan(*plan, *step.program, constants, job_.context, explained);
      v1::PlannedStep& planned = *listing.add_steps();
      planned.set_name(step.name);
      planned.set_text(explained.text());
      RETURN_IF_ERROR(ListStages(*plan, constants, planned));
    }
    return absl::OkStatus();
  }

  absl::Status ListStages(const Plan& plan, const Constants& constants,
                          v1::PlannedStep& planned) const {
    PolicyForecast forecast(plan, constants, job_.context);
    for (const Round& round : plan.rounds) {
      for (const PlannedStage& stage : round.stages) {
        v1::StageToApprove& listed = *planned.add_stages();
        ASSIGN_OR_RETURN(*listed.mutable_hash(), forecast.HashOf(stage));
        for (const auto& [site, unused] : stage.sites) listed.add_sites(site);
        listed.mutable_approving_sites()->Assign(stage.approving_sites.begin(),
                                                 stage.approving_sites.end());
      }
    }
    return absl::OkStatus();
  }

  // So that an operator can approve the whole procedure in one visit.
  absl::Status ProposeRest(absl::Status refusal) {
    for (Declared& step : steps_) {
      if (step.was_sent) continue;
      const absl::StatusOr<Constants> constants = Bind(step, nullptr);
      if (!constants.ok()) break;
      refusal = job_.scheduler.Propose(*step.program, *constants, job_.context,
                                       refusal);
    }
    if (incomplete_.empty()) return refusal;
    return WithDetail(
        absl::Status(refusal.code(),
                     absl::StrCat(refusal.message(), "\n", incomplete_)),
        DetailOf(refusal));
  }

  const ProcedureJob& job_;
  const Purpose purpose_;
  StepJournal* const journal_;
  const uint64_t input_id_;
  google::protobuf::Value options_;
  StepRecording recording_;
  v1::RunReport& report_;
  PinnedInput pinned_;
  std::vector<Declared> steps_;
  v1::Progress progress_;
  std::string incomplete_;
  std::string located_;  // The message of the scheduler's last error.
  bool is_stale_ = false;
  bool ended_dry_run_ = false;
};

// "study.py:14: glm", or the name alone.
std::string WhereCalled(const ProcedureJob& job) {
  const std::string& name = job.procedure.name();
  if (job.procedure.location().empty()) return name;
  v1::Program program;
  *program.mutable_debug_info() = job.program.debug_info();
  program.add_instructions()->set_location(job.procedure.location());
  return absl::StrCat(LocationText(program, 0), ": ", name);
}

std::vector<Value> Deliver(const ProcedureJob& job,
                           const std::string& input_sha256,
                           const procedures::Results& results,
                           v1::RunReport& report) {
  v1::Manifest& manifest = *report.mutable_manifest();
  manifest.set_procedure(job.procedure.name());
  *manifest.mutable_options() = job.procedure.options();
  manifest.set_input_sha256(input_sha256);
  std::vector<Value> tables;
  for (const procedures::ResultTable& result : results) {
    report.mutable_procedure()->add_result_names(result.name());
    tables.emplace_back(result.table());
  }
  return tables;
}

absl::StatusOr<std::vector<Value>> PerformProcedure(const ProcedureJob& job,
                                                    Purpose purpose,
                                                    v1::RunReport& report) {
  ASSIGN_OR_RETURN(const procedures::ProcedureDef* procedure,
                   procedures::FindProcedure(job.procedure.name()));
  if (job.program.check_numerics()) {
    return PlanError(WhereCalled(job),
                     ": check_numerics is not for procedures, which meet NaN "
                     "on purpose; compute the input's sums with it instead");
  }
  ASSIGN_OR_RETURN(const InputProgram input, InputProgramOf(job));
  ASSIGN_OR_RETURN(const std::string input_sha256,
                   HashWithConstants(input.program, job.constants));
  // Nothing tells whether the pool's files are as they were.
  const std::shared_ptr<StepJournal> journal =
      job.journals != nullptr && purpose == Purpose::kResults &&
              job.constants.pool_data.empty()
          ? job.journals->Open(NameOfJournal(job, input_sha256))
          : nullptr;
  if (job.journal != nullptr) *job.journal = journal;
  for (int number = 1;; ++number) {
    ProcedureStart start(job, purpose, input, journal.get(), report);
    const absl::StatusOr<procedures::Results> results =
        start.Perform(*procedure);
    if (results.ok()) return Deliver(job, input_sha256, *results, report);
    if (!start.is_stale() || number == kMaxProcedureStarts) {
      return start.HasLine(results.status())
                 ? results.status()
                 : WithStack(WithPrefix(results.status(), WhereCalled(job)),
                             job.program.debug_info(),
                             job.procedure.location());
    }
    ForgetRows(report);
  }
}

}  // namespace

absl::StatusOr<std::vector<Value>> RunProcedure(const ProcedureJob& job,
                                                v1::RunReport& report) {
  return PerformProcedure(
      job, job.procedure.dry_run() ? Purpose::kListOfSteps : Purpose::kResults,
      report);
}

absl::Status CheckProcedure(const ProcedureJob& job) {
  v1::RunReport unused;
  return PerformProcedure(job, Purpose::kCheck, unused).status();
}

}  // namespace insitu
