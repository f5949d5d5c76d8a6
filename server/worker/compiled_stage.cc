#include "server/worker/compiled_stage.h"

#include <algorithm>
#include <utility>

#include "common/base/errors.h"
#include "common/ops/catalogue.h"
#include "common/ops/movable.h"
#include "common/ops/shape_rules.h"
#include "common/program/compilation_key.h"
#include "common/program/id_table.h"
#include "common/program/instruction.h"
#include "common/program/type_proto.h"
#include "common/types/column_spelling.h"

namespace insitu {
namespace {

class SiteRows final : public StageRows {
 public:
  SiteRows(const std::string& site, const Schemas& schemas)
      : site_(site), schemas_(schemas) {}

  v1::InstructionType type() const override { return v1::FEDERATED; }
  const OpDef& leaf_op() const override { return ReadOp(); }

  absl::StatusOr<ValueId> AddLeaf(Graph& graph, const v1::Instruction&,
                                  const Attributes& attributes) override {
    const auto dataset = attributes.Get<std::string>("dataset");
    auto schema = schemas_.find(dataset);
    if (schema == schemas_.end()) {
      return PlanError("the request gives no version of `", dataset, "`");
    }
    ASSIGN_OR_RETURN(const ReadForm form,
                     ReadFormFromName(attributes.Get<std::string>("form")));
    return graph.AddRead(
        graph.AddSource({dataset, {{site_, schema->second}}}),
        AsSpelledIn(schema->second,
                    {form, attributes.Get<Strings>("columns")}));
  }

 private:
  const std::string& site_;
  const Schemas& schemas_;
};

class StageCompiler {
 public:
  StageCompiler(CompiledStage& compiled, StageRows& rows)
      : compiled_(compiled), graph_(compiled.graph), rows_(rows) {}

  absl::Status AddInput(const v1::Stage::Input& input) {
    ASSIGN_OR_RETURN(const TensorType type, StaticTensorType(input.type()));
    compiled_.input_types.push_back(type);
    return ids_.Define(input.id(), graph_.AddParameter(type));
  }

  absl::Status AddInstruction(const v1::Instruction& instruction) {
    ASSIGN_OR_RETURN(DecodedCall call, DecodeCall(instruction));
    std::vector<ValueId> values;
    for (uint64_t id : instruction.inputs()) {
      ASSIGN_OR_RETURN(values.emplace_back(), ids_.Find(id));
      // Or a sum could be worked on before the gate has checked it.
      if (graph_.PlacementOf(values.back()) == Placement::kPartial) {
        return RowAxisError("a site's partial result can only be released");
      }
    }
    if (call.op == &rows_.leaf_op()) {
      RETURN_IF_ERROR(CheckSignature(*call.op, values.size(), call.attributes));
      ASSIGN_OR_RETURN(values.emplace_back(),
                       rows_.AddLeaf(graph_, instruction, call.attributes));
    } else if (call.op->reads_dataset) {
      return PlanError("a pool worker has no datasets");
    } else {
      ASSIGN_OR_RETURN(values, graph_.AddNode(*call.op, std::move(values),
                                              std::move(call.attributes)));
    }
    if (graph_.PlacementOf(values[0]) == Placement::kLocal) {
      return PlanError("touches no rows, so it belongs in the coordinator");
    }
    if (instruction.type() != rows_.type()) {
      return RowAxisError(absl::StrCat("an instruction on these rows must be ",
                                       v1::InstructionType_Name(rows_.type())));
    }
    return DefineOutputs(instruction, values);
  }

  absl::Status AddPasses(const v1::Stage& stage) {
    std::map<int, std::map<ValueId, std::vector<int>>> positions_by_source;
    for (const v1::Stage::Output& output : stage.outputs()) {
      ASSIGN_OR_RETURN(const ValueId value, CheckedOutput(output));
      positions_by_source[graph_.SourceOf(value)][value].push_back(
          compiled_.output_count++);
    }
    for (auto& [source, asked] : positions_by_source) {
      std::vector<ValueId> values;
      std::vector<std::vector<int>> positions;
      for (auto& [value, places] : asked) {
        values.push_back(value);
        positions.push_back(std::move(places));
      }
      ASSIGN_OR_RETURN(RowPass rows,
                       RowPass::Compile(graph_, std::move(values)));
      compiled_.passes.push_back({graph_.sources()[source].dataset,
                                  std::move(rows), std::move(positions)});
    }
    return absl::OkStatus();
  }

