#include "server/coordinator/step_recording.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "common/base/errors.h"
#include "common/program/instruction.h"
#include "common/program/value_codec.h"

namespace insitu {

using procedures::Lazy;

StepRecording::StepRecording(v1::Program input, std::string location)
    : builder_(std::move(input)), location_(std::move(location)) {}

std::vector<Lazy> StepRecording::Call(int output_count, std::string_view op,
                                      const std::vector<Lazy>& inputs,
                                      const Attributes& attributes) {
  v1::Instruction instruction;
  EncodeCall(op, attributes, instruction);
  instruction.set_location(location_);
  std::vector<ProgramBuilder::Ref> refs;
  refs.reserve(inputs.size());
  for (const Lazy& input : inputs) refs.push_back({input.id});
  std::vector<Lazy> outputs;
  for (const ProgramBuilder::Ref output :
       builder_.Add(std::move(instruction), refs, output_count)) {
    outputs.push_back({this, output.id});
  }
  return outputs;
}

Lazy StepRecording::Literal(const Tensor& value, bool weak) {
  const uint64_t id = builder_.Constant(value).id;
  if (weak) weak_.push_back(id);
  return {this, id};
}

Lazy StepRecording::Parameter(std::string name, Shape shape) {
  const uint64_t id = builder_.Placeholder().id;
  parameters_[id] = {std::move(name), std::move(shape)};
  return {this, id};
}

absl::StatusOr<v1::Program> StepRecording::Cut(
    const std::vector<Lazy>& outputs) const {
  ASSIGN_OR_RETURN(v1::Program program, builder_.Build({}));
  program.clear_outputs();
  absl::flat_hash_set<uint64_t> needed;
  for (const Lazy& output : outputs) {
    program.add_outputs(output.id);
    needed.insert(output.id);
  }
  auto is_needed = [&](const v1::Instruction& instruction) {
    return std::ranges::any_of(instruction.outputs(), [&](uint64_t id) {
      return needed.contains(id);
    });
  };
  for (const v1::Instruction& instruction :
       std::views::reverse(program.instructions())) {
    if (!is_needed(instruction)) continue;
    needed.insert(instruction.inputs().begin(), instruction.inputs().end());
  }
  google::protobuf::erase_if(
      *program.mutable_instructions(),
      [&](const v1::Instruction& each) { return !is_needed(each); });
  google::protobuf::erase_if(
      *program.mutable_constants(),
      [&](const v1::Constant& each) { return !needed.contains(each.id()); });
  for (v1::Constant& constant : *program.mutable_constants()) {
    if (std::ranges::binary_search(weak_, constant.id())) {
      constant.set_weak(true);
    }
  }
  return program;
}

absl::Status StepRecording::Bind(const std::map<std::string, Tensor>* values,
                                 v1::Program& program) const {
  for (v1::Constant& constant : *program.mutable_constants()) {
    const auto found = parameters_.find(constant.id());
    if (found == parameters_.end()) continue;
    const auto& [name, shape] = found->second;
    Tensor value;
    if (values == nullptr) {
      ASSIGN_OR_RETURN(value, Tensor::Zeros(DType::kFloat64, shape));
    } else if (values->contains(name)) {
      value = values->at(name);
    }
    if (value.dtype() != DType::kFloat64 || value.shape() != shape) {
      return absl::InternalError(absl::StrCat(
          "the procedure gave its parameter `", name, "` no fitting value"));
    }
    // The analyst's program may have a parameter of the same name.
    constant.set_parameter("procedure." + name);
    constant.clear_value();
    RETURN_IF_ERROR(ValueWriter(std::numeric_limits<int64_t>::max())
                        .Add(value, *constant.mutable_value()));
  }
  return absl::OkStatus();
}

}  // namespace insitu
