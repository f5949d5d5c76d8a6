#include "common/program/lowered_program.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"
#include "common/ops/lazy_table.h"
#include "common/ops/movable.h"
#include "common/ops/pooled_schema.h"
#include "common/ops/shape_rules.h"
#include "common/ops/times.h"
#include "common/program/breakpoint.h"
#include "common/program/id_table.h"
#include "common/program/instruction.h"
#include "common/program/movable_operands.h"
#include "common/program/sink.h"

namespace insitu {
namespace {

class ProgramLowerer {
 public:
  ProgramLowerer(Lowering& lowering, InstructionLowerer lower,
                 const Constants& constants)
      : lowering_(lowering),
        lower_(lower),
        movable_(lowering, constants.row_counts) {}

  ValueId wanted_count() const { return movable_.wanted_count(); }
  std::vector<LoweredBreakpoint> TakeBreakpoints() {
    return std::move(breakpoints_);
  }

  absl::Status AddConstants(const v1::Program& program,
                            const Constants& constants) {
    std::vector<ValueId> parameters;
    for (const Value& value : constants.slots) {
      const auto* tensor = value.As<Tensor>();
      parameters.push_back(tensor == nullptr
                               ? kNone
                               : lowering_.graph().AddParameter(
                                     {tensor->dtype(), tensor->shape()}));
    }
    for (int i = 0; i < program.constants_size(); ++i) {
      const v1::Constant& constant = program.constants(i);
      const int slot = constants.slot_of[i];
      const Operand operand = {parameters[slot], constant.weak()};
      if (operand.weak && !CanBeWeak(operand)) {
        return PlanError(
            "a weak constant must be an int64, uint64 or float64 "
            "scalar");
      }
      RETURN_IF_ERROR(ids_.Define(constant.id(), {operand, slot, kNone}));
    }
    return absl::OkStatus();
  }

