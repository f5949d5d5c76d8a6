#include "server/coordinator/pool/pool_costs.h"

#include <algorithm>

#include "common/program/value_codec.h"
#include "server/coordinator/pool/member.h"

namespace insitu {

int64_t AddFigures(int64_t a, int64_t b) {
  return std::min(std::clamp<int64_t>(a, 0, kLargestFigure) +
                      std::clamp<int64_t>(b, 0, kLargestFigure),
                  kLargestFigure);
}

void PoolCosts::Sending(const std::string& worker, const MemberRequest& request,
                        absl::Time now) {
  if (!request.proto.has_task()) return;
  Worker& entry = workers[worker];
  entry.start = std::min(entry.start, now);
  entry.end = std::max(entry.end, now);
  for (const Value& value : request.values) {
    if (const auto* tensor = value.As<Tensor>()) {
      entry.bytes_sent += WireBytes(*tensor);
    }
  }
}

void PoolCosts::Done(const std::string& worker, const Task& task,
                     const MemberReply& reply) {
  if (reply.proto.outputs().empty()) return;
  Worker& entry = workers[worker];
  entry.start = std::min(entry.start, task.start);
  entry.end = std::max(entry.end, task.end);
  if (++tasks <= kMaxTasks) entry.tasks.push_back(task);
  for (const Tensor& tensor : reply.tensors) {
    entry.bytes_received += WireBytes(tensor);
  }
  const auto& on_gpu = reply.proto.gpu().instructions();
  entry.on_gpu.insert(on_gpu.begin(), on_gpu.end());
  for (const v1::StageCosts::Cost& cost : reply.proto.costs().costs()) {
    v1::StageCosts::Cost& total = entry.costs[cost.instruction()];
    total.set_instruction(cost.instruction());
    total.set_time_ns(AddFigures(total.time_ns(), cost.time_ns()));
    total.set_rows(AddFigures(total.rows(), cost.rows()));
  }
}

}  // namespace insitu
