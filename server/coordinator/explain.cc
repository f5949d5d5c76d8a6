#include "server/coordinator/explain.h"

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/approvals/expressions.h"
#include "common/base/errors.h"
#include "common/ops/movable.h"
#include "common/program/diagnostics.h"
#include "common/program/instruction.h"
#include "common/program/type_proto.h"
#include "common/program/value_codec.h"
#include "server/aggregation/addends.h"
#include "server/coordinator/debug/breakpoints.h"
#include "server/coordinator/policy_forecast.h"
#include "server/engine/kernel.h"

namespace insitu {
namespace {

constexpr size_t kMaxColumnsShown = 12;
constexpr size_t kMaxStackTextBytes = 1 << 20;

class PlanWriter {
 public:
  // Without a forecast, it only names what leaves the sites.
  PlanWriter(const Plan& plan, const v1::Program& program,
             const Constants& constants, PolicyForecast* forecast,
             v1::ExplainResponse& response)
      : plan_(plan),
        graph_(plan.program.graph),
        program_(program),
        constants_(constants),
        forecast_(forecast),
        response_(response),
        text_(*response.mutable_text()),
        introduced_(graph_.values().size()) {}

  void Write() {
    response_.set_rounds(plan_.round_trips());
    absl::StrAppend(&text_, plan_.round_trips(), " round trip",
                    plan_.round_trips() == 1 ? "" : "s", "\n");
    int number = 0;
    for (const Round& round : plan_.rounds) {
      if (!round.local_nodes.empty()) text_ += "\nIn the coordinator:\n";
      for (NodeId node : round.local_nodes) WriteNode(graph_.nodes()[node]);
      if (round.ReachesWorkers()) ++number;
      for (const PlannedStage& stage : round.stages) WriteStage(number, stage);
      for (const PlannedPass& pass : round.passes) WritePass(number, pass);
    }
    if (plan_.sink) WritePass(number + 1, *plan_.sink);
    DescribeBreakpoints(plan_.program, program_, response_);
    absl::StrAppend(&text_, "\nResult: ", Names(plan_.program.OutputValues()),
                    "\n");
  }

 private:
  static std::string Names(const std::vector<ValueId>& values) {
    return absl::StrJoin(values, ", ", [](std::string* out, ValueId value) {
      absl::StrAppend(out, "%", value);
    });
  }

  // Hides the middle of a long list of columns.
  std::string ArgumentsOf(const Node& node) const {
    Attributes shown = node.attributes;
    for (const auto& [id, data] : constants_.pool_data) {
      if (node.IsLeaf() &&
          node.attributes.Get<std::string>("data") == data->fingerprint) {
        shown.Set("data", data->name);
      }
    }
    Strings columns = node.read ? node.read->columns : Strings();
    if (columns.size() > kMaxColumnsShown) {
      columns.erase(columns.begin() + 3, columns.end() - 2);
      columns[3] = "...";
      shown.Set("columns", std::move(columns));
    }
    const std::string attributes = shown.Text();
    return absl::StrCat(Names(node.inputs),
                        node.inputs.empty() || attributes.empty() ? "" : ", ",
                        attributes);
  }

  std::string ConstantText(ValueId value) const {
    const int parameter = graph_.values()[value].parameter;
    if (parameter == kNone ||
        plan_.program.parameter_names[parameter].empty()) {
      return "constant";
    }
    return absl::StrCat(
        "parameter(", NameText(plan_.program.parameter_names[parameter]), ")");
  }

  void WriteNode(const Node& node, bool runs_here = false) {
    for (ValueId input : node.inputs) {
      if (graph_.values()[input].node != kNone || introduced_[input]) continue;
      introduced_[input] = true;
      absl::StrAppendFormat(&text_, "  %-15s  %%%d = %s -> %s\n", "", input,
                            ConstantText(input), TypeText(graph_.type(input)));
    }
    v1::Instruction& instruction = *response_.add_instructions();
    instruction = EncodeNode(graph_, node);
    if (runs_here) instruction.set_type(v1::CONTROL_PROGRAM);
    if (node.origin != kNone) {
      instruction.set_location(program_.instructions(node.origin).location());
    }
    Strings types;
    for (ValueId output : node.outputs) {
      types.push_back(TypeText(graph_.type(output)));
    }
    std::string line = LocationText(program_, node.origin);
    line.erase(0, line.rfind('/') + 1);
    absl::StrAppendFormat(&text_, "  %-15s  %s = %s(%s) -> %s  # %s\n",
                          v1::InstructionType_Name(instruction.type()),
                          Names(node.outputs), node.op->name, ArgumentsOf(node),
                          absl::StrJoin(types, ", "), line);
  }

  // A combiner's state, which can be more than the op's result.
  std::string StateText(const Node& node, bool is_secure) const {
    if (node.disclosure && node.disclosure->cells) {
      if (node.disclosure->additive != AdditiveForm::kNone) {
        return "the statistics and row count of each cell that is large "
               "enough, and a flag for each other";
      }
      return "the key, sums and row count of each group that is large enough";
    }
    auto combiner = MakeCombiner(graph_, node);
    const auto state =
        combiner.ok() ? (*combiner)->TakeState() : combiner.status();
    if (!state.ok()) return std::string(state.status().message());
    Strings types;
    int64_t bytes = 0;
    for (const Tensor& part : *state) {
      types.push_back(TypeText({part.dtype(), part.shape()}));
      bytes += WireBytes(part);
    }
    if (is_secure && node.disclosure &&
        node.disclosure->additive != AdditiveForm::kNone) {
      const auto addend = ZeroAddend(node.disclosure->additive, *state);
      if (!addend.ok()) return std::string(addend.status().message());
      bytes = WireBytes(addend->words());
    }
    const bool is_flags = node.disclosure && node.disclosure->flags;
    return absl::StrCat(absl::StrJoin(types, ", "), ", ", bytes, " bytes",
                        is_flags ? ", without the number of rows" : "");
  }

