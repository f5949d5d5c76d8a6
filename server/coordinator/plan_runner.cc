#include "server/coordinator/plan_runner.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/approvals/approval_hash.h"
#include "common/base/errors.h"
#include "common/program/diagnostics.h"
#include "server/coordinator/column_names.h"
#include "server/coordinator/gpu_report.h"
#include "server/coordinator/numerics_watch.h"
#include "server/coordinator/pass_runner.h"
#include "server/coordinator/pooled_output.h"
#include "server/coordinator/profile/job_profiler.h"
#include "server/coordinator/run_report.h"
#include "server/coordinator/sink_runner.h"
#include "server/coordinator/stage_inputs.h"
#include "server/coordinator/status/job_record.h"
#include "server/daemon/gpu_setup.h"
#include "server/engine/local_values.h"

namespace insitu {
namespace {

using Replies = std::map<std::string, SiteReply>;

class PlanRunner {
 public:
  PlanRunner(const Plan& plan, const v1::Program& program,
             const Constants& constants, const JobContext& context,
             v1::RunReport& report)
      : plan_(plan),
        graph_(plan.program.graph),
        program_(program),
        constants_(constants),
        context_(context),
        report_(report),
        values_(BindValues(graph_, constants.Parameters())),
        uses_left_(plan.uses),
        numerics_(plan, program, report) {}

  absl::StatusOr<std::vector<Value>> Run() {
    const PlannedJob job = {context_, plan_, program_, constants_};
    RETURN_IF_ERROR(CheckDeviceOfJob(job));
    Dispatcher dispatcher(job);
    for (int number = 0; number < std::ssize(plan_.rounds); ++number) {
      const Round& round = plan_.rounds[number];
      RETURN_IF_ERROR(RunLocalNodes(job, round));
      if (round.ReachesWorkers()) report_.set_rounds(report_.rounds() + 1);
      // Sites first, so that a refusal comes before a long pass.
      if (!round.stages.empty()) {
        RETURN_IF_ERROR(RunAtSites(job, number, dispatcher));
      }
      for (const PlannedPass& pass : round.passes) {
        const TimelineSpan span = SpanOf(pass);
        ASSIGN_OR_RETURN(std::vector<PooledOutput> totals,
                         RunPass(job, pass, values_, report_));
        if (profiler_ != nullptr) profiler_->RanPass(pass);
        for (size_t i = 0; i < totals.size(); ++i) {
          RETURN_IF_ERROR(FinishAtLine(pass.stage.outputs[i], totals[i]));
        }
        Used(ValuesTaken(graph_, pass));
      }
      RETURN_IF_ERROR(numerics_.CheckRound(round, values_));
      if (context_.record != nullptr)
        context_.record->NoteRounds(report_.rounds());
    }
    if (plan_.sink) {
      const TimelineSpan span = SpanOf(*plan_.sink);
      auto results = RunSink(job, values_, report_);
      if (profiler_ != nullptr && results.ok()) profiler_->RanPass(*plan_.sink);
      return results;
    }
    return plan_.program.Assemble(values_, constants_);
  }

  absl::Status Propose(const absl::Status& refusal) const {
    Dispatcher dispatcher({context_, plan_, program_, constants_});
    return ProposeFrom(0, dispatcher, refusal);
  }

 private:
  TimelineSpan SpanOf(const PlannedPass& pass) const {
    return {context_.record, pass.placement.on_pool ? "pool" : "local"};
  }

  absl::Status RunLocalNodes(const PlannedJob& job, const Round& round) {
    if (round.local_nodes.empty()) return absl::OkStatus();
    const TimelineSpan span(context_.record, "local");
    for (NodeId node : round.local_nodes) {
      RETURN_IF_ERROR(context_.stop.Check());
      RETURN_IF_ERROR(RunHere(job, node));
      RETURN_IF_ERROR(numerics_.CheckLocal(graph_.nodes()[node], values_));
      Used(graph_.nodes()[node].inputs);
    }
    return absl::OkStatus();
  }

  absl::Status RunHere(const PlannedJob& job, NodeId node) {
    ASSIGN_OR_RETURN(GpuRequest on_gpu, GpuRequestFor(context_.device));
    RETURN_IF_ERROR(AtUsersLine(
        program_, GpuOf(context_).RunLocal(graph_, graph_.nodes()[node],
                                           values_, &context_.stop, on_gpu)));
    ReportGpuHere(job, {node}, on_gpu, report_);
    if (profiler_ != nullptr) {
      profiler_->RanLocal(node, values_, !on_gpu.nodes.empty());
    }
    return absl::OkStatus();
  }

