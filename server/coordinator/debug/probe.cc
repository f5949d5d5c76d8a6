#include "server/coordinator/debug/probe.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/base/errors.h"
#include "common/program/breakpoint.h"
#include "common/program/value_codec.h"
#include "server/coordinator/manifest.h"
#include "server/coordinator/procedure_input.h"
#include "server/coordinator/run_report.h"

namespace insitu {
namespace {

constexpr absl::Duration kPinRefreshTimeout = absl::Seconds(5);

const v1::Dataset& DeclaredAt(const ClusterSnapshot& cluster,
                              const std::string& site,
                              const std::string& dataset) {
  const auto member = cluster.sites.find(site);
  if (member == cluster.sites.end() ||
      !member->second.datasets.contains(dataset)) {
    return v1::Dataset::default_instance();
  }
  return member->second.datasets.at(dataset);
}

absl::Status ChangedError(const Strings& sites) {
  return WithDetail(
      absl::AbortedError(absl::StrCat(
          "the data at ", absl::StrJoin(sites, ", "),
          " has changed since the job began, so its values are gone; abort the "
          "job, or finish it on the new data")),
      {.sites = sites});
}

// All other reductions lead up to the value, so the last round that reaches the
// sites has the wanted ones and no others.
Plan EndingAtOneSite(Plan plan, const std::string& site) {
  for (Round& round : std::views::reverse(plan.rounds)) {
    if (round.stages.empty()) continue;
    for (PlannedStage& stage : round.stages) {
      std::erase_if(stage.sites,
                    [&](const auto& entry) { return entry.first != site; });
    }
    break;
  }
  return plan;
}

}  // namespace

bool IsAboutOneQuestion(const absl::Status& error) {
  return absl::IsPermissionDenied(error) || absl::IsInvalidArgument(error) ||
         absl::IsFailedPrecondition(error) || absl::IsResourceExhausted(error);
}

Prober::Prober(Scheduler& scheduler, const v1::Program& program,
               const Constants& constants, const JobContext& context)
    : scheduler_(scheduler), constants_(constants), context_(context) {
  // Without the sink and the modes, which are for the job's own run.
  program_.set_format_version(program.format_version());
  *program_.mutable_constants() = program.constants();
  *program_.mutable_instructions() = program.instructions();
  *program_.mutable_outputs() = program.outputs();
  *program_.mutable_debug_info() = program.debug_info();
  *program_.mutable_models() = program.models();
  *program_.mutable_pool_data() = program.pool_data();
  program_.set_secure_aggregation(program.secure_aggregation());
}

absl::Status Prober::Pin() {
  auto typed = [&] {
    return scheduler_.PlanFor(program_, constants_, context_, Wanted::kTypes);
  };
  ASSIGN_OR_RETURN(std::shared_ptr<const Plan> plan, typed());
  Strings sites;
  for (const Source& source : plan->program.graph.sources()) {
    for (const Source::Site& site : source.sites) {
      if (std::ranges::count(sites, site.name) == 0) sites.push_back(site.name);
    }
  }
  // A file that changed before the job began must not count as changed later.
  context_.cluster.Refresh(
      sites, std::min(context_.clock.TimeNow() + kPinRefreshTimeout,
                      context_.stop.deadline()));
  ASSIGN_OR_RETURN(plan, typed());
  const auto cluster = context_.cluster.Snapshot();
  for (const Source& source : plan->program.graph.sources()) {
    for (const Source::Site& site : source.sites) {
      versions_[{site.name, source.dataset}] =
          DeclaredAt(*cluster, site.name, source.dataset).version();
    }
  }
  return absl::OkStatus();
}

Strings Prober::ChangedIn(const v1::Manifest& run) const {
  std::set<std::string> sites;
  for (const v1::Manifest::Source& source : run.sources()) {
    const auto pinned = versions_.find({source.site(), source.dataset()});
    if (pinned == versions_.end() ||
        pinned->second != source.dataset_version()) {
      sites.insert(source.site());
    }
  }
  return {sites.begin(), sites.end()};
}

StepRecording Prober::Record(const std::string& location) const {
  return {program_, location};
}

absl::StatusOr<Prober::Planned> Prober::PlanCut(absl::StatusOr<v1::Program> cut,
                                                Wanted wanted) {
  RETURN_IF_ERROR(context_.stop.Check());
  Planned planned;
  ASSIGN_OR_RETURN(planned.program, std::move(cut));
  ASSIGN_OR_RETURN(planned.constants,
                   ConstantsOfStep(program_, constants_, planned.program));
  ASSIGN_OR_RETURN(
      planned.plan,
      scheduler_.PlanFor(planned.program, planned.constants, context_, wanted));
  return planned;
}

absl::StatusOr<std::vector<Prober::Described>> Prober::Describe(
    StepRecording& recording, const std::vector<uint64_t>& ids) {
  // Lowering says of each breakpoint what and where its value is.
  std::vector<procedures::Lazy> marks;
  marks.reserve(ids.size());
  for (uint64_t id : ids) {
    marks.push_back(procedures::Call(kBreakpointOp, {{&recording, id}}));
  }
  ASSIGN_OR_RETURN(v1::Program cut, recording.Cut(marks));
  cut.clear_outputs();  // A duration, for one, cannot be an output.
  ASSIGN_OR_RETURN(const Planned planned,
                   PlanCut(std::move(cut), Wanted::kTypes));
  const LoweredProgram& lowered = planned.plan->program;
  const auto cluster = context_.cluster.Snapshot();
  const auto found = absl::MakeConstSpan(lowered.breakpoints).last(ids.size());
  std::vector<Described> all(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    Described& described = all[i];
    v1::DebugValue& value = described.value;
    value.set_id(ids[i]);
    described.is_table = found[i].value == kNone;
    if (described.is_table) {
      value.set_type("table");
    } else {
      described.type = lowered.graph.type(found[i].value);
      value.set_type(TypeText(described.type));
    }
    value.set_placement("coordinator");
    if (found[i].source == kNone) continue;
    const Source& source = lowered.graph.sources()[found[i].source];
    value.set_placement(source.movable ? "pool" : "sites");
    for (const Source::Site& site : source.sites) {
      value.add_sites(site.name);
      const v1::Policy& policy = described.policies.emplace_back(
          DeclaredAt(*cluster, site.name, source.dataset).policy());
      described.is_masked |=
          policy.secure_aggregation() || program_.secure_aggregation();
    }
  }
  RETURN_IF_ERROR(AddColumns(recording, all));
  RETURN_IF_ERROR(MarkTimes(recording, all));
  return all;
}

absl::Status Prober::AddColumns(const StepRecording& recording,
                                std::vector<Described>& all) {
  auto tables = all | std::views::filter(&Described::is_table);
  std::vector<procedures::Lazy> outputs;
  for (const Described& table : tables) {
    outputs.push_back({.id = table.value.id()});
  }
  if (outputs.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Planned planned,
                   PlanCut(recording.Cut(outputs), Wanted::kTypes));
  auto output = planned.plan->program.outputs.begin();
  for (Described& table : tables) {
    for (const auto& column : std::get<std::vector<ColumnValues>>(*output++)) {
      ToProto(column.schema, *table.value.add_columns());
    }
  }
  return absl::OkStatus();
}

// To the graph they are float64, but lowering refuses them as numbers.
absl::Status Prober::MarkTimes(StepRecording& recording,
                               std::vector<Described>& all) {
  std::vector<Described*> floats;
  std::vector<procedures::Lazy> numbers;
  for (Described& each : all) {
    if (each.is_table || each.type.dtype != DType::kFloat64) continue;
    floats.push_back(&each);
    numbers.push_back(
        procedures::Call("isinf", {{&recording, each.value.id()}}));
  }
  if (PlanCut(recording.Cut(numbers), Wanted::kTypes).ok()) {
    return absl::OkStatus();
  }
  for (size_t i = 0; i < floats.size(); ++i) {
    const absl::Status typed =
        PlanCut(recording.Cut({numbers[i]}), Wanted::kTypes).status();
    if (!absl::IsInvalidArgument(typed)) {
      RETURN_IF_ERROR(typed);
      continue;
    }
    floats[i]->is_time = true;
    absl::StrReplaceAll({{"float64", "time"}}, floats[i]->value.mutable_type());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Value>> Prober::Run(
    const StepRecording& recording,
    const std::vector<procedures::Lazy>& outputs, const std::string& site) {
  ASSIGN_OR_RETURN(const Planned planned,
                   PlanCut(recording.Cut(outputs), Wanted::kResults));
  const auto cluster = context_.cluster.Snapshot();
  std::set<std::string> changed;
  for (std::string& name : ChangedIn(ManifestOf(*planned.plan, *cluster))) {
    changed.insert(std::move(name));
  }
  // A site that no longer has the dataset is in no plan.
  for (const auto& [place, version] : versions_) {
    if (DeclaredAt(*cluster, place.first, place.second).version() != version) {
      changed.insert(place.first);
    }
  }
  if (!changed.empty()) return ChangedError({changed.begin(), changed.end()});

  std::optional<Plan> narrowed;
  if (!site.empty()) narrowed = EndingAtOneSite(*planned.plan, site);
  v1::RunReport report;
  absl::StatusOr<std::vector<Value>> values = scheduler_.RunPlanned(
      narrowed ? *narrowed : *planned.plan, planned.program, planned.constants,
      context_, report);
  AddTraffic(report, traffic_);
  for (const std::string& warning : report.warnings()) {
    if (std::ranges::count(warnings_, warning) == 0)
      warnings_.push_back(warning);
  }
  if (absl::IsAborted(values.status())) {
    return ChangedError(DetailOf(values.status()).sites);
  }
  return values;
}

}  // namespace insitu
