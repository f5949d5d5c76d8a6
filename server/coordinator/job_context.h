#ifndef SERVER_COORDINATOR_JOB_CONTEXT_H_
#define SERVER_COORDINATOR_JOB_CONTEXT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/time/clock_interface.h"
#include "common/base/stop_token.h"
#include "common/ops/model.h"
#include "server/coordinator/cluster.h"
#include "server/coordinator/pass_planner.h"

namespace insitu {

class Gpu;
class JobProfiler;
class JobRecord;
class Pool;
struct PoolDataInfo;
namespace v1 {
class GpuUse;
class RunReport;
}  // namespace v1

// Fails once a certificate has expired or been revoked. Cheap.
using CertificateCheck = std::function<absl::Status()>;

// What a job needs of its surroundings.
struct JobContext {
  Cluster& cluster;
  absl::Clock& clock;
  const StopToken& stop;
  std::string session;
  uint64_t job = 0;
  // How long a site may be offline before the job fails.
  absl::Duration site_wait;
  // From the caller's certificate; empty in plain text.
  std::string analyst;
  // If set, it stands in for the scheduler's.
  ModelFactory models;
  // Sites know only the name, so it is for the job to stop asking them.
  CertificateCheck check_analyst = absl::OkStatus;
  Pool* pool = nullptr;  // Null if there is none.
  PoolLimits pool_limits;
  // Gives what a job has persisted to its session.
  std::function<absl::Status(uint64_t id, std::shared_ptr<const PoolDataInfo>)>
      keep;
  // What logs call the job, here and at the workers, and its record. Empty and
  // null for work that is no job.
  std::string id;
  JobRecord* record = nullptr;
  JobProfiler* profiler = nullptr;  // Null unless the job is profiled.
  v1::Device device = v1::DEVICE_UNSPECIFIED;
  Gpu* gpu = nullptr;  // The coordinator's own.
  // If set, hears what the GPU of the pool worker did for each task that ends.
  // Null stands for a worker that does not say.
  std::function<absl::Status(const std::string& worker, const v1::GpuUse*)>
      on_gpu_use;
  // If the program is one step of a job: that job's report, which then gets the
  // warnings about GPUs. A step's own warnings are about its results.
  v1::RunReport* whole_report = nullptr;
};

}  // namespace insitu

#endif  // SERVER_COORDINATOR_JOB_CONTEXT_H_
