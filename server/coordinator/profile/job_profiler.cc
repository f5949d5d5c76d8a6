#include "server/coordinator/profile/job_profiler.h"

#include <algorithm>
#include <optional>

#include "common/program/diagnostics.h"
#include "common/program/value_codec.h"
#include "server/coordinator/profile/wording.h"

namespace insitu {
namespace {

// Of stages, of steps and of lines. A profile has to fit in one message.
constexpr int kMaxProfileEntries = 10000;
constexpr size_t kMaxProfileLineBytes = 240;

// Absent for text, and for a length that only the data decides.
std::optional<int64_t> BytesOfOutputs(const Graph& graph, const Node& node,
                                      const v1::Profile::Step& step) {
  double bytes = 0;
  for (ValueId output : node.outputs) {
    const TensorType& type = graph.type(output);
    const bool has_rows = RowAxisOf(type.shape) >= 0;
    if (type.dtype == DType::kString || (has_rows && !step.has_rows()) ||
        std::ranges::count(type.shape, kUnknownDim) > 0) {
      return std::nullopt;
    }
    bytes +=
        static_cast<double>(ElementCount(type.shape) * SizeOf(type.dtype)) *
        static_cast<double>(has_rows ? step.rows() : 1);
  }
  return static_cast<int64_t>(std::min<double>(bytes, kLargestFigure));
}

// Such a result leaves without its number of rows.
bool IsFlags(const Node& node) {
  return node.disclosure && node.disclosure->flags;
}

bool HasCells(const Node& node) {
  return node.ReducesRows() && node.disclosure && node.disclosure->cells;
}

int64_t WireBytesOf(absl::Span<const Value> values) {
  int64_t bytes = 0;
  for (const Value& value : values) {
    if (const auto* tensor = value.As<Tensor>()) bytes += WireBytes(*tensor);
  }
  return bytes;
}

// A result leaves with its number of rows, which is also that of every value
// on the same row set. One of cells counts only the rows in released cells, so
// beside another count it would show how many were withheld.
void AddReleasedRows(const Graph& graph, const SiteReply& reply,
                     std::map<uint32_t, v1::StageCosts::Cost>& costs) {
  const PlannedStage& stage = *reply.stage;
  const auto& outputs = reply.envelope.message.stage_result().outputs();
  std::map<int, int64_t> by_row_set;
  std::map<NodeId, int64_t> by_node;
  auto row_set_of = [&](const Node& node) {
    if (node.ReducesRows()) return node.row_set;
    const Shape& shape = graph.type(node.outputs[0]).shape;
    return RowSetOf(shape[RowAxisOf(shape)]);
  };
  for (int i = 0; i < outputs.size() && i < std::ssize(stage.outputs); ++i) {
    const ValueId output = stage.outputs[i];
    const Node& node = graph.ProducerOf(output);
    if (stage.secure.contains(output) || IsFlags(node)) continue;
    if (HasCells(node)) {
      if (outputs[i].withheld()) continue;
      by_node[graph.values()[output].node] = outputs[i].rows();
    } else {
      by_row_set[row_set_of(node)] = outputs[i].rows();
    }
  }
  for (uint32_t i = 0; i < stage.nodes.size(); ++i) {
    const Node& node = graph.nodes()[stage.nodes[i]];
    const std::map<int, int64_t>& known = HasCells(node) ? by_node : by_row_set;
    const auto rows =
        known.find(HasCells(node) ? stage.nodes[i] : row_set_of(node));
    if (rows == known.end()) continue;
    // A negative time stands for none.
    const auto [entry, is_new] = costs.try_emplace(i);
    if (is_new) entry->second.set_time_ns(-1);
    if (entry->second.has_rows()) continue;
    entry->second.set_rows(rows->second);
  }
}

}  // namespace

JobProfiler::JobProfiler(absl::Clock& clock)
    : clock_(clock), start_(clock.TimeNow()), mark_(start_) {}

absl::Time JobProfiler::Lap() {
  return std::exchange(mark_, std::max(mark_, clock_.TimeNow()));
}

int64_t JobProfiler::SinceStart(absl::Time time) const {
  return std::max<int64_t>(absl::ToInt64Nanoseconds(time - start_), 0);
}

void JobProfiler::BeginPlan(const PlannedJob& job) {
  job_ = &job;
  OwnStage("plan", Lap());
}

void JobProfiler::EndPlan() {
  profile_.set_dot(
      PlanPicture(job_->plan, job_->program, std::exchange(runs_, {})));
  // A pass that failed leaves these behind.
  costs_here_.Take();
  costs_on_pool_ = {};
  job_ = nullptr;
  Lap();
}

v1::Profile::Stage& JobProfiler::AddStage(std::string_view kind,
                                          const std::string& place,
                                          absl::Time start, absl::Time end) {
  const bool is_full = profile_.stages_size() == kMaxProfileEntries;
  if (is_full) profile_.set_truncated(true);
  v1::Profile::Stage& stage = is_full ? unlisted_ : *profile_.add_stages();
  stage.Clear();
  stage.set_number(number_);
  stage.set_kind(kind);
  stage.set_place(LegibleText(place, kMaxProfileLineBytes));
  stage.set_start_ns(SinceStart(start));
  stage.set_time_ns(SinceStart(std::max(start, end)) - stage.start_ns());
  stage.set_detail(v1::PROFILE_DETAIL_EXACT);
  return stage;
}

v1::Profile::Stage& JobProfiler::OwnStage(std::string_view kind,
                                          absl::Time start) {
  if (!profile_.stages().empty()) {
    v1::Profile::Stage& last = *profile_.mutable_stages()->rbegin();
    if (last.number() == number_ && last.kind() == kind) {
      last.set_time_ns(SinceStart(mark_) - last.start_ns());
      return last;
    }
  }
  ++number_;
  return AddStage(kind, "", start, mark_);
}

v1::Profile::Step JobProfiler::StepOf(NodeId id,
                                      v1::InstructionType type) const {
  const Node& node = graph().nodes()[id];
  v1::Profile::Step step;
  step.set_id(node.outputs[0]);
  step.set_op(node.op->name);
  step.set_type(type);
  step.set_line(LegibleText(LocationText(job_->program, node.origin),
                            kMaxProfileLineBytes));
  return step;
}

void JobProfiler::AddStep(v1::Profile::Step step, v1::Profile::Stage& stage) {
  v1::Profile::Line& line = lines_[{step.line(), stage.place()}];
  line.set_line(step.line());
  line.set_place(stage.place());
  if (step.has_time_ns()) {
    line.set_time_ns(AddFigures(line.time_ns(), step.time_ns()));
  }
  if (step.has_bytes()) line.set_bytes(AddFigures(line.bytes(), step.bytes()));
  if (step.has_rows()) {
    line.set_rows(std::max(line.rows(), step.rows()));
    stage.set_rows(std::max(stage.rows(), step.rows()));
  }
  if (++steps_ > kMaxProfileEntries) return profile_.set_truncated(true);
  *stage.add_steps() = std::move(step);
}

void JobProfiler::AddSteps(const PlannedStage& planned,
                           v1::InstructionType type, const Report& report,
                           v1::Profile::Stage& stage) {
  for (uint32_t i = 0; i < planned.nodes.size(); ++i) {
    const NodeId node = planned.nodes[i];
    const bool on_gpu = report.on_gpu.contains(i);
    v1::Profile::Step step = StepOf(node, on_gpu ? v1::GPU : type);
    NodeRun& run = runs_[{&planned, node}];
    if (on_gpu) run.gpu_places.push_back(PlaceText(stage.place()));
    if (const auto found = report.costs.find(i); found != report.costs.end()) {
      const v1::StageCosts::Cost& cost = found->second;
      if (cost.has_rows()) step.set_rows(AddFigures(0, cost.rows()));
      if (cost.time_ns() >= 0) {
        step.set_time_ns(AddFigures(0, cost.time_ns()));
        run.time_ns = AddFigures(run.time_ns.value_or(0), cost.time_ns());
        run.is_coarse |= stage.detail() == v1::PROFILE_DETAIL_COARSE;
      }
    }
    if (auto bytes = BytesOfOutputs(graph(), graph().nodes()[node], step)) {
      step.set_bytes(*bytes);
    }
    AddStep(std::move(step), stage);
  }
}

void JobProfiler::RanLocal(NodeId node, absl::Span<const Tensor> values,
                           bool on_gpu) {
  const absl::Time start = Lap();
  v1::Profile::Step step = StepOf(node, on_gpu ? v1::GPU : v1::CONTROL_PROGRAM);
  if (on_gpu) runs_[{nullptr, node}].gpu_places.push_back(PlaceText(""));
  step.set_time_ns(absl::ToInt64Nanoseconds(mark_ - start));
  for (ValueId output : graph().nodes()[node].outputs) {
    step.set_bytes(step.bytes() + WireBytes(values[output]));
  }
  runs_[{nullptr, node}].time_ns = step.time_ns();
  AddStep(std::move(step), OwnStage("local", start));
}

void JobProfiler::RanAtSites(const std::map<std::string, SiteReply>& replies) {
  const absl::Time start = Lap();
  ++number_;
  for (const auto& [site, reply] : replies) {
    const v1::StageResult& result = reply.envelope.message.stage_result();
    // Masks hide which site has more rows, so all take the round's time.
    const bool is_masked = !reply.stage->secure.empty();
    v1::Profile::Stage& stage =
        AddStage("site", site, start,
                 is_masked ? mark_ : std::min(reply.answered, mark_));
    stage.set_bytes_sent(reply.input_bytes_sent + reply.model_bytes_sent);
    stage.set_bytes_received(WireBytesOf(reply.envelope.values));
    stage.set_detail(v1::ProfileDetail_IsValid(result.costs().detail())
                         ? result.costs().detail()
                         : v1::PROFILE_DETAIL_UNSPECIFIED);
    const auto& on_gpu = result.gpu().instructions();
    Report report = {.on_gpu = {on_gpu.begin(), on_gpu.end()}};
    for (const v1::StageCosts::Cost& cost : result.costs().costs()) {
      report.costs[cost.instruction()] = cost;
    }
    AddReleasedRows(graph(), reply, report.costs);
    AddSteps(*reply.stage, v1::FEDERATED, report, stage);
  }
}

void JobProfiler::RanPass(const PlannedPass& pass) {
  const absl::Time start = Lap();
  ++number_;
  if (!pass.placement.on_pool) {
    NodeCosts measured = costs_here_.Take();
    Report report;
    for (uint32_t i = 0; i < pass.stage.nodes.size(); ++i) {
      const Node* node = &graph().nodes()[pass.stage.nodes[i]];
      if (on_gpu_here_.erase(node) > 0) report.on_gpu.insert(i);
      const NodeCost cost = measured[node];
      report.costs[i].set_time_ns(cost.time_ns);
      report.costs[i].set_rows(cost.rows);
    }
    AddSteps(pass.stage, v1::CONTROL_PROGRAM, report,
             AddStage("local", "", start, mark_));
    return;
  }
  PoolCosts costs = std::exchange(costs_on_pool_, {});
  for (auto& [name, worker] : costs.workers) {
    v1::Profile::Stage& stage =
        AddStage("pool", name, worker.start, worker.end);
    stage.set_bytes_sent(worker.bytes_sent);
    stage.set_bytes_received(worker.bytes_received);
    if (worker.costs.empty()) stage.clear_detail();
    AddSteps(pass.stage, v1::SPARK,
             {std::move(worker.costs), std::move(worker.on_gpu)}, stage);
    for (const PoolCosts::Task& task : worker.tasks) {
      const int64_t start_ns = SinceStart(task.start);
      tasks_.push_back({stage.place(), task.partition, start_ns,
                        SinceStart(std::max(task.start, task.end)) - start_ns});
    }
  }
  if (std::max(costs.tasks, tasks_.size()) > PoolCosts::kMaxTasks) {
    tasks_.resize(std::min(tasks_.size(), PoolCosts::kMaxTasks));
    profile_.set_truncated(true);
  }
}

void JobProfiler::Combined(ValueId value, const PooledOutput::Result& result) {
  const absl::Time start = Lap();
  v1::Profile::Step step =
      StepOf(graph().values()[value].node, v1::CONTROL_PROGRAM);
  step.set_time_ns(absl::ToInt64Nanoseconds(mark_ - start));
  const Node& node = graph().ProducerOf(value);
  // Of cells, the warning is that some were withheld.
  if (!IsFlags(node) && (!HasCells(node) || result.warning.empty())) {
    step.set_rows(AddFigures(0, result.rows));
  }
  for (const Tensor& tensor : result.values) {
    step.set_bytes(step.bytes() + WireBytes(tensor));
  }
  AddStep(std::move(step), OwnStage("combine", start));
}

v1::Profile JobProfiler::Finish() && {
  Lap();
  profile_.set_time_ns(SinceStart(mark_));
  std::vector<v1::Profile::Line> lines;
  lines.reserve(lines_.size());
  for (auto& [key, line] : lines_) lines.push_back(std::move(line));
  std::ranges::stable_sort(lines, std::greater(), &v1::Profile::Line::time_ns);
  lines.resize(std::min<size_t>(lines.size(), kMaxProfileEntries));
  profile_.mutable_lines()->Assign(lines.begin(), lines.end());
  profile_.set_text(ProfileText(profile_));
  profile_.set_trace(ProfileTrace(profile_, std::move(tasks_)));
  return std::move(profile_);
}

}  // namespace insitu
