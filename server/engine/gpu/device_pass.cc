#include "server/engine/gpu/device_pass.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <utility>

#include "common/base/errors.h"
#include "server/engine/pass_costs.h"

namespace insitu {
namespace {

using PassStep = RowPass::Step;

bool HasRows(const Graph& graph, ValueId value) {
  return graph.PlacementOf(value) == Placement::kSharded;
}

int RowAxisOfValue(const Graph& graph, ValueId value) {
  return RowAxisOf(graph.type(value).shape);
}

int64_t BytesPerRow(const Graph& graph, ValueId value) {
  if (!HasRows(graph, value)) return 0;
  const TensorType& type = graph.type(value);
  return ElementCount(type.shape) * SizeOf(type.dtype);
}

bool ReadsOnlyLength(const Node& node) {
  return node.rule.kind == AxisRule::Kind::kExtent;
}

int64_t ElementsReadPerRow(const Graph& graph, const Node& node) {
  int64_t elements = 0;
  for (ValueId input : node.inputs) {
    if (!HasRows(graph, input)) continue;
    elements += ElementCount(graph.type(input).shape);
  }
  return elements;
}

int64_t RowsThatFit(int64_t bytes, int64_t row_bytes) {
  const int64_t rows = bytes / std::max<int64_t>(row_bytes, 1);
  return static_cast<int64_t>(std::bit_floor(std::max<uint64_t>(rows, 1)));
}

}  // namespace

// One leaf's tensors in a batch.
struct DevicePass::BatchLeaf {
  std::vector<Tensor> parts;
  std::optional<DeviceArray> resident;

  absl::StatusOr<Tensor> OnHost(int64_t start, int64_t rows) const {
    std::vector<Tensor> slices;
    for (const Tensor& part : parts) {
      const int64_t from = std::max<int64_t>(start, 0);
      const int64_t to = std::min(start + rows, part.dim(0));
      if (from < to) slices.push_back(part.Sliced(0, from, to - from));
      start -= part.dim(0);
    }
    if (slices.size() == 1) return slices[0];
    return Concatenate(slices, 0);
  }
};

// Consecutive rows of a batch on their way through the steps.
class DevicePass::Block {
 public:
  Block(DevicePass& run, std::vector<BatchLeaf>& leaves, int64_t start,
        int64_t rows)
      : run_(run),
        graph_(run.pass_.graph()),
        device_(run.means_.device),
        leaves_(leaves),
        start_(start),
        rows_(rows) {}

