#include "server/engine/kernel.h"

#include <algorithm>
#include <new>
#include <string>

#include "absl/base/no_destructor.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

TensorTypes TypesOf(const Graph& graph, const std::vector<ValueId>& values) {
  TensorTypes types;
  for (ValueId value : values) types.push_back(graph.type(value));
  return types;
}

absl::Status NoKernelError(const Node& node) {
  return absl::InternalError(
      absl::StrCat("there is no kernel for `", node.op->name, "`"));
}

// The length of the row axis in a sharded node's inputs.
int64_t BlockRows(const Node& node, absl::Span<const Tensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int axis = node.rule.aligned[i];
    if (axis != AxisRule::kNoAxis) return inputs[i].dim(axis);
  }
  return 0;
}

// Tensor::Allocate cannot foresee the characters that a kernel copies.
absl::Status CheckRoomForText(const TensorType& output,
                              absl::Span<const Tensor> inputs) {
  if (output.dtype != DType::kString) return absl::OkStatus();
  int64_t longest = 1;
  for (const Tensor& input : inputs) {
    if (input.dtype() != DType::kString) continue;
    ForEachRun({&input}, [&](Dims offsets, Dims steps, int64_t length) {
      const std::string* text = input.data<std::string>() + offsets[0];
      for (int64_t i = 0; i < length; ++i) {
        longest = std::max(longest, std::ssize(text[i * steps[0]]));
      }
    });
  }
  return ElementCount(output.shape) <= Tensor::SpareBytes() / 4 / longest
             ? absl::OkStatus()
             : OutOfMemoryError();
}

}  // namespace

const Kernel* FindKernel(const OpDef& op) {
  static const absl::NoDestructor<KernelTable> kKernels([] {
    KernelTable kernels;
    AddElementwiseKernels(kernels);
    AddConversionKernels(kernels);
    AddSumKernels(kernels);
    AddExtremeKernels(kernels);
    AddLayoutKernels(kernels);
    AddMatmulKernel(kernels);
    AddFactorisationKernels(kernels);
    AddGroupKernel(kernels);
    AddCellKernels(kernels);
    AddColumnKernels(kernels);
    AddQrKernels(kernels);
    AddQuantileKernels(kernels);
    AddSurvivalKernels(kernels);
    AddClusterKernels(kernels);
    AddModelKernel(kernels);
    AddPoolKernels(kernels);
    AddNumericsKernels(kernels);
    return kernels;
  }());
  auto found = kKernels->find(op.name);
  return found == kKernels->end() ? nullptr : &found->second;
}

TensorTypes InputTypes(const Graph& graph, const Node& node) {
  return TypesOf(graph, node.inputs);
}

absl::StatusOr<Tensors> RunKernel(const Graph& graph, const Node& node,
                                  absl::Span<const Tensor> inputs,
                                  const StopToken* stop) {
  const Kernel* kernel = FindKernel(*node.op);
  if (kernel == nullptr) return NoKernelError(node);
  TensorTypes outputs = TypesOf(graph, node.outputs);
  if (node.row_set != kNone) {
    for (TensorType& type : outputs) {
      type.shape[RowAxisOf(type.shape)] = BlockRows(node, inputs);
    }
  }
  if (kernel->run != nullptr) {
    RETURN_IF_ERROR(CheckRoomForText(outputs[0], inputs));
    try {
      return kernel->run({node.attributes, inputs, outputs, graph, node, stop});
    } catch (const std::bad_alloc&) {
      return OutOfMemoryError();
    }
  }
  TensorTypes types;
  for (const Tensor& input : inputs) {
    types.push_back({input.dtype(), input.shape()});
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Combiner> combiner,
                   kernel->combiner({node.attributes, types}, outputs));
  RETURN_IF_ERROR(combiner->Accumulate(inputs));
  return combiner->Finalize();
}

absl::StatusOr<std::unique_ptr<Combiner>> MakeCombiner(const Graph& graph,
                                                       const Node& node) {
  const Kernel* kernel = FindKernel(*node.op);
  if (kernel == nullptr || kernel->combiner == nullptr) {
    return NoKernelError(node);
  }
  return kernel->combiner({node.attributes, TypesOf(graph, node.inputs)},
                          TypesOf(graph, node.outputs));
}

absl::StatusOr<Tensors> OneOutput(absl::StatusOr<Tensor> result) {
  RETURN_IF_ERROR(result.status());
  Tensors outputs;
  outputs.push_back(*std::move(result));
  return outputs;
}

}  // namespace insitu
