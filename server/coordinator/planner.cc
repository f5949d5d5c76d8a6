#include "server/coordinator/planner.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/approvals/approval_hash.h"
#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "common/net/endpoints.h"
#include "common/ops/catalogue.h"
#include "common/program/instruction.h"
#include "common/program/type_proto.h"
#include "server/coordinator/numerics_plan.h"
#include "server/coordinator/site_sources.h"

namespace insitu {
namespace {

// Gives each round its local nodes, and returns what each round fetches: the
// first output of each reduction, what is gathered, and sharded results unless
// they go to a sink.
std::vector<std::vector<ValueId>> AssignRounds(Plan& plan, bool has_sink) {
  const Graph& graph = plan.program.graph;
  const std::vector<ValueId> outputs = plan.program.OutputValues();
  const std::vector<bool> live = NodesBehind(graph, outputs);
  // The first round that can use each value.
  std::vector<size_t> ready(graph.values().size(), 0);
  std::vector<std::vector<ValueId>> fetches;
  plan.rounds.resize(1);
  std::vector<bool> fetched(graph.values().size());
  auto fetch = [&](ValueId value, size_t round) {
    if (fetched[value]) return;
    fetched[value] = true;
    fetches.resize(std::max(fetches.size(), round + 1));
    fetches[round].push_back(value);
    plan.rounds.resize(fetches.size() + 1);
  };
  for (NodeId id = 0; id < std::ssize(live); ++id) {
    if (!live[id]) continue;
    const Node& node = graph.nodes()[id];
    size_t round = 0;
    for (ValueId input : node.inputs) round = std::max(round, ready[input]);
    if (node.op == &GatherOp() && graph.IsMovable(node.inputs[0])) {
      fetch(node.inputs[0], round++);
    }
    if (node.row_set == kNone) plan.rounds[round].local_nodes.push_back(id);
    if (node.ReducesRows()) fetch(node.outputs[0], round++);
    for (ValueId output : node.outputs) ready[output] = round;
  }
  for (ValueId output : outputs) {
    if (!has_sink && graph.PlacementOf(output) == Placement::kSharded) {
      fetch(output, ready[output]);
    }
  }
  return fetches;
}

absl::StatusOr<PlannedStage> CutStage(const Graph& graph,
                                      std::vector<ValueId> outputs) {
  PlannedStage stage = {.nodes = graph.ShardedAncestry(outputs)};
  stage.outputs = std::move(outputs);
  std::set<ValueId> seen;
  for (NodeId id : stage.nodes) {
    const Node& node = graph.nodes()[id];
    v1::Instruction& instruction = *stage.proto.add_instructions();
    instruction = EncodeNode(graph, node);
    if (node.IsLeaf()) {
      instruction.clear_inputs();
      continue;
    }
    if (node.model != nullptr &&
        stage.models.emplace(node.model->id(), node.model).second) {
      stage.proto.add_models(node.model->id());
    }
    for (ValueId value : node.inputs) {
      if (graph.PlacementOf(value) == Placement::kSharded ||
          !seen.insert(value).second) {
        continue;
      }
      stage.inputs.push_back(value);
      v1::Stage::Input& input = *stage.proto.add_inputs();
      input.set_id(value);
      *input.mutable_type() = ToTypeProto(graph.type(value));
    }
  }
  for (ValueId value : stage.outputs) {
    v1::Stage::Output& output = *stage.proto.add_outputs();
    output.set_id(value);
    output.set_placement(graph.PlacementOf(value) == Placement::kPartial
                             ? v1::PLACEMENT_PARTIAL
                             : v1::PLACEMENT_SHARDED);
  }
  // The other half is for its inputs and versions.
  if (stage.proto.ByteSizeLong() > kMaxMessageBytes / 2) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the instructions that one site runs in one round exceed ",
                     kMaxMessageBytes / 2 >> 20, " MiB"));
  }
  return stage;
}

