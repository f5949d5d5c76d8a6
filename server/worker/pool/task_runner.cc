#include "server/worker/pool/task_runner.h"

#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "common/base/errors.h"
#include "common/program/compilation_key.h"
#include "common/program/instruction.h"
#include "server/daemon/gpu_setup.h"
#include "server/engine/local_values.h"
#include "server/worker/pool/leaf_rows.h"
#include "server/worker/pool/row_sinks.h"
#include "server/worker/pool/table_rows.h"
#include "server/worker/profile_gate.h"

namespace insitu {
namespace {

using internal::PoolTask;

constexpr size_t kPoolStageCacheBytes = 32 << 20;

// Those of missing blocks are left out.
absl::StatusOr<std::vector<Tensor>> InputsOfTask(const TaskCall& call,
                                                 TaskBlocks& blocks) {
  std::vector<Tensor> inputs;
  size_t taken = 0;
  for (const PoolTask::Operand& operand : call.task.inputs()) {
    if (!operand.block().empty()) {
      ASSIGN_OR_RETURN(const Tensor* block, blocks.GetTensor(operand.block()));
      if (block != nullptr) inputs.push_back(*block);
    } else if (taken++ < call.values.size()) {
      inputs.push_back(call.values[taken - 1]);
    }
  }
  if (taken == call.values.size()) return inputs;
  return PlanError("the task's inputs take ", taken, " value(s), not ",
                   call.values.size());
}

absl::StatusOr<Tensor> RowNumbers(int64_t first, int64_t rows) {
  if (first < 0 || first > std::numeric_limits<int64_t>::max() - rows) {
    return PlanError("a row number is out of range");
  }
  ASSIGN_OR_RETURN(Tensor numbers, Tensor::Allocate(DType::kInt64, {rows}));
  auto* begin = numbers.mutable_data<int64_t>();
  std::iota(begin, begin + rows, first);
  return numbers;
}

absl::Status AddLeaves(const TaskCall& call, const PoolStage& stage,
                       PoolFiles& files, TaskBlocks& blocks, LeafRows& out) {
  const PoolTask& task = call.task;
  if (task.leaves_size() != stage.leaf_count()) {
    return PlanError("the stage has ", stage.leaf_count(), " leaves, not ",
                     task.leaves_size());
  }
  std::map<uint32_t, std::vector<LeafRead>> reads_by_table;
  for (int i = 0; i < std::ssize(stage.leaves()); ++i) {
    const PoolTask::Leaf& leaf = task.leaves(stage.leaves()[i]);
    if (leaf.has_columns()) {
      const auto& names = leaf.columns().columns();
      ASSIGN_OR_RETURN(const ReadForm form,
                       ReadFormFromName(leaf.columns().form()));
      reads_by_table[leaf.columns().table()].push_back(
          {i, {form, {names.begin(), names.end()}}});
    } else if (leaf.has_first_row_number()) {
      ASSIGN_OR_RETURN(Tensor numbers,
                       RowNumbers(leaf.first_row_number(), task.rows()));
      out.Add(ChunksOf({std::move(numbers)}), {i});
    } else if (leaf.has_block()) {
      ASSIGN_OR_RETURN(const Tensor* block, blocks.GetTensor(leaf.block()));
      if (block == nullptr) continue;
      if (block->rank() == 0) return PlanError("a leaf is a scalar");
      out.Add(ChunksOf({*block}), {i});
    } else {
      return PlanError("a leaf has no source");
    }
  }
  for (auto& [table, reads] : reads_by_table) {
    if (std::cmp_greater_equal(table, task.tables_size())) {
      return PlanError("a leaf names a table that the task lacks");
    }
    RETURN_IF_ERROR(AddTableRows(task.tables(static_cast<int>(table)),
                                 task.rows(), std::move(reads), files, blocks,
                                 call.stop, out));
  }
  return absl::OkStatus();
}

absl::StatusOr<TaskResult> ReplyWith(const PoolStage& stage,
                                     std::vector<PassOutput> outputs) {
  std::vector<Tensors> tensors(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].combiner != nullptr) {
      ASSIGN_OR_RETURN(tensors[i], outputs[i].combiner->TakeState());
    } else {
      ASSIGN_OR_RETURN(tensors[i].emplace_back(),
                       JoinRows(stage.TypeOfOutput(i),
                                std::exchange(outputs[i].blocks, {})));
    }
  }
  TaskResult result;
  for (int i : stage.outputs()) {
    v1::StageResult::Output& output = *result.reply.add_outputs();
    output.set_rows(outputs[i].rows);
    output.set_tensor_count(tensors[i].size());
    result.values.insert(result.values.end(), tensors[i].begin(),
                         tensors[i].end());
  }
  return result;
}

