#include "common/program/program_builder.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "common/base/errors.h"
#include "common/base/utf8.h"
#include "common/program/instruction.h"
#include "common/program/lowered_program.h"
#include "common/program/value_codec.h"

namespace insitu {

ProgramBuilder::ProgramBuilder(v1::Program start) : program_(std::move(start)) {
  auto pass = [&](uint64_t id) { next_id_ = std::max(next_id_, id + 1); };
  for (const v1::Constant& constant : program_.constants()) pass(constant.id());
  for (const v1::Instruction& instruction : program_.instructions()) {
    std::ranges::for_each(instruction.inputs(), pass);
    std::ranges::for_each(instruction.outputs(), pass);
  }
  std::ranges::for_each(program_.outputs(), pass);
}

ProgramBuilder::Ref ProgramBuilder::Placeholder(bool weak) {
  v1::Constant& constant = *program_.add_constants();
  constant.set_id(next_id_++);
  constant.set_weak(weak);
  return {constant.id()};
}

ProgramBuilder::Ref ProgramBuilder::AddConstant(const Value& value, bool weak) {
  const Ref constant = Placeholder(weak);
  ValueWriter inline_writer(std::numeric_limits<int64_t>::max());
  first_error_.Update(inline_writer.Add(
      value, *program_.mutable_constants()->rbegin()->mutable_value()));
  return constant;
}

ProgramBuilder::Ref ProgramBuilder::Constant(const Value& value) {
  return AddConstant(value, /*weak=*/false);
}

ProgramBuilder::Ref ProgramBuilder::Integer(int64_t value) {
  return AddConstant(Tensor::Scalar(value), /*weak=*/true);
}

ProgramBuilder::Ref ProgramBuilder::Float(double value) {
  return AddConstant(Tensor::Scalar(value), /*weak=*/true);
}

std::string ProgramBuilder::AddLocation(std::source_location where) {
  v1::GraphDebugInfo& info = *program_.mutable_debug_info();
  const auto file =
      static_cast<int>(std::ranges::find(info.files(), where.file_name()) -
                       info.files().begin());
  if (file == info.files_size()) info.add_files(where.file_name());
  std::string key = absl::StrCat(file, ":", where.line(), ":", where.column());
  if (info.name_to_trace_id().contains(key)) return key;

  // Each trace has one frame, and shares its id.
  const uint64_t id = info.name_to_trace_id_size() + 1;
  (*info.mutable_name_to_trace_id())[key] = id;
  (*info.mutable_traces_by_id())[id].add_frame_id(id);
  v1::GraphDebugInfo::FileLineCol& frame = (*info.mutable_frames_by_id())[id];
  frame.set_file_index(file);
  frame.set_line(static_cast<int>(where.line()));
  frame.set_col(static_cast<int>(where.column()));
  frame.set_func(where.function_name());
  return key;
}

std::string ProgramBuilder::AddPlace(std::string_view name) {
  v1::GraphDebugInfo& info = *program_.mutable_debug_info();
  std::string key = AsUtf8(name);
  v1::GraphDebugInfo::StackTrace& trace = (*info.mutable_traces())[key];
  if (trace.file_line_cols().empty()) {
    trace.add_file_line_cols()->set_file_index(info.files_size());
    info.add_files(key);
  }
  return key;
}

void ProgramBuilder::AddModel(std::string_view sha256) {
  if (std::ranges::count(program_.models(), sha256) == 0) {
    program_.add_models(sha256);
  }
}

std::vector<ProgramBuilder::Ref> ProgramBuilder::Add(
    v1::Instruction instruction, absl::Span<const Ref> inputs,
    int output_count) {
  for (Ref input : inputs) instruction.add_inputs(input.id);
  std::vector<Ref> outputs(output_count);
  for (Ref& output : outputs) {
    output.id = next_id_++;
    instruction.add_outputs(output.id);
  }
  *program_.add_instructions() = std::move(instruction);
  return outputs;
}

std::vector<ProgramBuilder::Ref> ProgramBuilder::CallWithOutputs(
    int output_count, std::string_view op, absl::Span<const Ref> inputs,
    const Attributes& attributes, std::source_location where) {
  v1::Instruction instruction;
  EncodeCall(op, attributes, instruction);
  instruction.set_location(AddLocation(where));
  return Add(std::move(instruction), inputs, output_count);
}

ProgramBuilder::Ref ProgramBuilder::Call(std::string_view op,
                                         absl::Span<const Ref> inputs,
                                         const Attributes& attributes,
                                         std::source_location where) {
  return CallWithOutputs(1, op, inputs, attributes, where)[0];
}

absl::StatusOr<v1::Program> ProgramBuilder::Build(
    absl::Span<const Ref> outputs) const {
  RETURN_IF_ERROR(first_error_);
  v1::Program program = program_;
  if (program.format_version() == 0) {
    program.set_format_version(kProgramFormatVersion);
  }
  for (Ref output : outputs) program.add_outputs(output.id);
  return program;
}

}  // namespace insitu