// Sites that have the same values to produce share one stage.
absl::StatusOr<std::vector<PlannedStage>> CutRound(
    const Graph& graph, const std::vector<ValueId>& fetches,
    const ClusterSnapshot& cluster) {
  std::map<std::string, std::vector<ValueId>> outputs_by_site;
  for (ValueId value : fetches) {
    for (const Source::Site& site :
         graph.sources()[graph.SourceOf(value)].sites) {
      outputs_by_site[site.name].push_back(value);
    }
  }
  std::vector<PlannedStage> stages;
  for (const auto& [site, outputs] : outputs_by_site) {
    auto stage = std::ranges::find(stages, outputs, &PlannedStage::outputs);
    if (stage == stages.end()) {
      ASSIGN_OR_RETURN(stages.emplace_back(), CutStage(graph, outputs));
      stage = stages.end() - 1;
    }
    for (ValueId value : outputs) {
      const std::string& dataset =
          graph.sources()[graph.SourceOf(value)].dataset;
      const v1::Dataset& there = cluster.sites.at(site).datasets.at(dataset);
      stage->sites[site][dataset] = there.version();
      if (there.policy().mode() == kApprovedMode)
        stage->approving_sites.insert(site);
    }
  }
  return stages;
}

absl::StatusOr<PlannedPass> CutPass(const Graph& graph,
                                    std::vector<ValueId> outputs,
                                    const PoolView& pool,
                                    bool writes_files = false) {
  PlannedPass pass;
  ASSIGN_OR_RETURN(pass.stage, CutStage(graph, std::move(outputs)));
  ASSIGN_OR_RETURN(pass.placement,
                   PlacePass(graph, pass.stage.nodes, pass.stage.outputs,
                             writes_files, pool));
  return pass;
}

absl::StatusOr<std::vector<PlannedPass>> CutPasses(
    const Graph& graph, const std::vector<ValueId>& fetches,
    const PoolView& pool) {
  std::map<int, std::vector<ValueId>> outputs_by_source;
  for (ValueId value : fetches) {
    const int source = graph.SourceOf(value);
    if (graph.sources()[source].movable) {
      outputs_by_source[source].push_back(value);
    }
  }
  std::vector<PlannedPass> passes;
  for (auto& [source, outputs] : outputs_by_source) {
    ASSIGN_OR_RETURN(passes.emplace_back(),
                     CutPass(graph, std::move(outputs), pool));
  }
  return passes;
}

absl::Status CutSink(const v1::Sink& sink, const PoolView& pool, Plan& plan) {
  const Graph& graph = plan.program.graph;
  const ProgramOutput& output = plan.program.outputs[0];
  std::vector<ValueId> values;
  if (const auto* array = std::get_if<ValueId>(&output)) {
    if (!graph.IsMovable(*array)) return absl::OkStatus();
    values = {*array};
  } else {
    for (const ColumnValues& column :
         std::get<std::vector<ColumnValues>>(output)) {
      values.insert(values.end(), {column.values, column.missing});
    }
  }
  ASSIGN_OR_RETURN(plan.sink, CutPass(graph, std::move(values), pool,
                                      /*writes_files=*/!sink.has_persist()));
  return absl::OkStatus();
}

absl::Status CheckGathers(const Plan& plan, const PoolLimits& limits) {
  const Graph& graph = plan.program.graph;
  for (const Round& round : plan.rounds) {
    for (NodeId id : round.local_nodes) {
      if (graph.nodes()[id].op != &GatherOp()) continue;
      RETURN_IF_ERROR(CheckGather(graph, graph.nodes()[id], limits));
    }
  }
  return absl::OkStatus();
}

// A source's results are masked at all of its sites if one requires it. The
// sites refuse what cannot be.
void ChooseSecureOutputs(const Graph& graph, const ClusterSnapshot& cluster,
                         bool always, PlannedStage& stage) {
  std::map<int, std::vector<ValueId>> outputs_by_source;
  for (ValueId value : stage.outputs) {
    outputs_by_source[graph.SourceOf(value)].push_back(value);
  }
  for (const auto& [index, outputs] : outputs_by_source) {
    const Source& source = graph.sources()[index];
    v1::SecureRun::Group group;
    bool is_secure = always;
    for (const Source::Site& site : source.sites) {
      const v1::Dataset& dataset =
          cluster.sites.at(site.name).datasets.at(source.dataset);
      is_secure |= dataset.policy().secure_aggregation();
      v1::SecureRun::Member& member = *group.add_members();
      member.set_site(site.name);
      member.set_dataset_version(dataset.version());
    }
    if (!is_secure) continue;
    group.mutable_outputs()->Assign(outputs.begin(), outputs.end());
    stage.secure.insert(outputs.begin(), outputs.end());
    stage.secure_groups.push_back(std::move(group));
  }
}

