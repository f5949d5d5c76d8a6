#include "server/coordinator/profile/plan_picture.h"

#include <set>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/program/diagnostics.h"
#include "server/coordinator/debug/breakpoints.h"
#include "server/coordinator/profile/wording.h"

namespace insitu {
namespace {

// Graphviz takes minutes to lay out more, and no one could read it.
constexpr int kMaxBoxes = 500;
constexpr size_t kMaxLabelLineBytes = 60;

// A box also names its type, for those who cannot tell these apart.
std::string_view ColourOf(v1::InstructionType type) {
  switch (type) {
    case v1::FEDERATED:
      return "#a6cee3";
    case v1::SPARK:
      return "#fdbf6f";
    case v1::GPU:
      return "#b2df8a";
    case v1::BREAKPOINT:
      return "#fb9a99";
    default:
      return "#e0e0e0";
  }
}

// In a label, Graphviz reads backslashes and HTML's entities.
std::string DotLabel(const Strings& lines) {
  Strings escaped;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    escaped.push_back(
        absl::StrReplaceAll(LegibleText(line, kMaxLabelLineBytes),
                            {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}}));
  }
  return absl::StrCat("label=\"", absl::StrJoin(escaped, "\\n"), "\"");
}

class PictureWriter {
 public:
  PictureWriter(const Plan& plan, const v1::Program& program,
                const NodeRuns& runs)
      : plan_(plan),
        graph_(plan.program.graph),
        program_(program),
        runs_(runs) {}

  std::string Write() && {
    int number = 0;
    for (const Round& round : plan_.rounds) {
      for (NodeId node : round.local_nodes) {
        WriteBox(nullptr, node, v1::CONTROL_PROGRAM);
      }
      if (round.ReachesWorkers()) ++number;
      for (const PlannedStage& stage : round.stages) {
        Strings sites;
        for (const auto& [site, unused] : stage.sites) sites.push_back(site);
        WriteFrame(
            absl::StrCat("Round ", number, ", at ", absl::StrJoin(sites, ", ")),
            stage, v1::FEDERATED);
      }
      for (const PlannedPass& pass : round.passes) WritePass(number, pass);
    }
    if (plan_.sink) WritePass(number + 1, *plan_.sink);
    WriteBreakpoints();
    WriteEnd();
    return absl::StrCat(
        "digraph plan {\n"
        "  graph [fontname=\"Helvetica\", fontsize=11, labeljust=l];\n"
        "  node [fontname=\"Helvetica\", fontsize=10, shape=box];\n",
        boxes_, edges_, "}\n");
  }

 private:
  void WritePass(int round, const PlannedPass& pass) {
    if (pass.placement.on_pool) {
      WriteFrame(absl::StrCat("Round ", round, ", on the pool"), pass.stage,
                 v1::SPARK);
    } else {
      WriteFrame("In the coordinator", pass.stage, v1::CONTROL_PROGRAM);
    }
  }

  void WriteFrame(const std::string& title, const PlannedStage& stage,
                  v1::InstructionType type) {
    const bool is_shown = count_ < kMaxBoxes;
    if (is_shown) {
      absl::StrAppend(&boxes_, "  subgraph cluster_", count_, " {\n  ",
                      DotLabel({title}), ";\n");
    }
    for (NodeId node : stage.nodes) WriteBox(&stage, node, type);
    if (is_shown) boxes_ += "  }\n";
  }

  void WriteBox(const PlannedStage* stage, NodeId id,
                v1::InstructionType type) {
    if (++count_ > kMaxBoxes) return;
    const Node& node = graph_.nodes()[id];
    const auto found = runs_.find({stage, id});
    const NodeRun run = found == runs_.end() ? NodeRun() : found->second;
    if (!run.gpu_places.empty()) type = v1::GPU;
    std::string where(v1::InstructionType_Name(type));
    if (type == v1::GPU) {
      absl::StrAppend(&where, " at ", absl::StrJoin(run.gpu_places, ", "));
    }
    if (run.time_ns) {
      absl::StrAppend(&where, ", ", TimeText(*run.time_ns, run.is_coarse));
    }
    const std::string box = absl::StrCat("n", count_);
    WriteFilled(box, type,
                {absl::StrCat("%", node.outputs[0], " = ", node.op->name),
                 node.read ? absl::StrJoin(node.read->columns, ", ") : "",
                 TypeText(graph_.type(node.outputs[0])),
                 ShortLine(LocationText(program_, node.origin)), where});
    WriteEdges(node.inputs, box);
    // A later round computes a sharded value again, in a box of its own.
    for (ValueId output : node.outputs) box_of_[output] = box;
  }

  void WriteFilled(const std::string& box, v1::InstructionType type,
                   const Strings& lines) {
    absl::StrAppendFormat(&boxes_,
                          "  %s [%s, style=filled, fillcolor=\"%s\"];\n", box,
                          DotLabel(lines), ColourOf(type));
  }

  // Constants have no box, unless they are declared parameters.
  void WriteEdges(const std::vector<ValueId>& inputs, const std::string& to) {
    std::set<std::string> sources;
    for (ValueId input : inputs) {
      if (!box_of_.contains(input)) AddParameter(input);
      const auto from = box_of_.find(input);
      if (from == box_of_.end() || !sources.insert(from->second).second) {
        continue;
      }
      absl::StrAppend(&edges_, "  ", from->second, " -> ", to, ";\n");
    }
  }

  // It goes with the edges, so as to be in no frame.
  void AddParameter(ValueId value) {
    const int parameter = graph_.values()[value].parameter;
    if (parameter == kNone) return;
    const std::string& name = plan_.program.parameter_names[parameter];
    if (name.empty()) return;
    const std::string& box = box_of_[value] = absl::StrCat("p", value);
    absl::StrAppend(&edges_, "  ", box, " [shape=ellipse, ",
                    DotLabel({name, TypeText(graph_.type(value))}), "];\n");
  }

  void WriteBreakpoints() {
    for (const LoweredBreakpoint& breakpoint : plan_.program.breakpoints) {
      if (NamesALine(program_.instructions(breakpoint.instruction)) ||
          ++count_ > kMaxBoxes) {
        continue;
      }
      const std::string box = absl::StrCat("n", count_);
      WriteFilled(box, v1::BREAKPOINT,
                  {ShortLine(LocationText(program_, breakpoint.instruction)),
                   "BREAKPOINT"});
      if (breakpoint.value != kNone) WriteEdges({breakpoint.value}, box);
    }
  }

  void WriteEnd() {
    if (count_ > kMaxBoxes) {
      absl::StrAppend(&boxes_, "  rest [shape=plaintext, label=\"",
                      count_ - kMaxBoxes, " more instructions\"];\n");
      return;
    }
    boxes_ += "  result [shape=ellipse, label=\"Result\"];\n";
    WriteEdges(plan_.program.OutputValues(), "result");
  }

  const Plan& plan_;
  const Graph& graph_;
  const v1::Program& program_;
  const NodeRuns& runs_;
  std::string boxes_;
  std::string edges_;
  int count_ = 0;  // Also of those that are left out.
  std::map<ValueId, std::string> box_of_;
};

}  // namespace

std::string PlanPicture(const Plan& plan, const v1::Program& program,
                        const NodeRuns& runs) {
  return PictureWriter(plan, program, runs).Write();
}

}  // namespace insitu
