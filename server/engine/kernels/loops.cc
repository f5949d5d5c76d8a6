#include "server/engine/kernels/loops.h"

#include "common/base/errors.h"

namespace insitu {

absl::StatusOr<Tensors> RunElementwise(const KernelCall& call, InnerLoop loop) {
  if (loop == nullptr) {
    return absl::InternalError("there is no kernel for this element type");
  }
  ASSIGN_OR_RETURN(Tensor output, call.AllocateOutput());
  const size_t count = call.inputs.size();
  Stretch stretch = {.output = output.mutable_data<std::byte>(),
                     .length = output.size()};

  // Most calls are one stretch: each input is like the output, or a scalar.
  bool is_flat = true;
  for (size_t i = 0; i < count; ++i) {
    const Tensor& input = call.inputs[i];
    const bool is_whole = input.size() == stretch.length;
    is_flat &= is_whole ? input.IsContiguous() : input.size() == 1;
    stretch.inputs[i] = input.data<std::byte>();
    stretch.steps[i] = is_whole ? 1 : 0;
  }
  if (is_flat) {
    if (stretch.length > 0) loop(stretch);
    return OneOutput(std::move(output));
  }

  std::array<Tensor, Stretch::kMaxInputs> views;
  std::array<int64_t, Stretch::kMaxInputs> sizes = {};
  for (size_t i = 0; i < views.size(); ++i) {
    views[i] = i < count ? call.inputs[i].BroadcastTo(output.shape()) : output;
    sizes[i] = SizeOf(views[i].dtype());
  }
  const int64_t output_size = SizeOf(output.dtype());
  ForEachRun({&views[0], &views[1], &views[2], &output},
             [&](Dims offsets, Dims steps, int64_t length) {
               for (size_t i = 0; i < count; ++i) {
                 stretch.inputs[i] =
                     views[i].data<std::byte>() + offsets[i] * sizes[i];
                 stretch.steps[i] = steps[i];
               }
               stretch.output = output.mutable_data<std::byte>() +
                                offsets.back() * output_size;
               stretch.length = length;
               loop(stretch);
             });
  return OneOutput(std::move(output));
}

}  // namespace insitu