  absl::Status Run(std::vector<PassOutput>& outputs, NodeCosts& costs) {
    const std::vector<PassStep>& steps = run_.pass_.steps();
    for (size_t i = 0; i < steps.size(); ++i) {
      const auto began = std::chrono::steady_clock::now();
      const Node& node = *steps[i].node;
      RETURN_IF_ERROR(RunStep(steps[i], run_.kernels_[i], outputs));
      if (run_.options_.costs != nullptr) {
        RETURN_IF_ERROR(FromDevice(device_.Synchronize()));
        costs[&node].time_ns +=
            std::chrono::nanoseconds(std::chrono::steady_clock::now() - began)
                .count();
        costs[&node].rows += node.ReducesRows()
                                 ? RowsOfInputs(node)
                                 : slots_.at(node.outputs[0]).rows;
      }
      for (ValueId value : steps[i].releases) slots_.erase(value);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].combiner != nullptr) continue;
      const ValueId value = run_.pass_.outputs()[i];
      ASSIGN_OR_RETURN(outputs[i].blocks.emplace_back(), OnHost(value));
      outputs[i].rows += slots_.at(value).rows;
    }
    return absl::OkStatus();
  }

 private:
  // A sharded value. It is copied to the other side when it is needed there.
  struct Slot {
    int64_t rows = 0;
    BatchLeaf* leaf = nullptr;
    std::optional<Tensor> host;
    std::optional<DeviceArray> device;
  };

  absl::Status RunStep(const PassStep& step, const DeviceKernel* kernel,
                       std::vector<PassOutput>& outputs) {
    if (step.read != kNone) {
      slots_[step.node->outputs[0]] = {rows_, &leaves_[step.read]};
      return absl::OkStatus();
    }
    return kernel != nullptr ? RunOnDevice(step, *kernel, outputs)
                             : RunOnHost(step, outputs);
  }

  int64_t RowsOfInputs(const Node& node) const {
    const auto sharded = std::ranges::find_if(
        node.inputs, [&](ValueId input) { return slots_.contains(input); });
    return slots_.at(*sharded).rows;
  }

  absl::StatusOr<DeviceArray> OnDevice(ValueId value) {
    if (!HasRows(graph_, value)) {
      auto& uploaded = run_.uploaded_locals_;
      if (!uploaded.contains(value)) {
        ASSIGN_OR_RETURN(DeviceArray array,
                         DeviceArray::Upload(device_, {run_.locals_[value]}));
        uploaded.emplace(value, std::move(array));
      }
      return uploaded.at(value);
    }
    Slot& slot = slots_.at(value);
    if (slot.device) return *slot.device;
    if (slot.leaf == nullptr) {
      ASSIGN_OR_RETURN(const Tensor tensor, OnHost(value));
      ASSIGN_OR_RETURN(DeviceArray array,
                       DeviceArray::Upload(device_, {tensor}));
      return slot.device.emplace(std::move(array));
    }
    std::optional<DeviceArray>& resident = slot.leaf->resident;
    if (!resident) {
      ASSIGN_OR_RETURN(DeviceArray array,
                       run_.means_.inputs.Get(slot.leaf->parts));
      resident.emplace(std::move(array));
    }
    return resident->Sliced(0, start_, rows_);
  }

  absl::StatusOr<Tensor> OnHost(ValueId value) {
    Slot& slot = slots_.at(value);
    if (slot.host) return *slot.host;
    ASSIGN_OR_RETURN(Tensor tensor, slot.device
                                        ? slot.device->Download()
                                        : slot.leaf->OnHost(start_, rows_));
    return slot.host.emplace(std::move(tensor));
  }

  // Has the value's type and shape, and none of its elements.
  absl::StatusOr<Tensor> StandIn(ValueId value) const {
    TensorType type = graph_.type(value);
    type.shape[RowAxisOf(type.shape)] = slots_.at(value).rows;
    ASSIGN_OR_RETURN(const Tensor element, Tensor::Zeros(type.dtype, {}));
    return element.BroadcastTo(type.shape);
  }

  absl::Status RunOnDevice(const PassStep& step, const DeviceKernel& kernel,
                           std::vector<PassOutput>& outputs) {
    const Node& node = *step.node;
    DeviceArrays inputs;
    for (size_t i = 0; i < kernel.ArrayCount(node); ++i) {
      ASSIGN_OR_RETURN(DeviceArray input, OnDevice(node.inputs[i]));
      inputs.push_back(std::move(input));
    }
    const DeviceCall call = {device_, graph_, node, inputs, run_.locals_};
    if (step.output != kNone)
      return Accumulate(call, kernel, outputs[step.output]);
    ASSIGN_OR_RETURN(const DeviceArrays results, kernel.run(call));
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId output = node.outputs[i];
      slots_[output] = {.rows = results[i].dim(RowAxisOfValue(graph_, output)),
                        .device = results[i]};
    }
    return absl::OkStatus();
  }

  absl::Status Accumulate(const DeviceCall& call, const DeviceKernel& kernel,
                          PassOutput& output) const {
    const int64_t rows = RowsOfInputs(call.node);
    if (rows == 0) return absl::OkStatus();
    output.rows += rows;
    RETURN_IF_ERROR(output.support.CountWith(
        [&](SupportCounters::Test test, int operand, int64_t threshold) {
          return CountSupportOnDevice(call, test, operand, threshold);
        }));
    ASSIGN_OR_RETURN(const Tensors state, kernel.state(call));
    return output.combiner->Merge(state);
  }

  // In the CPU's own blocks, by which a model's memory is bounded.
  absl::Status RunOnHost(const PassStep& step,
                         std::vector<PassOutput>& outputs) {
    const Node& node = *step.node;
    std::vector<std::pair<ValueId, Tensor>> sharded;
    for (ValueId input : node.inputs) {
      if (!HasRows(graph_, input)) continue;
      ASSIGN_OR_RETURN(Tensor whole,
                       ReadsOnlyLength(node) ? StandIn(input) : OnHost(input));
      sharded.emplace_back(input, std::move(whole));
    }
    if (scratch_.empty()) {
      scratch_.assign(run_.locals_.begin(), run_.locals_.end());
    }
    const StopToken* const stop = run_.options_.stop;
    const int64_t rows = RowsOfInputs(node);
    const int64_t length = run_.pass_.block_rows();
    std::vector<std::vector<Tensor>> parts(
        step.output == kNone ? node.outputs.size() : 0);
    for (int64_t start = 0; start < rows; start += length) {
      if (stop != nullptr) {
        RETURN_IF_ERROR(stop->Check());
      }
      for (const auto& [input, whole] : sharded) {
        scratch_[input] = whole.Sliced(RowAxisOfValue(graph_, input), start,
                                       std::min(length, rows - start));
      }
      RETURN_IF_ERROR(
          WithDetail(run_.pass_.RunStep(step, scratch_, outputs, stop),
                     {.instruction = node.origin}));
      for (size_t i = 0; i < parts.size(); ++i) {
        parts[i].push_back(std::exchange(scratch_[node.outputs[i]], {}));
      }
    }
    for (const auto& [input, whole] : sharded) scratch_[input] = {};
    for (size_t i = 0; i < parts.size(); ++i) {
      const ValueId output = node.outputs[i];
      ASSIGN_OR_RETURN(const Tensor joined,
                       JoinRows(graph_.type(output), parts[i]));
      slots_[output] = {.rows = joined.dim(RowAxisOfValue(graph_, output)),
                        .host = joined};
    }
    return absl::OkStatus();
  }

  DevicePass& run_;
  const Graph& graph_;
  device::Device& device_;
  std::vector<BatchLeaf>& leaves_;
  const int64_t start_;
  const int64_t rows_;
  absl::flat_hash_map<ValueId, Slot> slots_;
  std::vector<Tensor> scratch_;  // The values as RowPass::RunStep takes them.
};

