// The pool as the scheduler sees it.
#ifndef SERVER_COORDINATOR_POOL_POOL_H_
#define SERVER_COORDINATOR_POOL_POOL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/ops/movable.h"
#include "insitu/v1/coordinator.pb.h"
#include "insitu/v1/link.pb.h"
#include "server/coordinator/job_context.h"
#include "server/engine/combiner.h"

namespace insitu {

// One that a Pool has made. The workers free its blocks once the last copy has
// gone.
using PoolDataRef = std::shared_ptr<const PoolDataInfo>;

// What a `pool.partition` stands for. With nothing set, the row numbers.
struct PoolLeaf {
  // To be split along its first axis. It need not be contiguous.
  std::optional<Tensor> array;
  // Its partitions are the pass's.
  PoolDataRef data;
  std::optional<ColumnRead> read;  // If `data` is a table.
};

// One pass over movable rows, with all that it needs to run again. Workers keep
// a tensor's blocks for as long as its storage lives, so one that later passes
// or jobs use again is not sent again.
struct PoolPass {
  v1::Stage stage;  // As PoolTask.stage.
  std::vector<Tensor> inputs;
  std::vector<ModelRef> models;
  std::vector<PoolLeaf> leaves;
  std::vector<int64_t> partition_rows;  // At least one.
  // The user's "file:line" for each of the stage's instructions.
  Strings lines;
};

// What one partition gave for one of the stage's outputs. It comes from a peer.
struct PartitionOutput {
  int64_t rows = 0;
  Tensors tensors;
};

// Thread-safe. Calls block, and stop with `context.stop`. While no worker can
// take a task, they wait for `context.site_wait`. An error from a pass starts
// with the user's line. `report.pool` grows as tasks end.
class Pool {
 public:
  using Merge = absl::FunctionRef<absl::Status(std::vector<PartitionOutput>)>;

  virtual ~Pool() = default;

  // Whether some worker that is neither private nor draining is online.
  virtual bool HasWorkers() = 0;
  // Those that would work for that analyst, in order of name.
  virtual std::vector<v1::PoolWorker> Workers(const std::string& analyst) = 0;

  // Fails, naming both files, if their columns differ.
  virtual absl::StatusOr<PoolDataRef> OpenFiles(
      const v1::OpenFilesRequest& request, const JobContext& context) = 0;

  // Calls `merge` on this thread, once for each partition, in order, with as
  // many outputs as the stage has.
  virtual absl::Status Run(const PoolPass& pass, const JobContext& context,
                           v1::RunReport& report, Merge merge) = 0;

  // For the other calls, all outputs are sharded, on one row set, with the row
  // axis in front. A table has two for each column, as PoolTask.Table says.

  // `described` lacks only its fingerprint and rows. The pass is its lineage.
  virtual absl::StatusOr<PoolDataRef> Persist(PoolPass pass,
                                              PoolDataInfo described,
                                              const JobContext& context,
                                              v1::RunReport& report) = 0;
  // Returns the number of rows.
  virtual absl::StatusOr<int64_t> Write(
      const PoolPass& pass, const std::vector<ColumnSchema>& columns,
      const v1::Sink::WriteParquet& sink, const JobContext& context,
      v1::RunReport& report) = 0;
  // A serialised PortableTask, as uint8. A PlanError unless every leaf reads
  // the same table of files.
  virtual absl::StatusOr<Tensor> Export(
      const PoolPass& pass, const std::vector<ColumnSchema>& columns) = 0;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_POOL_H_