  absl::Status AddInstruction(const v1::Instruction& instruction,
                              int position) {
    const bool is_breakpoint = IsBreakpoint(instruction);
    if (!is_breakpoint && instruction.type() != v1::CONTROL_PROGRAM &&
        instruction.type() != v1::FEDERATED &&
        instruction.type() != v1::SPARK) {
      return PlanError(
          "only CONTROL_PROGRAM, FEDERATED and SPARK instructions can "
          "run; leave `type` for the planner to set");
    }
    Operands inputs;
    for (uint64_t id : instruction.inputs()) {
      ASSIGN_OR_RETURN(const Defined input, ids_.Find(id));
      if (input.IsOpaque()) {
        return PlanError("takes tensors, not other kinds of value");
      }
      inputs.push_back(input.operand);
    }
    if (is_breakpoint) {
      ASSIGN_OR_RETURN(
          breakpoints_.emplace_back(),
          LowerBreakpoint(lowering_.graph(), instruction, inputs, position));
      if (instruction.outputs().empty()) return absl::OkStatus();
      return ids_.Define(instruction.outputs(0), {inputs[0], kNone, position});
    }
    lowering_.graph().SetOrigin(position);
    ASSIGN_OR_RETURN(const Operands outputs, Apply(instruction, inputs));
    if (std::ssize(outputs) != instruction.outputs_size()) {
      return PlanError("has ", outputs.size(), " output(s), not ",
                       instruction.outputs_size());
    }
    for (int i = 0; i < instruction.outputs_size(); ++i) {
      RETURN_IF_ERROR(
          ids_.Define(instruction.outputs(i), {outputs[i], kNone, position}));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<ProgramOutput> Output(uint64_t id, Wanted wanted,
                                       bool has_sink) {
    ASSIGN_OR_RETURN(const Defined output, ids_.Find(id));
    if (output.IsOpaque()) return ConstantSlot{output.slot};
    lowering_.graph().SetOrigin(output.instruction);
    if (output.operand.time_kind) {
      if (has_sink) return PlanError("dates are kept only as a table's column");
      return TimesAsTable(lowering_, output.operand);
    }
    if (output.operand.table == nullptr) {
      return has_sink ? output.operand.value : Returned(output.operand.value);
    }
    if (wanted == Wanted::kTypes) return output.operand.table->Outline();
    auto columns = output.operand.table->Materialize(lowering_);
    RETURN_IF_ERROR(
        WithDetail(columns.status(), {.instruction = output.instruction}));
    return *std::move(columns);
  }

 private:
  struct Defined {
    Operand operand;
    int slot;         // For a constant.
    int instruction;  // For anything else.

    bool IsOpaque() const { return slot != kNone && operand.value == kNone; }
  };

  // Movable rows of a known number are gathered, which gives the result a whole
  // shape and a size that the planner can check.
  ValueId Returned(ValueId value) {
    Graph& graph = lowering_.graph();
    if (!graph.IsMovable(value)) return value;
    // A scattered array goes back as it is kept, whatever its size.
    const Node& producer = graph.ProducerOf(value);
    if (producer.IsLeaf() && !producer.inputs.empty())
      return producer.inputs[0];
    const Shape& shape = graph.type(value).shape;
    const std::optional<int64_t> rows =
        KnownLength(graph, shape[RowAxisOf(shape)]);
    return rows ? graph.AddGather(value, *rows) : value;
  }

  // An op that fails on a text column may fail because of the sites' files.
  absl::StatusOr<Operands> Apply(const v1::Instruction& instruction,
                                 const Operands& inputs) {
    auto outputs = movable_.Apply(inputs, [&](const Operands& arranged) {
      return lower_(lowering_, instruction, arranged,
                    instruction.outputs_size());
    });
    const auto text = std::ranges::find_if(inputs, [&](const Operand& input) {
      return !input.text_column.empty() &&
             !lowering_.graph().IsMovable(input.value);
    });
    if (!absl::IsInvalidArgument(outputs.status()) || text == inputs.end() ||
        !DetailOf(outputs.status()).rule.empty()) {
      return outputs;
    }
    const Graph& graph = lowering_.graph();
    Strings sites;
    for (const auto& site :
         graph.sources()[graph.SourceOf(text->value)].sites) {
      sites.push_back(site.name);
    }
    return WithDetail(
        PlanError(outputs.status().message(), ". Column `", text->text_column,
                  "` holds text at ", absl::StrJoin(sites, ", "), kTextHint,
                  kDeclareHint),
        {.sites = sites});
  }

  bool CanBeWeak(const Operand& operand) const {
    if (operand.value == kNone) return false;
    const TensorType type = lowering_.type(operand);
    return type.rank() == 0 &&
           CheckDType(type.dtype,
                      {DType::kInt64, DType::kUint64, DType::kFloat64})
               .ok();
  }

  Lowering& lowering_;
  const InstructionLowerer lower_;
  MovableOperands movable_;
  IdTable<Defined> ids_;
  std::vector<LoweredBreakpoint> breakpoints_;
};

absl::StatusOr<Value> AssembleTable(const std::vector<ColumnValues>& columns,
                                    absl::Span<const Tensor> values) {
  Table table;
  for (const ColumnValues& parts : columns) {
    Column& column = table.columns.emplace_back(parts.schema);
    column.values = values[parts.values];
    if (column.values.dtype() == DType::kBool) {
      ASSIGN_OR_RETURN(const Tensor flags, column.values.Contiguous());
      ASSIGN_OR_RETURN(column.values,
                       Tensor::Allocate(DType::kInt64, flags.shape()));
      std::ranges::copy(flags.elements<bool>(),
                        column.values.mutable_data<int64_t>());
    }
    ASSIGN_OR_RETURN(column.missing,
                     parts.missing == kNone
                         ? Tensor::Zeros(DType::kBool, column.values.shape())
                         : values[parts.missing]);
  }
  return table;
}

}  // namespace

std::vector<ValueId> LoweredProgram::OutputValues() const {
  std::vector<ValueId> values;
  for (const ProgramOutput& output : outputs) {
    if (const auto* value = std::get_if<ValueId>(&output)) {
      values.push_back(*value);
    }
    if (const auto* columns = std::get_if<std::vector<ColumnValues>>(&output)) {
      for (const ColumnValues& column : *columns) {
        values.push_back(column.values);
        if (column.missing != kNone) values.push_back(column.missing);
      }
    }
  }
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

absl::StatusOr<std::vector<Value>> LoweredProgram::Assemble(
    absl::Span<const Tensor> values, const Constants& constants) const {
  std::vector<Value> results;
  for (const ProgramOutput& output : outputs) {
    if (const auto* value = std::get_if<ValueId>(&output)) {
      results.emplace_back(values[*value]);
    } else if (const auto* constant = std::get_if<ConstantSlot>(&output)) {
      results.push_back(constants.slots[constant->slot]);
    } else {
      ASSIGN_OR_RETURN(
          results.emplace_back(),
          AssembleTable(std::get<std::vector<ColumnValues>>(output), values));
    }
  }
  return results;
}

absl::StatusOr<Operands> LowerOwnOp(Lowering& lowering,
                                    const v1::Instruction& instruction,
                                    const Operands& inputs,
                                    int /*output_count*/) {
  ASSIGN_OR_RETURN(const DecodedCall call, DecodeCall(instruction));
  return lowering.Apply(*call.op, inputs, call.attributes);
}

absl::StatusOr<LoweredProgram> LowerProgram(const v1::Program& program,
                                            const Constants& constants,
                                            SourceResolver resolver,
                                            Wanted wanted,
                                            const OpLibrary& library,
                                            const StopToken* stop) {
  if (program.format_version() > kProgramFormatVersion) {
    return PlanError("the program has format version ",
                     program.format_version(), "; this build reads up to ",
                     kProgramFormatVersion);
  }
  if (program.instructions_size() > kMaxInstructions) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "a program may have at most ", kMaxInstructions, " instructions"));
  }
  LoweredProgram lowered;
  lowered.graph.SetStop(stop);
  for (const ModelRef& model : constants.models) lowered.graph.AddModel(model);
  // A declared parameter's value must not decide a shape, or go into a model.
  std::vector<std::optional<Tensor>> literals;
  for (size_t slot = 0; slot < constants.slots.size(); ++slot) {
    const auto* tensor = constants.slots[slot].As<Tensor>();
    if (tensor == nullptr) continue;
    lowered.parameter_names.push_back(constants.names[slot]);
    literals.emplace_back();
    if (constants.names[slot].empty()) literals.back() = *tensor;
  }
  Lowering lowering(lowered.graph, std::move(resolver), std::move(literals),
                    library.make_model);
  lowering.pool_data() = constants.pool_data;
  ProgramLowerer lowerer(lowering, library.lower, constants);
  RETURN_IF_ERROR(lowerer.AddConstants(program, constants));
  for (int i = 0; i < program.instructions_size(); ++i) {
    const absl::Status added =
        lowerer.AddInstruction(program.instructions(i), i);
    lowered.only_counts = lowerer.wanted_count() != kNone;
    if (lowered.only_counts) break;
    RETURN_IF_ERROR(WithDetail(added, {.instruction = i}));
  }
  if (lowered.only_counts) {
    lowered.outputs = {lowerer.wanted_count()};
  } else {
    for (uint64_t id : program.outputs()) {
      ASSIGN_OR_RETURN(lowered.outputs.emplace_back(),
                       lowerer.Output(id, wanted, program.has_sink()));
    }
    if (program.has_sink() && wanted == Wanted::kResults) {
      RETURN_IF_ERROR(LowerSink(program.sink(), lowering, lowered));
    }
  }
  lowered.breakpoints = lowerer.TakeBreakpoints();
  lowered.depends_on_constants = lowering.has_read_parameters();
  lowered.graph.SetStop(nullptr);
  return lowered;
}

}  // namespace insitu
