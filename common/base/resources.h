// What the machine, or the container's cgroup, lets this process use.
#ifndef COMMON_BASE_RESOURCES_H_
#define COMMON_BASE_RESOURCES_H_

#include <cstdint>
#include <filesystem>
#include <optional>

namespace insitu {

struct CgroupLimits {
  std::optional<int> cpus;  // Rounded up.
  std::optional<int64_t> memory_bytes;
};

// The tightest limits on the way from this process's cgroup (v1 or v2) to the
// top. `root` stands for "/".
CgroupLimits ReadCgroupLimits(const std::filesystem::path& root);

// At least 1.
int AvailableCpus();
int64_t AvailableMemoryBytes();

}  // namespace insitu

#endif  // COMMON_BASE_RESOURCES_H_
