#include "server/engine/row_pass.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/notification.h"
#include "common/base/errors.h"
#include "server/engine/kernel.h"
#include "server/engine/pass_costs.h"
#include "server/engine/site_combiner.h"

namespace insitu {
namespace {

// The widest value's block takes at most half of an L2 cache of 1 MiB. On
// smaller blocks, the calls between kernels show.
constexpr int64_t kBlockBytes = 512 << 10;
constexpr int64_t kMaxBlockRows = 4096;
// Matrix products lose more on shorter blocks than the cache gains, until the
// block itself is large.
constexpr int64_t kPreferredMinBlockRows = 128;
constexpr int64_t kMaxBlockBytes = 32 << 20;
constexpr int64_t kMaxElementsPerRow = 1 << 24;

// A block's trip to ONNX Runtime's process costs more than the cache gains.
constexpr int64_t kModelBlockScale = 4;

int64_t ChooseBlockRows(int64_t row_bytes, int64_t scale) {
  const int64_t shortest = std::clamp<int64_t>(kMaxBlockBytes / row_bytes, 1,
                                               kPreferredMinBlockRows);
  const int64_t rows = std::clamp(scale * kBlockBytes / row_bytes, shortest,
                                  scale * kMaxBlockRows);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(rows)));
}

}  // namespace

absl::Status MergeOutputs(std::vector<PassOutput>& totals,
                          std::vector<PassOutput> later) {
  for (size_t i = 0; i < totals.size(); ++i) {
    PassOutput& total = totals[i];
    total.rows += later[i].rows;
    std::ranges::move(later[i].blocks, std::back_inserter(total.blocks));
    if (total.combiner == nullptr) continue;
    total.support.Merge(later[i].support);
    if (total.combiner->Absorb(*later[i].combiner)) continue;
    if (SiteCombiner* whole = AsSiteCombiner(total.combiner.get())) {
      whole->TakeRowsOf(*AsSiteCombiner(later[i].combiner.get()));
      continue;
    }
    ASSIGN_OR_RETURN(const Tensors state, later[i].combiner->TakeState());
    RETURN_IF_ERROR(total.combiner->Merge(state));
  }
  return absl::OkStatus();
}

// Partitions in flight, oldest first. Its destructor waits for those that have
// started, since they borrow from the caller's stack. While other passes hold
// all of the pool's threads, the caller's own does the work.
class RowPass::Pipeline {
 public:
  using Work = absl::AnyInvocable<absl::StatusOr<Outputs>()>;

  explicit Pipeline(ThreadPool* pool) : pool_(pool) {}
  ~Pipeline() {
    for (const auto& slot : slots_) {
      if (slot->Claim() != nullptr) slot->done.Notify();
    }
    for (const auto& slot : slots_) slot->done.WaitForNotification();
  }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  bool empty() const { return slots_.empty(); }
  // Enough to keep every thread busy while the oldest is merged.
  bool full() const {
    return std::ssize(slots_) > (pool_ ? 2 * pool_->max_threads() : 0);
  }

  void Push(Work work, bool run_here) {
    const auto slot = slots_.emplace_back(std::make_shared<Slot>());
    slot->work = std::move(work);
    if (pool_ == nullptr || run_here ||
        !pool_->TrySchedule([slot] { slot->RunUnlessClaimed(); })) {
      slot->RunUnlessClaimed();
    }
  }

  absl::StatusOr<Outputs> Pop() {
    const std::shared_ptr<Slot> slot = std::move(slots_.front());
    slots_.pop_front();
    is_starved_ = (is_starved_ ||
                   !slot->done.WaitForNotificationWithTimeout(kPatience)) &&
                  slot->RunUnlessClaimed();
    slot->done.WaitForNotification();
    return std::move(slot->result);
  }

 private:
  // Far longer than a pool that is merely busy takes to get to a partition.
  static constexpr absl::Duration kPatience = absl::Milliseconds(250);

  struct Slot {
    // Null for all but the first caller.
    Work Claim() {
      return is_claimed.exchange(true) ? nullptr : std::exchange(work, nullptr);
    }
    bool RunUnlessClaimed() {
      Work claimed = Claim();
      if (claimed == nullptr) return false;
      result = std::exchange(claimed, nullptr)();
      done.Notify();
      return true;
    }

