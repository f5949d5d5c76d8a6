// How primitive ops run on the CPU. A kernel runs on its caller's thread, and
// may rely on its op's `infer` having accepted the call.
#ifndef SERVER_ENGINE_KERNEL_H_
#define SERVER_ENGINE_KERNEL_H_

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/ops/graph.h"
#include "common/ops/op_def.h"
#include "server/engine/combiner.h"

namespace insitu {

struct KernelCall {
  const Attributes& attributes;
  absl::Span<const Tensor> inputs;
  // With the row axis at the length that it has in the inputs.
  absl::Span<const TensorType> outputs;
  const Graph& graph;
  const Node& node;
  // For a kernel that may take long. May be null.
  const StopToken* stop = nullptr;

  absl::StatusOr<Tensor> AllocateOutput(int index = 0) const {
    return Tensor::Allocate(outputs[index].dtype, outputs[index].shape);
  }
};

using KernelFn = std::function<absl::StatusOr<Tensors>(const KernelCall&)>;
// The inputs' types may have a row axis; the outputs' have none.
using CombinerFactory = std::function<absl::StatusOr<std::unique_ptr<Combiner>>(
    const OpCall&, absl::Span<const TensorType> outputs)>;

struct Kernel {
  // If null, one combiner takes the whole input.
  KernelFn run;
  // For an op whose axis rule can be kReduce or kExtent.
  CombinerFactory combiner;
};

using KernelTable = absl::flat_hash_map<std::string_view, Kernel>;

// Null for an op that is not a primitive, or that reads a dataset.
const Kernel* FindKernel(const OpDef& op);

// Runs a node on whole local values, or on one block of its rows.
absl::StatusOr<Tensors> RunKernel(const Graph& graph, const Node& node,
                                  absl::Span<const Tensor> inputs,
                                  const StopToken* stop = nullptr);

// The types of the node's inputs in its graph, row axis included.
TensorTypes InputTypes(const Graph& graph, const Node& node);

// An empty state for a node that reduces rows.
absl::StatusOr<std::unique_ptr<Combiner>> MakeCombiner(const Graph& graph,
                                                       const Node& node);

// For a kernel with one output.
absl::StatusOr<Tensors> OneOutput(absl::StatusOr<Tensor> result);

// The families, one to a file in kernels/.
void AddElementwiseKernels(KernelTable& kernels);
void AddConversionKernels(KernelTable& kernels);
void AddSumKernels(KernelTable& kernels);
void AddExtremeKernels(KernelTable& kernels);
void AddLayoutKernels(KernelTable& kernels);
void AddMatmulKernel(KernelTable& kernels);
void AddFactorisationKernels(KernelTable& kernels);
void AddGroupKernel(KernelTable& kernels);
void AddCellKernels(KernelTable& kernels);
void AddColumnKernels(KernelTable& kernels);
void AddQrKernels(KernelTable& kernels);
void AddQuantileKernels(KernelTable& kernels);
void AddSurvivalKernels(KernelTable& kernels);
void AddClusterKernels(KernelTable& kernels);
void AddModelKernel(KernelTable& kernels);
void AddPoolKernels(KernelTable& kernels);
void AddNumericsKernels(KernelTable& kernels);

}  // namespace insitu

#endif  // SERVER_ENGINE_KERNEL_H_
