#ifndef SERVER_WORKER_POOL_LEAF_ROWS_H_
#define SERVER_WORKER_POOL_LEAF_ROWS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "common/types/partition.h"
#include "server/worker/pool/pool_stage.h"

namespace insitu {

// Gives tensors that are there already, as one read. Each has at least one
// axis.
std::unique_ptr<PartitionSource> ChunksOf(std::vector<Tensor> chunks);

// One partition's rows, as a pass takes them. Its leaves come from several
// sources, and a chunk ends wherever one of theirs does. Checks every tensor.
class LeafRows final : public PartitionSource {
 public:
  // No chunk has more than `longest` rows.
  LeafRows(const PoolStage& stage, int64_t rows, int64_t longest)
      : stage_(stage), rows_left_(rows), longest_(longest) {}

  // The source's reads are these of the pass's leaves. Each leaf needs one.
  void Add(std::unique_ptr<PartitionSource> source, std::vector<int> leaves);

  absl::StatusOr<std::optional<Partition>> Next() override;

 private:
  struct Stream {
    std::unique_ptr<PartitionSource> source;
    std::vector<int> leaves;
    Partition chunk;
    int64_t taken = 0;  // Of the chunk's rows.
  };

  // Leaves the chunk empty at the source's end.
  absl::Status Refill(Stream& stream) const;

  const PoolStage& stage_;
  int64_t rows_left_;
  const int64_t longest_;
  std::vector<Stream> streams_;
};

}  // namespace insitu

#endif  // SERVER_WORKER_POOL_LEAF_ROWS_H_