// Returns the number of rows that the sink took.
absl::StatusOr<int64_t> RunForSink(const TaskCall& call, const SinkPass& pass,
                                   BlockStore& store, PoolFiles& files) {
  if (call.task.has_keep()) {
    ASSIGN_OR_RETURN(std::vector<Tensor> tensors, CollectRows(pass, store));
    const int64_t rows = tensors[0].dim(0);
    RETURN_IF_ERROR(
        store.Keep(call.task.keep().block(), std::move(tensors), call.stop));
    return rows;
  }
  const PoolTask::Write& sink = call.task.write();
  const std::vector<ColumnSchema> columns = SchemaFromProto(sink.columns());
  if (call.writer != nullptr) return WriteRows(pass, columns, *call.writer);
  ASSIGN_OR_RETURN(const std::unique_ptr<TableWriter> writer,
                   files.Write(sink.folder(), sink.file(), columns));
  ASSIGN_OR_RETURN(const int64_t rows, WriteRows(pass, columns, *writer));
  RETURN_IF_ERROR(writer->Finish());
  return rows;
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> TensorsOfTask(
    absl::Span<const Value> values) {
  std::vector<Tensor> tensors;
  for (const Value& value : values) {
    if (value.As<Tensor>() == nullptr) {
      return PlanError("a task's values must be tensors");
    }
    tensors.push_back(*value.As<Tensor>());
  }
  return tensors;
}

TaskRunner::TaskRunner(BlockStore& store, PoolFiles& files, Runtime& runtime,
                       Gpu& gpu)
    : store_(store),
      files_(files),
      runtime_(runtime),
      gpu_(gpu),
      stages_(kPoolStageCacheBytes) {}

absl::StatusOr<ModelRef> TaskRunner::BindModel(const PoolTask::Model& model,
                                               const std::string& analyst) {
  // The file stays in the store, where it counts, and not with the stage.
  auto read = [&store = store_,
               key = model.block()]() -> absl::StatusOr<Tensor> {
    TaskBlocks blocks(store);
    ASSIGN_OR_RETURN(const Tensor* bytes, blocks.GetTensor(key));
    if (bytes == nullptr) return absl::AbortedError("a model has been freed");
    if (bytes->dtype() == DType::kUint8 && bytes->rank() == 1) return *bytes;
    return PlanError("a model is not a uint8 vector");
  };
  ASSIGN_OR_RETURN(const Tensor bytes, read());
  ModelFile file = ModelFile::Of(bytes);
  if (file.id != model.id()) {
    return PlanError("a model's file does not match its id");
  }
  file.read = std::move(read);
  return runtime_.Bind(std::move(file), {analyst});
}

absl::StatusOr<std::shared_ptr<const PoolStage>> TaskRunner::Compile(
    const TaskCall& call) {
  const PoolTask& task = call.task;
  if (task.stage_key().empty()) return PlanError("the task has no stage key");
  CompilationKey parts;
  // A compiled stage's models run in one analyst's processes.
  parts.AddText(call.analyst);
  parts.AddText(task.stage_key());
  for (const PoolTask::Model& model : task.models()) parts.AddMessage(model);
  std::string key = std::move(parts).Take();
  if (auto cached = stages_.Find(key)) return cached;
  std::vector<ModelRef> models;
  for (const PoolTask::Model& model : task.models()) {
    ASSIGN_OR_RETURN(models.emplace_back(), BindModel(model, call.analyst));
  }
  ASSIGN_OR_RETURN(std::shared_ptr<const PoolStage> stage,
                   PoolStage::Compile(task.stage(), models, call.stop));
  stages_.Insert(std::move(key), stage,
                 stage->compiled().graph.nodes().size() * kBytesPerNode);
  return stage;
}

absl::StatusOr<TaskResult> TaskRunner::Run(const TaskCall& call) {
  const PoolTask& task = call.task;
  if (task.rows() < 0 || task.rows() > kMaxElements) {
    return PlanError("a task cannot have ", task.rows(), " rows");
  }
  TaskBlocks blocks(store_);
  auto ask_for_blocks = [&] {
    TaskResult result;
    result.reply.mutable_missing_blocks()->Assign(blocks.missing().begin(),
                                                  blocks.missing().end());
    return result;
  };
  for (const PoolTask::Model& model : task.models()) {
    RETURN_IF_ERROR(blocks.Get(model.block()).status());
  }
  const bool has_models = blocks.missing().empty();
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs,
                   InputsOfTask(call, blocks));
  if (!has_models) return ask_for_blocks();
  ASSIGN_OR_RETURN(const std::shared_ptr<const PoolStage> stage, Compile(call));
  const bool has_sink = task.sink_case() != PoolTask::SINK_NOT_SET;
  LeafRows rows(*stage, task.rows(), has_sink ? kSinkChunkRows : task.rows());
  RETURN_IF_ERROR(AddLeaves(call, *stage, files_, blocks, rows));
  if (!blocks.missing().empty()) return ask_for_blocks();
  RETURN_IF_ERROR(CheckInputs(stage->compiled(), inputs));

  const std::vector<Tensor> locals =
      BindValues(stage->compiled().graph, inputs);
  PassCosts measured;
  PassCosts* const costs = call.profile ? &measured : nullptr;
  TaskResult result;
  if (has_sink) {
    ASSIGN_OR_RETURN(
        const int64_t taken,
        RunForSink(call, {*stage, locals, rows, task.rows(), call.stop, costs},
                   store_, files_));
    for (size_t i = 0; i < stage->outputs().size(); ++i) {
      result.reply.add_outputs()->set_rows(taken);
    }
  } else {
    ASSIGN_OR_RETURN(GpuRequest on_gpu, GpuRequestFor(call.device));
    ASSIGN_OR_RETURN(std::vector<PassOutput> outputs,
                     gpu_.Run(stage->pass(), locals, rows, task.rows(),
                              {.stop = &call.stop, .costs = costs}, on_gpu));
    ASSIGN_OR_RETURN(result, ReplyWith(*stage, std::move(outputs)));
    *result.reply.mutable_gpu() = GpuUseOf(on_gpu);
  }
  if (call.profile) {
    *result.reply.mutable_costs() =
        ExactCosts(stage->compiled(), measured.Take());
  }
  return result;
}

}  // namespace insitu
