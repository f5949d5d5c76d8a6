#ifndef SERVER_WORKER_POOL_POOL_LINK_SERVER_H_
#define SERVER_WORKER_POOL_POOL_LINK_SERVER_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "common/net/link.h"
#include "server/daemon/fair_pool.h"
#include "server/daemon/metrics.h"
#include "server/worker/pool/block_store.h"
#include "server/worker/pool/task_runner.h"

namespace insitu {

// What outlasts a pool worker's links.
struct PoolMeans {
  internal::PoolHello hello;
  int64_t memory_bytes = 0;
  SpillFile& spill;
  PoolFiles& files;
  Runtime& runtime;
  Gpu& gpu;
};

// Plays a pool worker's part on one link. Its blocks go with it.
class PoolLinkServer {
 public:
  // Says hello.
  PoolLinkServer(const PoolMeans& means, LinkTransport& transport);
  // Cancels the requests, and waits for them.
  ~PoolLinkServer();

  PoolLinkServer(const PoolLinkServer&) = delete;
  PoolLinkServer& operator=(const PoolLinkServer&) = delete;

  // Blocks until the link has ended, and returns why.
  absl::Status Serve();
  // Returns false if the link's queue is full. Thread-safe.
  bool AnnounceDraining();
  // `server` is null between links. Thread-safe.
  static void Measure(PoolLinkServer* server, Readings& readings);

 private:
  struct Request;

  absl::Status Start(internal::PoolRequest message,
                     const std::vector<Value>& values);
  absl::Status Admit(Request& request, const std::vector<Value>& values);
  void Cancel(uint64_t id);
  void Free(const internal::PoolFree& blocks);
  void SetHoldings(internal::PoolReply& reply);
  absl::StatusOr<TaskResult> Run(const Request& request);
  absl::StatusOr<TaskResult> RunTask(const Request& request);
  void Answer(Request& request, absl::StatusOr<TaskResult> result);
  absl::Status Send(const internal::PoolMessage& message,
                    std::vector<Value> values, absl::Duration patience);

  const PoolMeans& means_;
  BlockStore store_;
  TaskRunner runner_;
  Link link_;
  // Cancellations that may have overtaken their request. For the reading
  // thread.
  std::deque<uint64_t> early_cancels_;
  absl::Mutex mutex_;
  // Queued or running.
  absl::flat_hash_map<uint64_t, std::shared_ptr<Request>> requests_
      ABSL_GUARDED_BY(mutex_);
  std::atomic<int> running_tasks_ = 0;
  FairPool threads_;
};

}  // namespace insitu

#endif  // SERVER_WORKER_POOL_POOL_LINK_SERVER_H_
