#include "server/worker/pool/row_sinks.h"

#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "common/base/errors.h"
#include "server/engine/pass_costs.h"
#include "server/worker/pool/table_rows.h"

namespace insitu {
namespace {

class OneChunk final : public PartitionSource {
 public:
  explicit OneChunk(Partition chunk) : chunk_(std::move(chunk)) {}

  absl::StatusOr<std::optional<Partition>> Next() override {
    return std::exchange(chunk_, std::nullopt);
  }

 private:
  std::optional<Partition> chunk_;
};

absl::Status CheckSinkOutputs(const PoolStage& stage) {
  const Shape& first = stage.TypeOfOutput(0).shape;
  for (size_t i = 0; i < stage.pass().outputs().size(); ++i) {
    const Shape& shape = stage.TypeOfOutput(i).shape;
    if (RowAxisOf(shape) != 0 || shape[0] != first[0]) {
      return PlanError("a sink's outputs must have the same rows, in front");
    }
  }
  return absl::OkStatus();
}

// Hands `take` the pass's outputs for each chunk of its source.
absl::Status ForEachChunk(
    const SinkPass& pass,
    absl::FunctionRef<absl::Status(const std::vector<PassOutput>&)> take) {
  PassCosts::Stopwatch stopwatch(pass.costs);
  while (true) {
    stopwatch.Restart();
    ASSIGN_OR_RETURN(std::optional<Partition> next, pass.source.Next());
    stopwatch.Charge(*pass.stage.pass().leaves()[0]);
    if (!next) return absl::OkStatus();
    OneChunk chunk(*std::move(next));
    ASSIGN_OR_RETURN(
        const std::vector<PassOutput> outputs,
        pass.stage.pass().Run(pass.locals, chunk,
                              {.stop = &pass.stop, .costs = pass.costs}));
    RETURN_IF_ERROR(take(outputs));
  }
}

std::vector<Tensor> InStageOrder(const PoolStage& stage,
                                 const std::vector<Tensor>& of_pass) {
  std::vector<Tensor> tensors;
  tensors.reserve(stage.outputs().size());
  for (int output : stage.outputs()) tensors.push_back(of_pass[output]);
  return tensors;
}

// Joins the blocks of one output. Unlike JoinRows it always copies: a view
// could hold on to more memory than it is charged for.
class RowCollector {
 public:
  explicit RowCollector(TensorType type) : type_(std::move(type)) {}

  // From here on, blocks are copied as they come.
  absl::Status Allocate(int64_t rows) {
    type_.shape[0] = rows;
    ASSIGN_OR_RETURN(joined_, Tensor::Allocate(type_.dtype, type_.shape));
    is_allocated_ = true;
    for (const Tensor& block : std::exchange(waiting_, {})) Add(block);
    return absl::OkStatus();
  }

  void Add(const Tensor& block) {
    if (!is_allocated_) return waiting_.push_back(block);
    joined_.Sliced(0, filled_, block.dim(0)).CopyFrom(block);
    filled_ += block.dim(0);
  }

  const Tensor& joined() const { return joined_; }

 private:
  TensorType type_;
  std::vector<Tensor> waiting_;
  bool is_allocated_ = false;
  Tensor joined_;
  int64_t filled_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Tensor>> CollectRows(const SinkPass& pass,
                                                BlockStore& store) {
  const PoolStage& stage = pass.stage;
  RETURN_IF_ERROR(CheckSinkOutputs(stage));
  const bool is_filtered = stage.TypeOfOutput(0).shape[0] != stage.all_rows();
  std::vector<RowCollector> collectors;
  for (size_t i = 0; i < stage.pass().outputs().size(); ++i) {
    collectors.emplace_back(stage.TypeOfOutput(i));
    if (is_filtered) continue;
    RETURN_IF_ERROR(collectors.back().Allocate(pass.source_rows));
  }
  MemoryBudget::Charge charge(store.budget());
  int64_t rows = 0;
  RETURN_IF_ERROR(ForEachChunk(pass, [&](const std::vector<PassOutput>& chunk) {
    for (size_t i = 0; i < chunk.size(); ++i) {
      charge.Set(charge.bytes() + BudgetBytes(chunk[i].blocks));
      store.Trim();
      for (const Tensor& block : chunk[i].blocks) collectors[i].Add(block);
    }
    rows += chunk[0].rows;
    return absl::OkStatus();
  }));
  std::vector<Tensor> joined;
  for (RowCollector& collector : collectors) {
    if (is_filtered) {
      RETURN_IF_ERROR(collector.Allocate(rows));
    }
    joined.push_back(collector.joined());
  }
  return InStageOrder(stage, joined);
}

absl::StatusOr<int64_t> WriteRows(const SinkPass& pass,
                                  absl::Span<const ColumnSchema> columns,
                                  TableWriter& writer) {
  const PoolStage& stage = pass.stage;
  RETURN_IF_ERROR(CheckSinkOutputs(stage));
  int64_t rows = 0;
  auto append = [&](const std::vector<PassOutput>& chunk) -> absl::Status {
    std::vector<Tensor> joined;
    for (size_t i = 0; i < chunk.size(); ++i) {
      ASSIGN_OR_RETURN(const Tensor column,
                       JoinRows(stage.TypeOfOutput(i), chunk[i].blocks));
      ASSIGN_OR_RETURN(joined.emplace_back(), column.Contiguous());
    }
    ASSIGN_OR_RETURN(const Table table,
                     TableOfTensors(columns, InStageOrder(stage, joined)));
    rows += chunk[0].rows;
    return chunk[0].rows > 0 ? writer.Append(table) : absl::OkStatus();
  };
  RETURN_IF_ERROR(ForEachChunk(pass, append));
  return rows;
}

}  // namespace insitu
