#ifndef SERVER_WORKER_POOL_POOL_WORKER_H_
#define SERVER_WORKER_POOL_POOL_WORKER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/daemon/metrics.h"
#include "server/worker/config.h"
#include "server/worker/pool/pool_config.h"

namespace insitu {

// Works for the coordinator's pool for as long as it lives, dialling again
// whenever the link ends.
class PoolWorker {
 public:
  // Fails if a root or the spill folder cannot be used. Call it before gRPC has
  // started, since it may change the environment.
  static absl::StatusOr<std::unique_ptr<PoolWorker>> Create(
      const WorkerConfig& worker, const PoolConfig& pool);

  virtual ~PoolWorker() = default;

  // Call it once, before Drain().
  virtual void Dial() = 0;
  // Asks the coordinator for no more work, and dials no more. Returns whether
  // the link has ended. It does not block. Thread-safe.
  virtual bool Drain() = 0;

  // For after Dial(). Both are thread-safe.
  virtual bool is_linked() const = 0;
  virtual void Measure(Readings& readings) = 0;
};

}  // namespace insitu

#endif  // SERVER_WORKER_POOL_POOL_WORKER_H_
