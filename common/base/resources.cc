#include "common/base/resources.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace insitu {
namespace {

namespace fs = std::filesystem;

// The numbers that a file starts with; "max" ends the list.
std::vector<int64_t> ReadNumbers(const fs::path& file) {
  std::ifstream input(file);
  std::vector<int64_t> numbers;
  for (int64_t number = 0; input >> number;) numbers.push_back(number);
  return numbers;
}

template <typename T>
void Tighten(std::optional<T>& limit, T value) {
  if (value > 0) limit = std::min(limit.value_or(value), value);
}

void TightenFromFolder(const fs::path& folder, CgroupLimits& limits) {
  std::vector<int64_t> cpu = ReadNumbers(folder / "cpu.max");
  if (cpu.empty()) {
    cpu = ReadNumbers(folder / "cpu.cfs_quota_us");
    for (int64_t period : ReadNumbers(folder / "cpu.cfs_period_us")) {
      cpu.push_back(period);
    }
  }
  if (cpu.size() == 2 && cpu[0] > 0 && cpu[1] > 0) {
    Tighten(limits.cpus, static_cast<int>((cpu[0] + cpu[1] - 1) / cpu[1]));
  }
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    for (int64_t bytes : ReadNumbers(folder / name)) {
      Tighten(limits.memory_bytes, bytes);
    }
  }
}

}  // namespace

CgroupLimits ReadCgroupLimits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream membership(root / "proc/self/cgroup");
  for (std::string line; std::getline(membership, line);) {
    // "id:controllers:path"; version 2 has no controllers.
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    fs::path folder = root / "sys/fs/cgroup" / fields[1];
    TightenFromFolder(folder, limits);
    for (const fs::path& part : fs::path(fields[2]).relative_path()) {
      folder /= part;
      TightenFromFolder(folder, limits);
    }
  }
  return limits;
}

int AvailableCpus() {
  cpu_set_t allowed;
  const int cpus = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                       ? CPU_COUNT(&allowed)
                       : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  return std::max(1, std::min(cpus, ReadCgroupLimits("/").cpus.value_or(cpus)));
}

int64_t AvailableMemoryBytes() {
  static const int64_t kBytes = [] {
    const int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return std::min(physical,
                    ReadCgroupLimits("/").memory_bytes.value_or(physical));
  }();
  return kBytes;
}

}  // namespace insitu
