#ifndef CLIENT_CPP_RPC_SESSION_STATE_H_
#define CLIENT_CPP_RPC_SESSION_STATE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "client/cpp/lazy/executor.h"
#include "client/cpp/rpc/connection.h"
#include "client/cpp/rpc/holdings.h"
#include "insitu/v1/coordinator.grpc.pb.h"

namespace insitu::sdk::internal {

// Eight digits for each word.
std::string RandomHex(int words);

absl::Status PersistedValueIsGone();

// Gives the coordinator the arrays, models and files that a session's jobs
// name. Thread-safe; calls block.
class SessionState {
 public:
  explicit SessionState(Connection& connection) : connection_(connection) {}

  const std::string& name() const { return name_; }
  // Whether the coordinator may have heard of the session.
  bool is_used() const { return is_used_; }
  Holdings& holdings() { return holdings_; }
  // For jobs, uploads and pool data.
  uint64_t NewId() { return ++last_id_; }

  absl::StatusOr<v1::ModelMetadata> SendModel(std::string_view onnx,
                                              const CallLimits& limits);
  // Sends what the coordinator lacks. The smallest constants ride in the
  // program.
  absl::StatusOr<v1::Program> Prepare(const Job& job, const CallLimits& limits);

 private:
  using Stub = v1::Coordinator::Stub;

  absl::StatusOr<uint64_t> Upload(const Holdings::Constant& constant,
                                  bool is_scattered, const CallLimits& limits);
  absl::StatusOr<uint64_t> Open(const std::shared_ptr<const PoolData>& data,
                                CallLimits limits);
  absl::Status WritePoolIds(const Job& job, const CallLimits& limits,
                            v1::Program& program);

  Connection& connection_;
  const std::string name_ = RandomHex(4);
  std::atomic<bool> is_used_ = false;
  std::atomic<uint64_t> last_id_ = 0;
  Holdings holdings_;
};

}  // namespace insitu::sdk::internal

#endif  // CLIENT_CPP_RPC_SESSION_STATE_H_