    Work work;
    std::atomic<bool> is_claimed = false;
    absl::Notification done;
    absl::StatusOr<Outputs> result;
  };

  ThreadPool* const pool_;
  std::deque<std::shared_ptr<Slot>> slots_;
  bool is_starved_ =
      false;  // The last partition ran here, for lack of a thread.
};

absl::StatusOr<RowPass> RowPass::Compile(const Graph& graph,
                                         std::vector<ValueId> outputs,
                                         std::optional<int64_t> block_rows) {
  RowPass pass;
  pass.graph_ = &graph;
  pass.outputs_ = std::move(outputs);
  absl::flat_hash_map<ValueId, size_t> last_step;
  absl::flat_hash_map<NodeId, size_t> step_of;
  int64_t row_bytes = 1;
  for (NodeId id : graph.ShardedAncestry(pass.outputs_)) {
    const Node& node = graph.nodes()[id];
    const size_t position = step_of[id] = pass.steps_.size();
    Step& step = pass.steps_.emplace_back(Step{.node = &node});
    if (node.IsLeaf()) {
      step.read = static_cast<int>(pass.leaves_.size());
      pass.leaves_.push_back(&node);
    }
    for (ValueId input : node.inputs) {
      if (last_step.contains(input)) last_step[input] = position;
    }
    if (node.ReducesRows()) continue;
    if (node.model != nullptr) {
      ASSIGN_OR_RETURN(
          const ModelTypes inside,
          node.model->Infer({InputTypes(graph, node),
                             node.attributes.Get<bool>("row_by_row")},
                            StopToken()));
      row_bytes = std::max(row_bytes, inside.row_bytes);
      if (pass.first_model_ == nullptr) pass.first_model_ = &node;
    }
    for (ValueId output : node.outputs) {
      const TensorType& type = graph.type(output);
      if (ElementCount(type.shape) > kMaxElementsPerRow) {
        return WithDetail(
            PlanError("a value has more than ", kMaxElementsPerRow,
                      " elements for each row"),
            {.instruction = node.origin});
      }
      row_bytes =
          std::max(row_bytes, ElementCount(type.shape) * SizeOf(type.dtype));
      last_step[output] = position;
    }
  }
  for (size_t i = 0; i < pass.outputs_.size(); ++i) {
    const ValueId output = pass.outputs_[i];
    last_step.erase(output);
    if (graph.PlacementOf(output) != Placement::kPartial) continue;
    Step& step = pass.steps_[step_of[graph.values()[output].node]];
    if (step.output != kNone) return PlanError("a result is asked for twice");
    step.output = static_cast<int>(i);
  }
  for (const auto& [value, position] : last_step) {
    pass.steps_[position].releases.push_back(value);
  }
  pass.block_rows_ = block_rows.value_or(
      ChooseBlockRows(row_bytes, pass.first_model_ ? kModelBlockScale : 1));
  return pass;
}

std::vector<ColumnRead> RowPass::reads() const {
  std::vector<ColumnRead> reads;
  for (const Node* leaf : leaves_) {
    if (leaf->read) reads.push_back(*leaf->read);
  }
  return reads;
}

absl::StatusOr<RowPass::Outputs> RowPass::EmptyOutputs(
    const PassOptions& options) const {
  Outputs outputs(outputs_.size());
  for (const Step& step : steps_) {
    if (step.output == kNone) continue;
    PassOutput& output = outputs[step.output];
    ASSIGN_OR_RETURN(output.combiner, MakeCombiner(*graph_, *step.node));
    output.support =
        SupportCounters(*graph_, *step.node, options.support_threshold);
  }
  return outputs;
}

absl::Status RowPass::RunStep(const Step& step, std::vector<Tensor>& values,
                              Outputs& outputs, const StopToken* stop) const {
  const Node& node = *step.node;
  absl::InlinedVector<Tensor, 3> inputs;
  for (ValueId input : node.inputs) inputs.push_back(values[input]);
  if (step.output != kNone) {
    PassOutput& output = outputs[step.output];
    output.rows += inputs[0].dim(node.rule.aligned[0]);
    RETURN_IF_ERROR(output.support.Count(inputs));
    return output.combiner->Accumulate(inputs);
  }
  ASSIGN_OR_RETURN(Tensors results, RunKernel(*graph_, node, inputs, stop));
  for (size_t i = 0; i < results.size(); ++i) {
    values[node.outputs[i]] = std::move(results[i]);
  }
  return absl::OkStatus();
}

