#ifndef SERVER_COORDINATOR_POOLED_OUTPUT_H_
#define SERVER_COORDINATOR_POOLED_OUTPUT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/ops/graph.h"
#include "insitu/v1/link.pb.h"
#include "server/aggregation/ring.h"
#include "server/engine/combiner.h"

namespace insitu {

// One output of a round, while the parts of sites or of partitions are added
// to it in order.
class PooledOutput {
 public:
  struct Result {
    Tensors values;  // For its node's outputs; for a sharded value, that alone.
    int64_t rows = 0;
    std::string warning;
  };

  // `graph` must outlive it.
  PooledOutput(const Graph& graph, ValueId value, bool is_masked)
      : graph_(graph), value_(value), is_masked_(is_masked) {}

  // The part comes from a peer, so it is checked.
  absl::Status Add(const std::string& site,
                   const v1::StageResult::Output& heading, const Tensors& part);
  // After at least one part.
  absl::StatusOr<Result> Finish();

 private:
  const Node& node() const { return graph_.ProducerOf(value_); }
  absl::StatusOr<Tensors> EmptyState() const;
  AdditiveForm form() const;
  absl::Status AddMasked(const Tensor& words);
  absl::Status Unmask(RingVector total, Result& result);

  const Graph& graph_;
  const ValueId value_;
  const bool is_masked_;
  std::unique_ptr<Combiner> combiner_;  // Null for a sharded value.
  std::vector<Tensor> shards_;
  std::optional<RingVector> masked_total_;
  uint64_t rows_ = 0;
  Strings withholding_sites_;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOLED_OUTPUT_H_
