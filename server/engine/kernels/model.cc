// Hands whole local values, or a block of rows, to a model.
#include "common/base/errors.h"
#include "server/engine/kernel.h"

namespace insitu {
namespace {

// ONNX Runtime's messages quote indices, shapes and text. Ours, about time,
// memory, cancellation and the stored file, are fixed.
absl::Status WithoutRowContents(const absl::Status& error) {
  if (absl::IsCancelled(error) || absl::IsDeadlineExceeded(error) ||
      absl::IsResourceExhausted(error) || absl::IsAborted(error)) {
    return error;
  }
  return DataError(
      "the model failed on the site's rows. The reason may quote them, so not "
      "even the site's log has it. Look for values that the model cannot take, "
      "such as a missing cell or an index out of range");
}

absl::StatusOr<Tensors> RunModel(const KernelCall& call) {
  const bool has_rows = call.node.row_set != kNone;
  std::string_view dataset;
  if (has_rows) {
    dataset =
        call.graph.sources()[call.graph.SourceOf(call.node.outputs[0])].dataset;
    const Shape& first = call.graph.type(call.node.outputs[0]).shape;
    if (call.outputs[0].shape[RowAxisOf(first)] == 0) {
      Tensors empty;
      for (int i = 0; i < std::ssize(call.outputs); ++i) {
        ASSIGN_OR_RETURN(empty.emplace_back(), call.AllocateOutput(i));
      }
      return empty;
    }
  }
  const StopToken never;
  const auto outputs =
      call.node.model->Run({InputTypes(call.graph, call.node),
                            call.attributes.Get<bool>("row_by_row"), dataset},
                           call.inputs, call.stop ? *call.stop : never);
  if (outputs.ok()) return Tensors(outputs->begin(), outputs->end());
  const bool is_at_site =
      has_rows && call.graph.MovableRowsOf(call.node.row_set) == nullptr;
  return is_at_site ? WithoutRowContents(outputs.status()) : outputs.status();
}

}  // namespace

void AddModelKernel(KernelTable& kernels) { kernels["model"] = {RunModel}; }

}  // namespace insitu
