#include "server/coordinator/pool/worker_pool.h"

#include <algorithm>
#include <utility>

#include "common/base/errors.h"
#include "server/coordinator/pool/lineage.h"
#include "server/coordinator/pool/open_files.h"
#include "server/coordinator/pool/output.h"
#include "server/coordinator/pool/pass_work.h"
#include "server/coordinator/pool/task_scheduler.h"
#include "server/daemon/byte_budget.h"
#include "server/daemon/unguessable_id.h"

namespace insitu {
namespace {

// The reply has passed CheckOutputs.
std::vector<PartitionOutput> OutputsOf(MemberReply reply) {
  std::vector<PartitionOutput> outputs;
  auto next = std::make_move_iterator(reply.tensors.begin());
  for (const v1::StageResult::Output& output : reply.proto.outputs()) {
    const auto end = next + output.tensor_count();
    outputs.push_back({output.rows(), Tensors(next, end)});
    next = end;
  }
  return outputs;
}

bool ReadsEmptyFiles(const PassRecipe::Leaf& leaf) {
  return leaf.data != nullptr && leaf.data->lineage == nullptr &&
         leaf.data->parts.empty();
}

class WorkerPool : public Pool {
 public:
  WorkerPool(PoolMembers& members, int64_t max_lineage_bytes)
      : members_(members), lineages_(max_lineage_bytes) {}

  bool HasWorkers() override {
    return std::ranges::any_of(members_.List(), [](const auto& member) {
      return !member->is_private() &&
             member->state() != PoolMember::State::kLeaving;
    });
  }

  std::vector<v1::PoolWorker> Workers(const std::string& analyst) override {
    std::vector<v1::PoolWorker> workers;
    for (const std::shared_ptr<PoolMember>& member : members_.List()) {
      if (member->WorksFor(analyst)) workers.push_back(member->Describe());
    }
    return workers;
  }

  absl::StatusOr<PoolDataRef> OpenFiles(const v1::OpenFilesRequest& request,
                                        const JobContext& context) override {
    return OpenPoolFiles(members_, keys_, request, context);
  }

  absl::Status Run(const PoolPass& pass, const JobContext& context,
                   v1::RunReport& report, Merge merge) override {
    ASSIGN_OR_RETURN(const PassRecipe recipe, PassRecipe::Of(pass, keys_));
    if (std::ranges::any_of(recipe.leaves, ReadsEmptyFiles)) {
      return absl::OkStatus();
    }
    PassWork work(recipe, {});
    return RunOnPool(members_, work, context, report,
                     [&](size_t, MemberReply reply) {
                       return merge(OutputsOf(std::move(reply)));
                     });
  }

  absl::StatusOr<PoolDataRef> Persist(PoolPass pass, PoolDataInfo described,
                                      const JobContext& context,
                                      v1::RunReport& report) override {
    ASSIGN_OR_RETURN(PassRecipe recipe, PassRecipe::Of(pass, keys_));
    ASSIGN_OR_RETURN(described.fingerprint, UnguessableId());
    const auto origin = std::make_shared<DataOrigin>(keys_.NewFamily());
    origin->room = lineages_.Reserve(recipe.MemoryBytes());
    if (origin->room == nullptr) {
      return WithPrefix(absl::ResourceExhaustedError(
                            absl::StrCat("the steps behind persisted values "
                                         "would exceed the coordinator's ",
                                         lineages_.limit() >> 20,
                                         " MiB for them. Write the value to "
                                         "files, and read it from there")),
                        recipe.LineOf());
    }
    origin->columns = described.columns;
    origin->row_bytes =
        described.row
            ? ElementCount(described.row->shape) * SizeOf(described.row->dtype)
            : std::ssize(described.columns) * SizeOf(DType::kFloat64);
    origin->pins = recipe.pins;
    origin->lineage = std::make_unique<const PassRecipe>(std::move(recipe));
    // Until the PoolData does.
    const BlockKey keeps_blocks = origin->KeyOf(0);
    PassWork work(*origin->lineage, {.keep = origin.get()});
    RETURN_IF_ERROR(RunOnPool(
        members_, work, context, report, [&](size_t, const MemberReply& reply) {
          origin->rows.push_back(reply.proto.outputs(0).rows());
          return absl::OkStatus();
        }));
    return std::make_shared<const PoolData>(described, origin);
  }

  absl::StatusOr<int64_t> Write(const PoolPass& pass,
                                const std::vector<ColumnSchema>& columns,
                                const v1::Sink::WriteParquet& sink,
                                const JobContext& context,
                                v1::RunReport& report) override {
    ASSIGN_OR_RETURN(const PassRecipe recipe, PassRecipe::Of(pass, keys_));
    return WritePass(members_, recipe, columns, sink, context, report);
  }

  absl::StatusOr<Tensor> Export(
      const PoolPass& pass, const std::vector<ColumnSchema>& columns) override {
    return ExportPass(pass, columns);
  }

 private:
  PoolMembers& members_;
  BlockKeys keys_;
  ByteBudget lineages_;
};

}  // namespace

std::unique_ptr<Pool> NewWorkerPool(PoolMembers& members,
                                    int64_t max_lineage_bytes) {
  return std::make_unique<WorkerPool>(members, max_lineage_bytes);
}

}  // namespace insitu