  absl::Status RunAtSites(const PlannedJob& job, int round,
                          Dispatcher& dispatcher) {
    const absl::StatusOr<Replies> replies =
        dispatcher.RunRound({round, values_});
    if (!replies.ok()) {
      const Node& wanted =
          graph_.ProducerOf(plan_.rounds[round].stages[0].outputs[0]);
      return WithStack(WithPrefix(replies.status(), LineOf(wanted)), program_,
                       wanted.origin);
    }
    for (const auto& [site, reply] : *replies) Account(site, reply);
    if (absl::Status error = SiteErrors(*replies); !error.ok()) {
      return AwaitsApproval(*replies)
                 ? ProposeFrom(round + 1, dispatcher, error)
                 : std::move(error);
    }
    for (const auto& [site, reply] : *replies) {
      const v1::StageResult& result = reply.envelope.message.stage_result();
      RETURN_IF_ERROR(WithDetail(
          ReportGpuOfWorker(job, reply.stage->nodes, site,
                            result.has_gpu() ? &result.gpu() : nullptr,
                            report_),
          {.sites = {site}}));
    }
    if (profiler_ != nullptr) profiler_->RanAtSites(*replies);
    RETURN_IF_ERROR(Combine(*replies));
    for (const PlannedStage& stage : plan_.rounds[round].stages) {
      Used(stage.inputs);
    }
    return absl::OkStatus();
  }

  // Frees the values that nothing needs any more.
  void Used(const std::vector<ValueId>& values) {
    for (ValueId value : values) {
      if (--uses_left_[value] == 0) values_[value] = Tensor();
    }
  }

  std::string LineOf(const Node& node) const {
    return LocationText(program_, node.origin);
  }

  void Account(const std::string& site, const SiteReply& reply) {
    const v1::StageResult& result = reply.envelope.message.stage_result();
    if (result.has_error()) return;
    if (!reply.stage->secure.empty()) report_.set_secure_aggregation(true);
    v1::SiteReport& entry = ReportOfSite(site, report_);
    entry.set_model_bytes_sent(entry.model_bytes_sent() +
                               reply.model_bytes_sent);
    for (const v1::StageResult::Output& output : result.outputs()) {
      entry.set_rows(std::max(entry.rows(), output.rows()));
    }
    for (const Value& value : reply.envelope.values) {
      if (const auto* tensor = value.As<Tensor>()) {
        entry.set_bytes_released(entry.bytes_released() + WireBytes(*tensor));
      }
    }
  }

  static bool IsLocated(const SiteReply& reply) {
    const v1::StageResult& result = reply.envelope.message.stage_result();
    return result.has_instruction() &&
           result.instruction() < reply.stage->nodes.size();
  }

  const Node& NodeAtFault(const SiteReply& reply) const {
    const v1::StageResult& result = reply.envelope.message.stage_result();
    return IsLocated(reply)
               ? graph_.nodes()[reply.stage->nodes[result.instruction()]]
               : graph_.ProducerOf(reply.stage->outputs[0]);
  }

  std::string DescribeFailure(const std::string& site,
                              const SiteReply& reply) const {
    const v1::StageResult& result = reply.envelope.message.stage_result();
    const Node& node = NodeAtFault(reply);
    std::string subject;
    if (IsLocated(reply) && result.has_column() &&
        result.operand() < node.inputs.size()) {
      const ValueId operand = node.inputs[result.operand()];
      if (graph_.PlacementOf(operand) == Placement::kSharded) {
        subject = NameColumn(graph_, values_, operand, result.column()) + " ";
      }
    }
    const bool refused = absl::IsPermissionDenied(FromProto(result.error()));
    return absl::StrCat(site, refused ? " refused " : " failed at ",
                        LineOf(node), ": ", subject, result.error().message());
  }

  // One line for each site that failed. The first decides the kind of error,
  // unless one calls for a new start.
  absl::Status SiteErrors(const Replies& replies) const {
    absl::Status first;
    Strings sites;
    Strings lines;
    int origin = kNone;  // That of the first line.
    for (const auto& [site, reply] : replies) {
      const v1::StageResult& result = reply.envelope.message.stage_result();
      if (!result.has_error()) continue;
      const absl::Status error = FromProto(result.error());
      if (absl::IsAborted(error) && !absl::IsAborted(first)) {
        first = error;
        sites.clear();
      }
      first.Update(error);
      if (error.code() == first.code()) sites.push_back(site);
      if (lines.empty()) origin = NodeAtFault(reply).origin;
      lines.push_back(DescribeFailure(site, reply));
      if (context_.record != nullptr && absl::IsPermissionDenied(error)) {
        context_.record->NoteRefusal(site, result.error().rule(), lines.back());
      }
    }
    return WithStack(
        WithDetail(absl::Status(first.code(), absl::StrJoin(lines, "\n")),
                   {.rule = DetailOf(first).rule, .sites = sites}),
        program_, origin);
  }

