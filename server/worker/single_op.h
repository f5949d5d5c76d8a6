// One op of any domain on a caller's own values. None can reach a dataset. Both
// calls block, and their errors name the op.
#ifndef SERVER_WORKER_SINGLE_OP_H_
#define SERVER_WORKER_SINGLE_OP_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/stop_token.h"
#include "common/types/value.h"
#include "insitu/v1/worker.pb.h"
#include "server/runtime/runtime.h"

namespace insitu {

struct SingleOp {
  const v1::Instruction& instruction;
  // 0 asks for all.
  uint32_t output_count = 0;
  Runtime& runtime;
  const Principal& caller;
  const StopToken& stop;
};

absl::StatusOr<std::vector<Value>> RunSingleOp(
    const SingleOp& op, const std::vector<Value>& inputs);

using TypesOrValues =
    google::protobuf::RepeatedPtrField<v1::InferOpRequest::Input>;
absl::StatusOr<std::vector<onnx::TypeProto>> InferSingleOp(
    const SingleOp& op, const TypesOrValues& inputs);

}  // namespace insitu

#endif  // SERVER_WORKER_SINGLE_OP_H_
