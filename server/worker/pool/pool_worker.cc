#include "server/worker/pool/pool_worker.h"

#include <optional>
#include <utility>

#include "absl/log/log.h"
#include "common/base/errors.h"
#include "server/worker/link_dialer.h"
#include "server/worker/pool/pool_link_server.h"

namespace insitu {
namespace {

internal::PoolHello HelloOf(const WorkerConfig& worker,
                            const PoolConfig& pool) {
  internal::PoolHello hello;
  hello.set_protocol_version(kProtocolVersion);
  hello.set_name(worker.name);
  hello.set_threads(worker.threads);
  hello.set_is_private(pool.only_for.has_value());
  hello.set_analyst(pool.only_for.value_or(""));
  return hello;
}

class DiallingPoolWorker final : public PoolWorker {
 public:
  DiallingPoolWorker(const WorkerConfig& worker, const PoolConfig& pool,
                     Target coordinator, std::unique_ptr<SpillFile> spill,
                     std::unique_ptr<PoolFiles> files)
      : spill_(std::move(spill)),
        files_(std::move(files)),
        runtime_(worker.runtime, worker.threads),
        gpu_(worker.gpu),
        means_{HelloOf(worker, pool),
               pool.memory_bytes,
               *spill_,
               *files_,
               runtime_,
               gpu_},
        coordinator_(std::move(coordinator)),
        security_(worker.network.security) {}

  void Dial() override {
    dialer_.emplace(
        coordinator_, security_,
        [](v1::Link::Stub& stub, grpc::ClientContext& context) {
          return stub.Join(&context);
        },
        [this](const LinkDialer::Dialled& link) { return Serve(link); });
  }

  bool Drain() override {
    absl::MutexLock lock(mutex_);
    if (!std::exchange(is_draining_, true)) LOG(INFO) << "draining";
    if (server_ == nullptr || !is_linked()) return true;
    has_announced_ = has_announced_ || server_->AnnounceDraining();
    return false;
  }

  bool is_linked() const override { return dialer_ && dialer_->is_linked(); }

  void Measure(Readings& readings) override {
    absl::MutexLock lock(mutex_);
    PoolLinkServer::Measure(server_, readings);
  }

 private:
  absl::Status Serve(const LinkDialer::Dialled& link) {
    PoolLinkServer server(means_, link.transport);
    absl::Status ended = SetServer(&server) ? absl::OkStatus() : server.Serve();
    if (SetServer(nullptr)) link.dialer.Stop();
    return ended;
  }

  // Returns whether the worker is draining.
  bool SetServer(PoolLinkServer* server) {
    absl::MutexLock lock(mutex_);
    server_ = server;
    return is_draining_;
  }

  const std::unique_ptr<SpillFile> spill_;
  const std::unique_ptr<PoolFiles> files_;
  Runtime runtime_;
  Gpu gpu_;
  const PoolMeans means_;
  const Target coordinator_;
  const Security security_;
  absl::Mutex mutex_;
  PoolLinkServer* server_ ABSL_GUARDED_BY(mutex_) = nullptr;
  bool is_draining_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_announced_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<LinkDialer> dialer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PoolWorker>> PoolWorker::Create(
    const WorkerConfig& worker, const PoolConfig& pool) {
  if (!worker.network.coordinator) {
    return PlanError("a pool worker needs a coordinator");
  }
  ASSIGN_OR_RETURN(std::unique_ptr<PoolFiles> files,
                   PoolFiles::Create(pool.roots, pool.spill));
  ASSIGN_OR_RETURN(std::unique_ptr<SpillFile> spill,
                   SpillFile::Open(pool.spill, pool.spill_bytes));
  return std::make_unique<DiallingPoolWorker>(
      worker, pool, *worker.network.coordinator, std::move(spill),
      std::move(files));
}

}  // namespace insitu
