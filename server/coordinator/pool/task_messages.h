// One partition's task on the wire, and the checks on its reply.
#ifndef SERVER_COORDINATOR_POOL_TASK_MESSAGES_H_
#define SERVER_COORDINATOR_POOL_TASK_MESSAGES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "server/coordinator/pool/lineage.h"
#include "server/coordinator/pool/member.h"

namespace insitu {

using ColumnProtos = google::protobuf::RepeatedPtrField<v1::ColumnSchema>;
ColumnProtos ToProtos(absl::Span<const ColumnSchema> columns);
void SetRead(const ColumnRead& read, int table, internal::PoolTask::Leaf& leaf);

// A block that the coordinator can send.
struct SendableBlock {
  BlockKey key;
  // One of these two.
  std::optional<Tensor> tensor;
  ModelRef model;
  // All partitions need it.
  bool is_broadcast = false;
};

// No key comes twice.
std::vector<SendableBlock> SendableBlocks(const PassRecipe& pass,
                                          size_t partition);

// A request that only stores the blocks.
absl::StatusOr<MemberRequest> DeliveryOf(
    absl::Span<const SendableBlock> blocks);
// A task without a sink. The recipe must outlive it.
absl::StatusOr<MemberRequest> TaskOf(const PassRecipe& pass, size_t partition,
                                     absl::Span<const SendableBlock> attached);

// For the reply to a task that has run.
absl::Status CheckOutputs(const PassRecipe& pass, size_t partition,
                          bool has_sink, const MemberReply& reply);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_POOL_TASK_MESSAGES_H_