 private:
  absl::Status DefineOutputs(const v1::Instruction& instruction,
                             const std::vector<ValueId>& values) {
    if (std::ssize(values) != instruction.outputs_size()) {
      return PlanError("has ", values.size(), " output(s), not ",
                       instruction.outputs_size());
    }
    for (int i = 0; i < instruction.outputs_size(); ++i) {
      const TensorType& type = graph_.type(values[i]);
      if (i < instruction.output_types_size() &&
          !Describes(instruction.output_types(i), type)) {
        return RowAxisError(
            absl::StrCat("the stage claims a false type for ", TypeText(type)));
      }
      RETURN_IF_ERROR(ids_.Define(instruction.outputs(i), values[i]));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<ValueId> CheckedOutput(const v1::Stage::Output& output) const {
    ASSIGN_OR_RETURN(const ValueId value, ids_.Find(output.id()));
    const Placement placement = graph_.PlacementOf(value);
    if (placement == Placement::kLocal) {
      return PlanError("a stage's input cannot be its output");
    }
    if (output.placement() != (placement == Placement::kPartial
                                   ? v1::PLACEMENT_PARTIAL
                                   : v1::PLACEMENT_SHARDED)) {
      return WithDetail(
          RowAxisError(absl::StrCat("the stage claims a false placement for ",
                                    TypeText(graph_.type(value)))),
          {.instruction = graph_.ProducerOf(value).origin});
    }
    return value;
  }

  CompiledStage& compiled_;
  Graph& graph_;
  StageRows& rows_;
  IdTable<ValueId> ids_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const CompiledStage>> CompileStage(
    const v1::Stage& stage, StageRows& rows, absl::Span<const ModelRef> models,
    const StopToken& stop) {
  auto compiled = std::make_shared<CompiledStage>();
  for (const ModelRef& model : models) compiled->graph.AddModel(model);
  compiled->graph.SetStop(&stop);
  StageCompiler compiler(*compiled, rows);
  for (const v1::Stage::Input& input : stage.inputs()) {
    RETURN_IF_ERROR(compiler.AddInput(input));
  }
  for (int i = 0; i < stage.instructions_size(); ++i) {
    compiled->graph.SetOrigin(i);
    RETURN_IF_ERROR(WithDetail(compiler.AddInstruction(stage.instructions(i)),
                               {.instruction = i}));
  }
  compiled->graph.SetStop(nullptr);
  RETURN_IF_ERROR(compiler.AddPasses(stage));
  return compiled;
}

absl::StatusOr<std::shared_ptr<const CompiledStage>> CompileStage(
    const v1::Stage& stage, const std::string& site, const Schemas& schemas,
    absl::Span<const ModelRef> models, const StopToken& stop) {
  SiteRows rows(site, schemas);
  return CompileStage(stage, rows, models, stop);
}

absl::Status CheckNotForPool(const v1::Stage& stage) {
  for (int i = 0; i < stage.instructions_size(); ++i) {
    const v1::Instruction& instruction = stage.instructions(i);
    const std::string& op = instruction.op().name();
    if (instruction.type() == v1::SPARK || op == PartitionOp().name ||
        op == GatherOp().name || op == "pool.scatter") {
      return WithDetail(PinnedRowsError(), {.instruction = i});
    }
  }
  return absl::OkStatus();
}

absl::Status CheckInputs(const CompiledStage& stage,
                         absl::Span<const Tensor> inputs) {
  if (inputs.size() != stage.input_types.size()) {
    return PlanError("the stage has ", stage.input_types.size(),
                     " input(s), not ", inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType given = {inputs[i].dtype(), inputs[i].shape()};
    if (given == stage.input_types[i]) continue;
    return PlanError("an input is ", TypeText(given), ", but the stage says ",
                     TypeText(stage.input_types[i]));
  }
  return absl::OkStatus();
}

std::optional<int64_t> FirstToRunModel(const v1::Stage& stage) {
  for (int i = 0; i < stage.instructions_size(); ++i) {
    const absl::StatusOr<DecodedCall> call = DecodeCall(stage.instructions(i));
    if (call.ok() && call->op->runs_model) return i;
  }
  return std::nullopt;
}

std::string StageCacheKey(const v1::RunStage& request) {
  CompilationKey key;
  // A compiled stage's models run in one analyst's processes.
  key.AddText(request.analyst());
  const std::map<std::string, std::string> versions(
      request.dataset_versions().begin(), request.dataset_versions().end());
  key.AddNumber(versions.size());
  for (const auto& [dataset, version] : versions) {
    key.AddText(dataset);
    key.AddText(version);
  }
  const v1::Stage& stage = request.stage();
  key.AddNumber(stage.inputs_size());
  for (const v1::Stage::Input& input : stage.inputs()) {
    key.AddId(input.id());
    key.AddMessage(input.type());
  }
  key.AddNumber(stage.models_size());
  for (const std::string& model : stage.models()) key.AddText(model);
  key.AddInstructions(stage.instructions());
  for (const v1::Stage::Output& output : stage.outputs()) {
    key.AddId(output.id());
    key.AddNumber(output.placement());
  }
  return std::move(key).Take();
}

}  // namespace insitu