void CountUses(Plan& plan) {
  const Graph& graph = plan.program.graph;
  plan.uses.assign(graph.values().size(), 0);
  auto count = [&](const std::vector<ValueId>& values) {
    for (ValueId value : values) ++plan.uses[value];
  };
  count(plan.program.OutputValues());
  for (const Round& round : plan.rounds) {
    for (NodeId node : round.local_nodes) count(graph.nodes()[node].inputs);
    for (const PlannedStage& stage : round.stages) count(stage.inputs);
    for (const PlannedPass& pass : round.passes)
      count(ValuesTaken(graph, pass));
    // Never given back, so that they last until they are judged.
    for (const WatchedNode& watched : round.watched) {
      const Node& node = graph.nodes()[watched.node];
      count(watched.flags);
      if (node.ReducesRows()) count(node.inputs);
    }
  }
  if (plan.sink) count(ValuesTaken(graph, *plan.sink));
}

}  // namespace

bool Round::ReachesWorkers() const {
  return !stages.empty() || std::ranges::any_of(passes, [](const auto& pass) {
    return pass.placement.on_pool;
  });
}

int Plan::round_trips() const {
  return static_cast<int>(
             std::ranges::count_if(rounds, &Round::ReachesWorkers)) +
         (sink && sink->placement.on_pool ? 1 : 0);
}

std::vector<ValueId> ValuesTaken(const Graph& graph, const PlannedPass& pass) {
  std::vector<ValueId> values = pass.stage.inputs;
  for (NodeId id : pass.stage.nodes) {
    const Node& node = graph.nodes()[id];
    if (node.IsLeaf() && !node.inputs.empty()) values.push_back(node.inputs[0]);
  }
  return values;
}

std::vector<bool> NodesBehind(const Graph& graph,
                              const std::vector<ValueId>& outputs) {
  std::vector<bool> live(graph.nodes().size());
  auto mark = [&](const std::vector<ValueId>& values) {
    for (ValueId value : values) {
      const NodeId node = graph.values()[value].node;
      if (node != kNone) live[node] = true;
    }
  };
  mark(outputs);
  for (size_t node = live.size(); node-- > 0;) {
    if (live[node]) mark(graph.nodes()[node].inputs);
  }
  return live;
}

absl::StatusOr<Plan> MakePlan(const v1::Program& program,
                              const Constants& constants,
                              const ClusterSnapshot& cluster, Wanted wanted,
                              const OpLibrary& library, const StopToken* stop,
                              const PoolView& pool) {
  auto resolve = [&](const std::string& dataset, const Strings& sites,
                     const Strings& exclude) {
    return ResolveSource(cluster, dataset, sites, exclude);
  };
  Plan plan;
  ASSIGN_OR_RETURN(plan.program, LowerProgram(program, constants, resolve,
                                              wanted, library, stop));
  if (wanted == Wanted::kTypes && !plan.program.only_counts) return plan;
  const Graph& graph = plan.program.graph;
  const bool has_sink = program.has_sink() && !plan.program.only_counts;
  std::vector<std::vector<ValueId>> fetches = AssignRounds(plan, has_sink);
  if (program.check_numerics() && !plan.program.only_counts) {
    RETURN_IF_ERROR(PlanNumericsChecks(plan, has_sink, fetches));
  }
  RETURN_IF_ERROR(CheckGathers(plan, pool.limits));
  plan.last_round_sent.assign(graph.values().size(), kNone);
  for (int round = 0; round < std::ssize(fetches); ++round) {
    ASSIGN_OR_RETURN(plan.rounds[round].stages,
                     CutRound(graph, fetches[round], cluster));
    for (PlannedStage& stage : plan.rounds[round].stages) {
      ChooseSecureOutputs(graph, cluster, program.secure_aggregation(), stage);
      for (ValueId input : stage.inputs) plan.last_round_sent[input] = round;
      plan.stage_instructions += stage.nodes.size();
    }
    ASSIGN_OR_RETURN(plan.rounds[round].passes,
                     CutPasses(graph, fetches[round], pool));
    for (const PlannedPass& pass : plan.rounds[round].passes) {
      plan.stage_instructions += pass.stage.nodes.size();
    }
    if (plan.stage_instructions > kMaxInstructions) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the rounds would run over ", kMaxInstructions,
          " instructions on rows, since each round computes again the "
          "sharded values of those before it. Call compute() on the small "
          "results of each step"));
    }
  }
  if (has_sink) {
    RETURN_IF_ERROR(CutSink(program.sink(), pool, plan));
  }
  CountUses(plan);
  plan.program_sha256 = Sha256Hex(ProgramKey(program, constants));
  return plan;
}

}  // namespace insitu
