#ifndef SERVER_COORDINATOR_UPLOADS_H_
#define SERVER_COORDINATOR_UPLOADS_H_

#include <cstdint>
#include <filesystem>

#include "absl/status/statusor.h"
#include "common/types/value.h"
#include "insitu/v1/coordinator.grpc.pb.h"
#include "server/daemon/byte_budget.h"

namespace insitu {

// For large arrays.
struct SpillFolder {
  std::filesystem::path path;
  ByteBudget quota;
};

struct ReceivedUpload {
  Value value;
  int64_t memory_bytes = 0;
};

// Takes the value that `first` announces, and blocks for its chunks. A large
// scattered tensor goes to a file in `spill` that has no name, and so goes with
// the tensor or the process.
absl::StatusOr<ReceivedUpload> ReceiveUpload(
    v1::UploadRequest& first, grpc::ServerReader<v1::UploadRequest>& stream,
    SpillFolder& spill);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_UPLOADS_H_
