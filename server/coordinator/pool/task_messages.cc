#include "server/coordinator/pool/task_messages.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "common/base/errors.h"
#include "common/program/value_codec.h"

namespace insitu {
namespace {

BlockKey KeyOfPartition(const PassRecipe& pass, const PassRecipe::Input& array,
                        size_t partition) {
  return KeyOfRows(*array.key, pass.first_rows[partition],
                   pass.rows[partition]);
}

void AddTable(const DataOrigin& data, size_t partition,
              MemberRequest& request) {
  internal::PoolTask::Table& table =
      *request.proto.mutable_task()->add_tables();
  *table.mutable_columns() = ToProtos(data.columns);
  if (data.lineage != nullptr) {
    table.set_block(data.KeyOf(partition).text);
  } else if (!data.parts.empty()) {
    *table.mutable_file() = data.parts[partition];
    request.made.push_back(data.KeyOf(partition));
  }
}

void AddLeaves(const PassRecipe& pass, size_t partition,
               MemberRequest& request) {
  std::vector<const DataOrigin*> tables;
  for (const PassRecipe::Leaf& leaf : pass.leaves) {
    internal::PoolTask::Leaf& proto =
        *request.proto.mutable_task()->add_leaves();
    if (leaf.array) {
      proto.set_block(KeyOfPartition(pass, *leaf.array, partition).text);
    } else if (leaf.data == nullptr) {
      proto.set_first_row_number(pass.first_rows[partition]);
    } else if (!leaf.read) {
      proto.set_block(leaf.data->KeyOf(partition).text);
    } else {
      const auto known = std::ranges::find(tables, leaf.data.get());
      SetRead(*leaf.read, static_cast<int>(known - tables.begin()), proto);
      if (known != tables.end()) continue;
      tables.push_back(leaf.data.get());
      AddTable(*leaf.data, partition, request);
    }
  }
}

}  // namespace

ColumnProtos ToProtos(absl::Span<const ColumnSchema> columns) {
  ColumnProtos protos;
  for (const ColumnSchema& column : columns) ToProto(column, *protos.Add());
  return protos;
}

void SetRead(const ColumnRead& read, int table,
             internal::PoolTask::Leaf& leaf) {
  internal::PoolTask::Columns& columns = *leaf.mutable_columns();
  columns.set_table(table);
  columns.set_form(NameOf(read.form));
  columns.mutable_columns()->Assign(read.columns.begin(), read.columns.end());
}

std::vector<SendableBlock> SendableBlocks(const PassRecipe& pass,
                                          size_t partition) {
  std::vector<SendableBlock> blocks;
  absl::flat_hash_set<std::string> keys;
  const auto add = [&](SendableBlock block) {
    if (keys.insert(block.key.text).second) blocks.push_back(std::move(block));
  };
  for (const PassRecipe::Input& input : pass.inputs) {
    if (input.key) add({*input.key, input.tensor, nullptr, true});
  }
  for (const ModelRef& model : pass.models) {
    add({KeyOfModel(model), std::nullopt, model, true});
  }
  for (const PassRecipe::Leaf& leaf : pass.leaves) {
    if (!leaf.array) continue;
    add({KeyOfPartition(pass, *leaf.array, partition),
         leaf.array->tensor.Sliced(0, pass.first_rows[partition],
                                   pass.rows[partition])});
  }
  return blocks;
}

absl::StatusOr<MemberRequest> DeliveryOf(
    absl::Span<const SendableBlock> blocks) {
  MemberRequest request;
  internal::PoolTask& task = *request.proto.mutable_task();
  for (const SendableBlock& block : blocks) {
    ASSIGN_OR_RETURN(Tensor tensor,
                     block.tensor ? *block.tensor : block.model->Bytes());
    (block.is_broadcast ? request.broadcast_bytes : request.partition_bytes) +=
        WireBytes(tensor);
    task.add_attached(block.key.text);
    request.attached.push_back(block.key);
    request.values.emplace_back(std::move(tensor));
  }
  return request;
}

absl::StatusOr<MemberRequest> TaskOf(const PassRecipe& pass, size_t partition,
                                     absl::Span<const SendableBlock> attached) {
  ASSIGN_OR_RETURN(MemberRequest request, DeliveryOf(attached));
  request.common = pass.stage;
  internal::PoolTask& task = *request.proto.mutable_task();
  task.set_rows(pass.rows[partition]);
  for (const PassRecipe::Input& input : pass.inputs) {
    internal::PoolTask::Operand& operand = *task.add_inputs();
    if (input.key) {
      operand.set_block(input.key->text);
    } else {
      request.values.emplace_back(input.tensor);
    }
  }
  for (const ModelRef& model : pass.models) {
    internal::PoolTask::Model& proto = *task.add_models();
    proto.set_id(model->id());
    proto.set_block(KeyOfModel(model).text);
  }
  AddLeaves(pass, partition, request);
  return request;
}

absl::Status CheckOutputs(const PassRecipe& pass, size_t partition,
                          bool has_sink, const MemberReply& reply) {
  const auto misfit = [](std::string_view what) {
    return absl::InternalError(
        absl::StrCat("its answer does not have the ", what, " of the task"));
  };
  const auto& outputs = reply.proto.outputs();
  if (std::ssize(outputs) != std::ssize(pass.row_axes)) {
    return misfit("outputs");
  }
  const int64_t most_rows = pass.rows[partition];
  size_t tensors = 0;
  for (int i = 0; i < outputs.size(); ++i) {
    const int64_t rows = outputs[i].rows();
    if (rows > most_rows || rows < (pass.filters_rows ? 0 : most_rows) ||
        (has_sink && rows != outputs[0].rows())) {
      return misfit("rows");
    }
    if (has_sink) continue;
    tensors += outputs[i].tensor_count();
    if (tensors > reply.tensors.size()) return misfit("tensors");
    if (const std::optional<int> axis = pass.row_axes[i]) {
      if (outputs[i].tensor_count() != 1) return misfit("tensors");
      const Tensor& shard = reply.tensors[tensors - 1];
      if (shard.rank() <= *axis || shard.dim(*axis) != rows) {
        return misfit("rows");
      }
    }
  }
  return tensors == reply.tensors.size() ? absl::OkStatus() : misfit("tensors");
}

}  // namespace insitu