  static bool AwaitsApproval(const Replies& replies) {
    return std::ranges::any_of(replies, [](const auto& entry) {
      return entry.second.envelope.message.stage_result().error().rule() ==
             kApprovalRule;
    });
  }

  // Shows the sites the job's remaining stages, so that their operators can
  // approve all of it at once. Returns `refusal` with what they say of those.
  absl::Status ProposeFrom(int round, Dispatcher& dispatcher,
                           const absl::Status& refusal) const {
    const absl::StatusOr<std::vector<Tensor>> literals =
        EvaluateLiteralInputs(plan_, constants_, context_.stop);
    std::string message(refusal.message());
    for (; literals.ok() && round < std::ssize(plan_.rounds); ++round) {
      const absl::StatusOr<Replies> replies =
          dispatcher.RunRound({round, *literals, /*is_proposal=*/true});
      if (!replies.ok()) break;
      const absl::Status later = SiteErrors(*replies);
      if (!later.ok()) absl::StrAppend(&message, "\n", later.message());
    }
    return WithDetail(absl::Status(refusal.code(), message), DetailOf(refusal));
  }

  absl::Status AddParts(const std::string& site, const SiteReply& reply,
                        std::map<ValueId, PooledOutput>& pooled) {
    const v1::StageResult& result = reply.envelope.message.stage_result();
    const std::vector<ValueId>& outputs = reply.stage->outputs;
    if (result.outputs_size() != std::ssize(outputs)) {
      return MalformedStateError();
    }
    absl::Span<const Value> rest = reply.envelope.values;
    for (int i = 0; i < result.outputs_size(); ++i) {
      const size_t count = result.outputs(i).tensor_count();
      if (count > rest.size()) return MalformedStateError();
      Tensors state;
      for (const Value& value : rest.first(count)) {
        if (value.As<Tensor>() == nullptr) return MalformedStateError();
        state.push_back(*value.As<Tensor>());
      }
      rest.remove_prefix(count);

      PooledOutput& total =
          pooled
              .try_emplace(outputs[i], graph_, outputs[i],
                           reply.stage->secure.contains(outputs[i]))
              .first->second;
      RETURN_IF_ERROR(total.Add(site, result.outputs(i), state));
      numerics_.NotePart(site, outputs[i], state);
    }
    return absl::OkStatus();
  }

  absl::Status Finish(ValueId value, PooledOutput& total) {
    const Node& node = graph_.ProducerOf(value);
    ASSIGN_OR_RETURN(PooledOutput::Result result, total.Finish());
    if (profiler_ != nullptr) profiler_->Combined(value, result);
    if (!result.warning.empty()) {
      report_.add_warnings(absl::StrCat(LineOf(node), ": ", result.warning));
    }
    report_.set_total_rows(std::max(report_.total_rows(), result.rows));
    for (size_t i = 0; i < result.values.size(); ++i) {
      values_[node.ReducesRows() ? node.outputs[i] : value] =
          std::move(result.values[i]);
    }
    return absl::OkStatus();
  }

  absl::Status FinishAtLine(ValueId value, PooledOutput& total) {
    return AtUsersLine(
        program_, WithDetail(Finish(value, total),
                             {.instruction = graph_.ProducerOf(value).origin}));
  }

  absl::Status Combine(const Replies& replies) {
    const TimelineSpan span(context_.record, "local");
    std::map<ValueId, PooledOutput> pooled;
    for (const auto& [site, reply] : replies) {
      RETURN_IF_ERROR(WithDetail(
          WithPrefix(AddParts(site, reply, pooled), site), {.sites = {site}}));
    }
    for (auto& [value, total] : pooled) {
      RETURN_IF_ERROR(FinishAtLine(value, total));
    }
    return absl::OkStatus();
  }

  const Plan& plan_;
  const Graph& graph_;
  const v1::Program& program_;
  const Constants& constants_;
  const JobContext& context_;
  v1::RunReport& report_;
  JobProfiler* const profiler_ = context_.profiler;
  std::vector<Tensor> values_;
  std::vector<int> uses_left_;
  NumericsWatch numerics_;
};

}  // namespace

absl::StatusOr<std::vector<Value>> RunPlan(const Plan& plan,
                                           const v1::Program& program,
                                           const Constants& constants,
                                           const JobContext& context,
                                           v1::RunReport& report) {
  const PlannedJob job = {context, plan, program, constants};
  if (context.profiler != nullptr) context.profiler->BeginPlan(job);
  auto results = PlanRunner(plan, program, constants, context, report).Run();
  if (context.profiler != nullptr) context.profiler->EndPlan();
  return results;
}

absl::Status ProposePlan(const Plan& plan, const v1::Program& program,
                         const Constants& constants, const JobContext& context,
                         const absl::Status& refusal) {
  v1::RunReport unused;
  return PlanRunner(plan, program, constants, context, unused).Propose(refusal);
}

}  // namespace insitu
