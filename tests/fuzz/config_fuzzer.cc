// Reads a text as each daemon's configuration file.
#include <sys/mman.h>

#include <fstream>
#include <string>
#include <string_view>

#include "server/coordinator/config.h"
#include "server/worker/config.h"
#include "server/worker/pool/pool_config.h"
#include "tests/fuzz/quiet_log.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::string file =
      "/proc/self/fd/" + std::to_string(memfd_create("config", MFD_CLOEXEC));
  std::ofstream(file, std::ios::binary)
      << std::string_view(reinterpret_cast<const char*>(data), size);
  insitu::CoordinatorConfig::Load(file).IgnoreError();
  const auto worker = insitu::WorkerConfig::Load(file);
  if (worker.ok() && worker->pool) {
    insitu::PoolConfig::Read(*worker->pool).IgnoreError();
  }
  return 0;
}
