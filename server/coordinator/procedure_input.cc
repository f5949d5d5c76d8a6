#include "server/coordinator/procedure_input.h"

#include <algorithm>

#include "common/approvals/approval_hash.h"
#include "common/base/errors.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

// Each column of a matrix gets a name.
constexpr int64_t kMaxMatrixColumns = 1 << 16;

absl::StatusOr<std::shared_ptr<const Plan>> TypesOf(
    const ProcedureJob& job, const StepRecording& recording,
    procedures::Lazy value) {
  ASSIGN_OR_RETURN(const v1::Program program, recording.Cut({value}));
  ASSIGN_OR_RETURN(const Constants constants, ConstantsOfStep(job, program));
  return job.scheduler.PlanFor(program, constants, job.context, Wanted::kTypes);
}

absl::Status DescribeColumns(const LoweredProgram& program,
                             procedures::Input& input) {
  const ProgramOutput& output = program.outputs[0];
  if (const auto* table = std::get_if<std::vector<ColumnValues>>(&output)) {
    for (const ColumnValues& column : *table) {
      input.columns.push_back(
          {column.schema.name, column.schema.kind, column.levels});
    }
    return absl::OkStatus();
  }
  const auto* value = std::get_if<ValueId>(&output);
  const TensorType type = value ? program.graph.type(*value) : TensorType();
  if (type.rank() != 2 || type.shape[1] < 0 ||
      type.shape[1] > kMaxMatrixColumns || type.dtype == DType::kString) {
    return PlanError(
        "the input must be a table, or a matrix of numbers with its rows along "
        "the first axis and at most ",
        kMaxMatrixColumns, " columns");
  }
  input.is_table = false;
  for (int64_t i = 0; i < type.shape[1]; ++i) {
    input.columns.push_back({absl::StrCat(i)});
  }
  return absl::OkStatus();
}

// Null if the site has lost it since the plan was made.
const v1::Dataset* DatasetAt(const ClusterSnapshot& cluster,
                             const std::string& site, const std::string& name) {
  const auto member = cluster.sites.find(site);
  if (member == cluster.sites.end()) return nullptr;
  const auto found = member->second.datasets.find(name);
  return found == member->second.datasets.end() ? nullptr : &found->second;
}

void DescribeSites(const Source& source, const ClusterSnapshot& cluster,
                   procedures::Input& input) {
  for (const Source::Site& site : source.sites) {
    const v1::Dataset* dataset = DatasetAt(cluster, site.name, source.dataset);
    const v1::Policy& policy =
        dataset ? dataset->policy() : v1::Policy::default_instance();
    input.sites.push_back(
        {.site = site.name,
         .is_public = policy.mode() == "public",
         .min_rows = policy.min_rows(),
         .min_cell = policy.min_cell(),
         .allow = {policy.allow().begin(), policy.allow().end()}});
    input.secure_aggregation |= policy.secure_aggregation();
  }
}

}  // namespace

absl::StatusOr<InputProgram> InputProgramOf(const ProcedureJob& job) {
  const v1::Procedure& procedure = job.procedure;
  ProgramBuilder builder(job.program);
  const std::string location = procedure.location().empty()
                                   ? builder.AddPlace(procedure.name())
                                   : procedure.location();
  if (job.program.has_sink()) return PlanError("a procedure takes no sink");
  if (procedure.dataset().empty()) {
    if (job.program.outputs_size() != 1 || !procedure.sites().empty() ||
        !procedure.exclude().empty()) {
      return PlanError(
          "a procedure needs a program with one output, or else a `dataset`, "
          "to which alone `sites` and `exclude` apply");
    }
    ASSIGN_OR_RETURN(v1::Program program, builder.Build({}));
    return InputProgram{std::move(program), location};
  }
  if (!job.program.instructions().empty() || !job.program.outputs().empty()) {
    return PlanError("a procedure takes a `dataset` or a program, not both");
  }
  Attributes attributes = {{"dataset", procedure.dataset()}};
  for (const auto& [key, names] :
       {std::pair("sites", &procedure.sites()),
        std::pair("exclude", &procedure.exclude())}) {
    if (!names->empty())
      attributes.Set(key, Strings(names->begin(), names->end()));
  }
  ASSIGN_OR_RETURN(v1::Program program,
                   builder.Build({builder.Call("table", {}, attributes)}));
  program.mutable_instructions(0)->set_location(location);
  return InputProgram{std::move(program), location};
}

absl::StatusOr<Constants> ConstantsOfStep(const v1::Program& whole,
                                          const Constants& of_whole,
                                          const v1::Program& step) {
  auto find_upload = [&](uint64_t id) -> absl::StatusOr<Value> {
    for (int i = 0; i < whole.constants_size(); ++i) {
      const v1::Constant& constant = whole.constants(i);
      if (!constant.has_uploaded() || constant.uploaded() != id) continue;
      return of_whole.slots[of_whole.slot_of[i]];
    }
    return absl::InternalError("a step names an upload that its input lacks");
  };
  ASSIGN_OR_RETURN(Constants constants, DecodeConstants(step, find_upload));
  constants.models = of_whole.models;
  constants.pool_data = of_whole.pool_data;
  return constants;
}

absl::StatusOr<Constants> ConstantsOfStep(const ProcedureJob& job,
                                          const v1::Program& step) {
  return ConstantsOfStep(job.program, job.constants, step);
}

bool PinnedInput::Matches(const v1::Manifest& step) const {
  size_t input_sites = 0;
  for (const v1::Manifest::Source& source : step.sources()) {
    const auto pinned = versions.find({source.site(), source.dataset()});
    if (pinned == versions.end() ||
        pinned->second != source.dataset_version()) {
      return false;
    }
    if (source.dataset() != dataset) continue;
    input_sites += std::ranges::count(input.sites, source.site(),
                                      &procedures::SitePolicy::site);
  }
  return step.sources().empty() || input_sites == input.sites.size();
}

absl::StatusOr<PinnedInput> PinInput(const ProcedureJob& job,
                                     StepRecording& recording,
                                     procedures::Lazy value) {
  PinnedInput pinned = {
      .input = {.value = value,
                .secure_aggregation = job.program.secure_aggregation()}};
  ASSIGN_OR_RETURN(std::shared_ptr<const Plan> plan,
                   TypesOf(job, recording, value));
  RETURN_IF_ERROR(DescribeColumns(plan->program, pinned.input));
  if (pinned.input.is_table) {
    // A table's type does not tell whose rows it has.
    ASSIGN_OR_RETURN(plan, TypesOf(job, recording,
                                   procedures::Call("table.count", {value})));
  }
  const Graph& graph = plan->program.graph;
  const std::shared_ptr<const ClusterSnapshot> cluster =
      job.context.cluster.Snapshot();
  for (const Source& source : graph.sources()) {
    for (const Source::Site& site : source.sites) {
      const v1::Dataset* dataset =
          DatasetAt(*cluster, site.name, source.dataset);
      pinned.versions[{site.name, source.dataset}] =
          dataset ? dataset->version() : "";
    }
  }
  const ValueId rows = std::get<ValueId>(plan->program.outputs[0]);
  if (graph.PlacementOf(rows) != Placement::kLocal) {
    const Source& source = graph.sources()[graph.SourceOf(rows)];
    if (!source.movable) pinned.dataset = source.dataset;
    DescribeSites(source, *cluster, pinned.input);
  }
  pinned.input.secure_aggregation &= !pinned.input.sites.empty();
  return pinned;
}

}  // namespace insitu
