// Reads a text as each daemon's configuration file, and what follows a form
// feed as a --set flag.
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
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const std::string_view yaml = text.substr(0, text.find('\f'));
  std::ofstream(file, std::ios::binary) << yaml;
  insitu::ConfigOverrides overrides;
  if (yaml.size() < size) {
    auto setting = insitu::ConfigOverride::OfFlag(text.substr(yaml.size() + 1));
    if (setting.ok()) overrides.push_back(*setting);
  }
  const auto root = insitu::ConfigNode::Load(file, overrides);
  if (!root.ok()) return 0;
  insitu::CoordinatorConfig::Read(*root).IgnoreError();
  const auto worker = insitu::WorkerConfig::Read(*root);
  if (worker.ok() && worker->pool) {
    insitu::PoolConfig::Read(*worker->pool).IgnoreError();
  }
  return 0;
}
