// Some of ONNX Runtime's kernels leave part of an output unwritten, and it must
// not hold the rows that an earlier call left there. Every tensor comes from
// posix_memalign, so this program has its own. An OrtAllocator would not do: it
// is not asked for the constants that are folded while a model loads.
#include <malloc.h>

#include <cerrno>
#include <cstring>

// NOLINTNEXTLINE(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" int posix_memalign(void** memory, size_t alignment,
                              size_t bytes) noexcept {
  void* allocated = memalign(alignment, bytes);
  if (allocated == nullptr) return ENOMEM;
  *memory = std::memset(allocated, 0, bytes);
  return 0;
}