  void WriteStage(int round, const PlannedStage& stage) {
    Strings sites;
    for (const auto& [site, unused] : stage.sites) sites.push_back(site);
    absl::StrAppend(&text_, "\nRound ", round, ", at ",
                    absl::StrJoin(sites, ", "), ":\n");
    for (NodeId node : stage.nodes) WriteNode(graph_.nodes()[node]);
    if (forecast_ == nullptr) {
      absl::StrAppend(&text_, "  Asked of each site: ", Names(stage.outputs),
                      "\n");
      return;
    }
    text_ +=
        "  What would leave each site, with the number of rows behind it:\n";
    for (ValueId output : stage.outputs) {
      const Node& node = graph_.ProducerOf(output);
      absl::StrAppend(
          &text_, "    %", output, ": ",
          node.ReducesRows()
              ? absl::StrCat("its part of the ", node.op->name, ", as ",
                             StateText(node, stage.secure.contains(output)))
              : "every row, as " + TypeText(graph_.type(output)),
          forecast_->OfOutput(stage, output), "\n");
    }
    for (const std::string& line : forecast_->OfStage(stage)) {
      absl::StrAppend(&text_, "  ", line, "\n");
    }
  }

  void WritePass(int round, const PlannedPass& pass) {
    const PassPlacement& placement = pass.placement;
    const size_t partitions = placement.partition_rows.size();
    absl::StrAppend(
        &text_,
        placement.on_pool ? absl::StrCat("\nRound ", round, ", on the pool")
                          : "\nIn the coordinator",
        ", over ", partitions, partitions == 1 ? " partition" : " partitions",
        ", since ", placement.reason, ":\n");
    for (NodeId node : pass.stage.nodes) {
      WriteNode(graph_.nodes()[node], /*runs_here=*/!placement.on_pool);
    }
    if (placement.on_pool && !pass.stage.inputs.empty()) {
      absl::StrAppend(&text_,
                      "  Broadcast to each worker: ", Names(pass.stage.inputs),
                      "\n");
    }
  }

  const Plan& plan_;
  const Graph& graph_;
  const v1::Program& program_;
  const Constants& constants_;
  PolicyForecast* const forecast_;
  v1::ExplainResponse& response_;
  std::string& text_;
  std::vector<bool> introduced_;  // The constants that have been listed.
};

}  // namespace

void DescribeOutputs(const Plan& plan, const Constants& constants,
                     v1::ExplainResponse& response) {
  for (const ProgramOutput& output : plan.program.outputs) {
    v1::OutputType& described = *response.add_outputs();
    if (const auto* value = std::get_if<ValueId>(&output)) {
      *described.mutable_type() = ToTypeProto(plan.program.graph.type(*value));
    } else if (const auto* constant = std::get_if<ConstantSlot>(&output)) {
      *described.mutable_type() = TypeOf(constants.slots[constant->slot]);
    } else {
      *described.mutable_type() = TableTypeProto();
      for (const ColumnValues& column :
           std::get<std::vector<ColumnValues>>(output)) {
        ToProto(column.schema, *described.add_columns());
        if (column.levels == nullptr) continue;
        auto& levels = (*described.mutable_levels())[column.schema.name];
        levels.mutable_names()->Assign(column.levels->names.begin(),
                                       column.levels->names.end());
        levels.set_reference(column.levels->reference);
      }
    }
  }
}

void DescribePlan(const Plan& plan, const v1::Program& program,
                  const Constants& constants, const JobContext& context,
                  v1::ExplainResponse& response) {
  PolicyForecast forecast(plan, constants, context);
  PlanWriter(plan, program, constants, &forecast, response).Write();
}

std::string PlanText(const Plan& plan, const v1::Program& program) {
  v1::ExplainResponse response;
  PlanWriter(plan, program, Constants(), /*forecast=*/nullptr, response)
      .Write();
  return std::move(*response.mutable_text());
}

void DescribeStacks(const v1::Program& program, v1::ExplainResponse& response) {
  *response.mutable_debug_info() = program.debug_info();
  // The values that come from each location, in the plan's order.
  Strings locations;
  absl::flat_hash_map<std::string, absl::btree_set<uint64_t>> values;
  for (const v1::Instruction& instruction : response.instructions()) {
    auto [entry, is_new] = values.try_emplace(instruction.location());
    if (is_new) locations.push_back(instruction.location());
    entry->second.insert(instruction.outputs().begin(),
                         instruction.outputs().end());
  }
  std::string text = "\nStacks, innermost call first:\n";
  for (const std::string& location : locations) {
    if (text.size() > kMaxStackTextBytes) {
      text += "  The rest are left out.\n";
      break;
    }
    const auto stack = StackAt(program.debug_info(), location);
    if (stack.empty()) continue;
    absl::StrAppend(&text, "  %", absl::StrJoin(values[location], ", %"), "\n",
                    StackText(stack, "    "));
  }
  *response.mutable_text() += text;
}

}  // namespace insitu