DevicePass::DevicePass(const DeviceMeans& means, const RowPass& pass,
                       absl::Span<const Tensor> locals,
                       const PassOptions& options)
    : means_(means), pass_(pass), locals_(locals), options_(options) {
  const Graph& graph = pass.graph();
  int64_t leaf_bytes = 0;
  int64_t live_bytes = 0;
  int64_t peak_bytes = 0;
  for (const PassStep& step : pass.steps()) {
    const Node& node = *step.node;
    const DeviceKernel* kernel =
        kernels_.emplace_back(FindDeviceKernel(means.backend, graph, node));
    if (node.IsLeaf()) {
      leaf_bytes += BytesPerRow(graph, node.outputs[0]);
    } else if (kernel == nullptr && !ReadsOnlyLength(node)) {
      work_.on_host += ElementsReadPerRow(graph, node);
    } else if (kernel != nullptr && !kernel->is_view) {
      work_.on_device += ElementsReadPerRow(graph, node);
    }
    // A leaf counts here too, for the copy of it that a kernel may make.
    for (ValueId made : node.outputs) live_bytes += BytesPerRow(graph, made);
    peak_bytes = std::max(peak_bytes, live_bytes);
    for (ValueId gone : step.releases) live_bytes -= BytesPerRow(graph, gone);
  }
  batch_rows_ = RowsThatFit(means.batch_bytes, leaf_bytes);
  block_rows_ = RowsThatFit(2 * means.batch_bytes, peak_bytes);
}

std::vector<const Node*> DevicePass::nodes() const {
  std::vector<const Node*> nodes;
  for (size_t i = 0; i < kernels_.size(); ++i) {
    if (kernels_[i] != nullptr) nodes.push_back(pass_.steps()[i].node);
  }
  return nodes;
}

absl::StatusOr<std::vector<PassOutput>> DevicePass::Run(
    absl::Span<const Partition> batch) {
  std::vector<BatchLeaf> leaves(pass_.leaves().size());
  int64_t rows = 0;
  for (const Partition& partition : batch) {
    rows += partition.rows;
    for (size_t i = 0; i < leaves.size(); ++i) {
      leaves[i].parts.push_back(partition.reads[i]);
    }
  }
  ASSIGN_OR_RETURN(std::vector<PassOutput> outputs,
                   pass_.EmptyOutputs(options_));
  NodeCosts costs;
  for (int64_t start = 0; start < rows; start += block_rows_) {
    if (options_.stop != nullptr) {
      RETURN_IF_ERROR(options_.stop->Check());
    }
    Block block(*this, leaves, start, std::min(block_rows_, rows - start));
    RETURN_IF_ERROR(block.Run(outputs, costs));
  }
  if (options_.costs != nullptr) options_.costs->Add(costs);
  return outputs;
}

}  // namespace insitu
