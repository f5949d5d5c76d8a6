// Loads the back end as a worker would, and checks it against the CPU.

#include <dlfcn.h>

#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

#include "server/engine/cuda/selfcheck/array.h"
#include "server/engine/cuda/selfcheck/suites.h"

namespace insitu::device::selfcheck {
namespace {

constexpr int kExitUsage = 2;
constexpr int kExitSkipped = 77;
constexpr int64_t kBudgetBytes = int64_t{3} << 30;

constexpr char kUsage[] = R"(Usage: insitu-cuda-selfcheck [OPTION]...
  --library=PATH  the back end (default: libinsitu_cuda.so beside this program)
  --device=N      the CUDA device (default: 0)
  --no-timings    check results only
  --load-only     check only what needs no device
Exits with 0 if all checks pass, 1 if any fails, and 77 without a device.
)";

struct Options {
  std::filesystem::path library;
  int32_t ordinal = 0;
  bool timings = true;
  bool load_only = false;
};

std::optional<Options> ParseOptions(std::span<char*> arguments) {
  Options options;
  std::error_code ignored;
  options.library = std::filesystem::read_symlink("/proc/self/exe", ignored)
                        .replace_filename("libinsitu_cuda.so");
  for (const std::string_view argument : arguments) {
    const std::string_view value = argument.substr(argument.find('=') + 1);
    if (argument.starts_with("--library=")) {
      options.library = value;
    } else if (argument.starts_with("--device=")) {
      const auto [end, error] =
          std::from_chars(value.begin(), value.end(), options.ordinal);
      if (error != std::errc() || end != value.end()) return std::nullopt;
    } else if (argument == "--no-timings") {
      options.timings = false;
    } else if (argument == "--load-only") {
      options.load_only = true;
    } else {
      return std::nullopt;
    }
  }
  return options;
}

const Backend* Load(const std::filesystem::path& path, Checker& checker) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = library != nullptr ? dlsym(library, kEntryPointName) : nullptr;
  if (symbol == nullptr) {
    checker.Expect(false, dlerror());
    return nullptr;
  }
  const auto entry = reinterpret_cast<EntryPoint>(symbol);
  checker.Expect(entry(kInterfaceVersion + 1) == nullptr,
                 "the library refuses another interface version");
  const Backend* backend = entry(kInterfaceVersion);
  checker.Expect(backend != nullptr, "the library has this interface version");
  return backend;
}

void RunSuites(Context& context, bool timings) {
  const auto run = [&](const char* name, void (*suite)(Context&)) {
    const Checker before = context.checker;
    suite(context);
    MemoryUsage usage;
    Require(context.device.GetMemoryUsage(&usage));
    context.checker.Expect(usage.held_bytes == 0, "no memory is left held");
    std::printf("%-12s %5" PRId64 " checks, %" PRId64 " failed\n", name,
                context.checker.checks() - before.checks(),
                context.checker.failures() - before.failures());
    std::fflush(stdout);
  };
  run("arguments", CheckArguments);
  run("memory", CheckMemory);
  run("elementwise", CheckElementwise);
  run("products", CheckMatMul);
  run("reductions", CheckReductions);
  run("compaction", CheckCompaction);
  run("support", CheckSupport);
  if (timings) run("timings", ReportTimings);
}

int Conclude(const Checker& checker) {
  std::printf("%s: %" PRId64 " checks, %" PRId64 " failed\n",
              checker.failures() == 0 ? "PASSED" : "FAILED", checker.checks(),
              checker.failures());
  return checker.failures() == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int Run(const Options& options) {
  Checker checker;
  const Backend* backend = Load(options.library, checker);
  if (backend == nullptr) return Conclude(checker);
  CheckBackend(*backend, checker);
  CheckResultTypes(*backend, checker);
  if (options.load_only || checker.failures() > 0) return Conclude(checker);

  DeviceInfo info;
  const Status found = backend->DescribeDevice(options.ordinal, &info);
  if (found.code == Code::kNoDevice) {
    std::printf("SKIPPED: %s\n", found.message);
    return kExitSkipped;
  }
  Require(found);
  std::printf("Device %d: %s, capability %d.%d, %" PRId64 " MiB\n",
              options.ordinal, info.name, info.capability_major,
              info.capability_minor, info.memory_bytes >> 20);
  Device* device = nullptr;
  Require(backend->Open(options.ordinal, kBudgetBytes, &device));
  const DevicePtr owner(device);
  Context context = {*backend, options.ordinal, *device, checker};
  RunSuites(context, options.timings);
  return Conclude(checker);
}

}  // namespace
}  // namespace insitu::device::selfcheck

int main(int argc, char** argv) {
  namespace selfcheck = insitu::device::selfcheck;
  const auto options = selfcheck::ParseOptions({argv + 1, argv + argc});
  if (options) return selfcheck::Run(*options);
  std::fputs(selfcheck::kUsage, stderr);
  return selfcheck::kExitUsage;
}
