#include "server/coordinator/pool/lineage.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "absl/strings/match.h"
#include "common/base/errors.h"
#include "common/base/sha256.h"

namespace insitu {
namespace {

// Smaller inputs are cheaper to send again than to keep track of.
constexpr int64_t kSmallestBroadcastBytes = 4096;

// Finds out from the stage's types what its replies must be like.
void DescribeOutputs(const v1::Stage& stage, PassRecipe& recipe) {
  std::map<uint64_t, int> row_axes;
  std::set<std::string_view> row_sets;
  for (const v1::Instruction& instruction : stage.instructions()) {
    const int typed =
        std::min(instruction.outputs_size(), instruction.output_types_size());
    for (int i = 0; i < typed; ++i) {
      const auto& shape = instruction.output_types(i).tensor_type().shape();
      for (int axis = 0; axis < shape.dim_size(); ++axis) {
        if (!absl::StartsWith(shape.dim(axis).dim_param(), "rows:")) continue;
        row_axes[instruction.outputs(i)] = axis;
        row_sets.insert(shape.dim(axis).dim_param());
      }
    }
  }
  recipe.filters_rows = row_sets.size() > 1;
  for (const v1::Stage::Output& output : stage.outputs()) {
    std::optional<int>& axis = recipe.row_axes.emplace_back();
    if (output.placement() == v1::PLACEMENT_SHARDED) {
      axis = row_axes[output.id()];
    }
  }
}

absl::Status AddLeaf(const PoolLeaf& leaf, BlockKeys& keys,
                     PassRecipe& recipe) {
  PassRecipe::Leaf& added = recipe.leaves.emplace_back();
  added.read = leaf.read;
  if (leaf.array) {
    if (leaf.array->rank() == 0 ||
        leaf.array->dim(0) != recipe.first_rows.back() + recipe.rows.back()) {
      return absl::InternalError("an array does not have the pass's rows");
    }
    added.array = {*leaf.array, keys.Of(*leaf.array)};
  }
  if (leaf.data == nullptr) return absl::OkStatus();
  added.data = OriginOf(leaf.data);
  if (added.data == nullptr || added.data->rows != recipe.rows) {
    return absl::InternalError("pool data does not have the pass's partitions");
  }
  if (added.data->lineage != nullptr) {
    recipe.depth = std::max(recipe.depth, added.data->lineage->depth + 1);
  }
  if (added.data->pins.empty()) return absl::OkStatus();
  if (!recipe.pins.empty() && recipe.pins != added.data->pins) {
    return PlanError(
        "the rows of `", leaf.data->name,
        "` and the rows that they line up with are pinned to different pool "
        "workers; put their columns in one table");
  }
  recipe.pins = added.data->pins;
  return absl::OkStatus();
}

}  // namespace

DataOrigin::~DataOrigin() {
  using Recipes = std::vector<std::unique_ptr<const PassRecipe>>;
  // Set while a destructor further up the stack works through them.
  thread_local Recipes* left_to_destroy = nullptr;
  if (left_to_destroy != nullptr) {
    left_to_destroy->push_back(std::move(lineage));
    return;
  }
  Recipes recipes;
  left_to_destroy = &recipes;
  lineage.reset();
  while (!recipes.empty()) {
    const std::unique_ptr<const PassRecipe> next = std::move(recipes.back());
    recipes.pop_back();
  }
  left_to_destroy = nullptr;
}

BlockKey DataOrigin::KeyOf(size_t partition) const {
  absl::MutexLock lock(mutex_);
  std::shared_ptr<const void> owner = owner_.lock();
  if (owner == nullptr) owner_ = owner = std::make_shared<char>();
  return {absl::StrCat(family_, partition), std::move(owner)};
}

PoolData::PoolData(const PoolDataInfo& described,
                   std::shared_ptr<const DataOrigin> from)
    : PoolDataInfo(described),
      origin(std::move(from)),
      keeps_blocks(origin->KeyOf(0)) {
  rows = {std::reduce(origin->rows.begin(), origin->rows.end()), origin->rows};
}

std::shared_ptr<const DataOrigin> OriginOf(const PoolDataRef& data) {
  const auto* ours = dynamic_cast<const PoolData*>(data.get());
  return ours == nullptr ? nullptr : ours->origin;
}

void SetStage(const v1::Stage& stage, internal::PoolTask& task) {
  *task.mutable_stage() = stage;
  task.set_stage_key(Sha256Hex(stage.SerializeAsString()));
}

absl::StatusOr<PassRecipe> PassRecipe::Of(const PoolPass& pass,
                                          BlockKeys& keys) {
  if (pass.partition_rows.empty() || pass.stage.outputs().empty()) {
    return absl::InternalError("a pass has no partitions, or no outputs");
  }
  internal::PoolMessage common;
  SetStage(pass.stage, *common.mutable_request()->mutable_task());
  PassRecipe recipe = {.stage = common.SerializeAsString(),
                       .models = pass.models,
                       .rows = pass.partition_rows,
                       .lines = pass.lines};
  std::exclusive_scan(recipe.rows.begin(), recipe.rows.end(),
                      std::back_inserter(recipe.first_rows), int64_t{0});
  for (const Tensor& tensor : pass.inputs) {
    Input& input = recipe.inputs.emplace_back(tensor);
    if (tensor.ByteSize() >= kSmallestBroadcastBytes) {
      input.key = keys.Of(tensor);
    }
  }
  for (const PoolLeaf& leaf : pass.leaves) {
    RETURN_IF_ERROR(WithPrefix(AddLeaf(leaf, keys, recipe), recipe.LineOf()));
  }
  DescribeOutputs(pass.stage, recipe);
  return recipe;
}

int64_t PassRecipe::MemoryBytes() const {
  constexpr size_t kFixedBytes = 1024;
  // The origin has the partitions' rows and pins once more.
  size_t bytes = kFixedBytes + stage.size() +
                 3 * rows.size() * sizeof(int64_t) +
                 2 * pins.size() * sizeof(WorkerPin) +
                 inputs.size() * sizeof(Input) + leaves.size() * sizeof(Leaf);
  for (const std::string& line : lines)
    bytes += sizeof(std::string) + line.size();
  return static_cast<int64_t>(bytes);
}

std::string PassRecipe::LineOf(std::optional<size_t> instruction) const {
  if (instruction && *instruction < lines.size() &&
      !lines[*instruction].empty()) {
    return lines[*instruction];
  }
  const auto last =
      std::find_if(lines.rbegin(), lines.rend(),
                   [](const auto& line) { return !line.empty(); });
  return last == lines.rend() ? "" : *last;
}

}  // namespace insitu