absl::StatusOr<RowPass::Outputs> RowPass::RunPartition(
    absl::Span<const Tensor> locals, const Partition& partition,
    const PassOptions& options) const {
  ASSIGN_OR_RETURN(Outputs outputs, EmptyOutputs(options));
  std::vector<Tensor> values(locals.begin(), locals.end());
  PassCosts::Stopwatch stopwatch(options.costs);
  for (int64_t start = 0; start < partition.rows; start += block_rows_) {
    if (options.stop != nullptr) {
      RETURN_IF_ERROR(options.stop->Check());
    }
    const int64_t rows = std::min(block_rows_, partition.rows - start);
    for (const Step& step : steps_) {
      // A long program can spend seconds on one block.
      if (options.stop != nullptr && options.stop->cancelled())
        return options.stop->Check();
      if (step.read != kNone) {
        values[step.node->outputs[0]] =
            partition.reads[step.read].Sliced(0, start, rows);
      } else if (absl::Status status =
                     RunStep(step, values, outputs, options.stop);
                 !status.ok()) {
        return WithDetail(status, {.instruction = step.node->origin});
      }
      stopwatch.ChargeBlock(*graph_, *step.node, values);
      for (ValueId value : step.releases) values[value] = Tensor();
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].combiner != nullptr) continue;
      const Tensor& block = outputs[i].blocks.emplace_back(values[outputs_[i]]);
      outputs[i].rows += block.dim(RowAxisOf(graph_->type(outputs_[i]).shape));
    }
  }
  return outputs;
}

absl::StatusOr<std::vector<PassOutput>> RowPass::Run(
    absl::Span<const Tensor> locals, PartitionSource& source,
    const PassOptions& options) const {
  ASSIGN_OR_RETURN(Outputs none, EmptyOutputs(options));
  return Resume(std::move(none), locals, source, options);
}

absl::StatusOr<RowPass::Outputs> RowPass::Resume(
    Outputs totals, absl::Span<const Tensor> locals, PartitionSource& source,
    const PassOptions& options) const {
  Pipeline pipeline(options.pool);
  PassCosts::Stopwatch stopwatch(options.costs);
  // All leaves are read together, so the first takes the time.
  auto read = [&] {
    stopwatch.Restart();
    absl::StatusOr<std::optional<Partition>> partition = source.Next();
    if (!leaves_.empty()) stopwatch.Charge(*leaves_[0]);
    return partition;
  };
  ASSIGN_OR_RETURN(std::optional<Partition> next, read());
  for (bool is_first = true; next || !pipeline.empty(); is_first = false) {
    if (!next || pipeline.full()) {
      ASSIGN_OR_RETURN(Outputs oldest, pipeline.Pop());
      RETURN_IF_ERROR(MergeOutputs(totals, std::move(oldest)));
      continue;
    }
    Partition partition = *std::move(next);
    ASSIGN_OR_RETURN(next, read());
    // Handing a small table to another thread would cost more than its work.
    pipeline.Push(
        [&, partition = std::move(partition)] {
          return RunPartition(locals, partition, options);
        },
        /*run_here=*/is_first && !next);
  }
  for (size_t i = 0; i < totals.size(); ++i) {
    if (SiteCombiner* whole = AsSiteCombiner(totals[i].combiner.get())) {
      const Node& node = graph_->ProducerOf(outputs_[i]);
      stopwatch.Restart();
      RETURN_IF_ERROR(
          WithDetail(whole->Close(options.stop), {.instruction = node.origin}));
      stopwatch.Charge(node);
    }
  }
  return totals;
}

absl::StatusOr<Tensor> JoinRows(const TensorType& type,
                                absl::Span<const Tensor> parts) {
  const int axis = RowAxisOf(type.shape);
  Shape shape = type.shape;
  for (const Tensor& part : parts) {
    if (part.rank() != type.rank()) return MalformedStateError();
    shape[axis] = part.dim(axis);
    if (part.dtype() != type.dtype || part.shape() != shape) {
      return MalformedStateError();
    }
  }
  if (!parts.empty()) return Concatenate(parts, axis);
  shape[axis] = 0;
  return Tensor::Allocate(type.dtype, std::move(shape));
}

}  // namespace insitu
