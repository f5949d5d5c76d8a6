// The interface between the engine and an accelerator back end that is loaded
// with dlopen.
//
// The two sides may be built by different compilers against different standard
// libraries. So only plain structs and calls of pure virtual methods cross this
// boundary, no exception does, and each side frees what it allocated. Any
// change to a type or to the methods below must raise kInterfaceVersion.
//
//   auto entry = reinterpret_cast<EntryPoint>(dlsym(library, kEntryPointName));
//   const Backend* backend = entry(kInterfaceVersion);
//   Device* device = nullptr;
//   if (!backend->Open(0, budget_bytes, &device).ok()) return RunOnCpu();
//   DevicePtr owner(device);

#ifndef INSITU_SERVER_ENGINE_DEVICE_H_
#define INSITU_SERVER_ENGINE_DEVICE_H_

#include <cstdint>
#include <memory>

// The sizes of the enums and the entry point's name are part of the ABI.
// NOLINTBEGIN(performance-enum-size,readability-identifier-naming)
namespace insitu::device {

inline constexpr uint32_t kInterfaceVersion = 1;
inline constexpr char kEntryPointName[] = "insitu_device_backend";
inline constexpr int kMaxRank = 8;

// After kNoDevice, kOutOfMemory or kUnsupported the same work can run on the
// CPU. A call that fails leaves its outputs as they were, unless the code is
// kDeviceFailure.
enum class Code : int32_t {
  kOk = 0,
  kNoDevice = 1,         // No driver, too old a driver, or no such device.
  kOutOfMemory = 2,      // The budget, the device or the host is exhausted.
  kUnsupported = 3,      // No kernel for this op, type, rank or device.
  kInvalidArgument = 4,  // The call breaks its contract.
  kNotFound = 5,         // Nothing is resident under the key.
  kDeviceFailure = 6,    // The device's contents can no longer be trusted.
};

struct [[nodiscard]] Status {
  bool ok() const { return code == Code::kOk; }

  Code code = Code::kOk;
  // NUL-terminated. It may quote shapes and sizes, which reveal row counts, but
  // never elements.
  char message[252] = {};
};

// A bool is one byte: any non-zero byte reads as true, and true is written as
// 1. kInt64 serves only for the support counters.
enum class DType : int32_t { kBool, kFloat32, kFloat64, kInt64 };

// One hold on device memory. A device never issues an id twice, nor the id 0.
using BufferId = uint64_t;

// A strided tensor of at most 2^40 elements within a buffer. The offset and the
// strides count elements; a stride may be negative, or 0 to broadcast.
struct View {
  BufferId buffer = 0;
  int64_t offset = 0;
  DType dtype = DType::kFloat64;
  int32_t rank = 0;
  int64_t shape[kMaxRank] = {};
  int64_t strides[kMaxRank] = {};
};

// Below, "out" is the type of the output, whose shape is the input's without
// the reduced axis.
enum class Reduction : int32_t {
  // Accumulated in float64. Out: float32 or float64.
  kSum,
  kNanSum,
  // NaN propagates, and an empty axis is an error. Out: the input's type.
  kMin,
  kMax,
  // Out: bool.
  kAny,
  // Out: float64, with a new first axis that holds the count, the mean and the
  // sum of squared deviations from it. No elements give three zeros.
  kMoments,
  kNanMoments,
};

struct SupportOptions {
  int64_t threshold = 0;  // Counters saturate here, and reading then stops.
  bool nan_is_zero = false;
  bool accumulate = false;  // Continue from the counts of earlier rows.
};

struct DeviceInfo {
  char name[256] = {};  // NUL-terminated.
  int64_t memory_bytes = 0;
  int32_t capability_major = 0;
  int32_t capability_minor = 0;
};

struct MemoryUsage {
  int64_t budget_bytes = 0;
  int64_t held_bytes = 0;       // In use.
  int64_t evictable_bytes = 0;  // Resident, and held by nobody.
  int64_t evictions = 0;        // Since the device was opened.
};

// One queue of work on one accelerator, with a memory budget of its own.
//
// Threading: any thread may call; calls take turns, and take effect in that
// order. A call may change which accelerator is current for its thread.
//
// Blocking: methods return once their work is queued, except those that say
// they block, and any that finds the device's memory full. Those wait for all
// earlier work, keep other callers waiting too, and report a failure of that
// work as kDeviceFailure.
//
// Arguments: ids, views and enumerators are checked, and host pointers are not
// retained. An output must not lie in a resident buffer, address an element
// twice, or span bytes that an input spans. Kernels may take scratch memory
// from the budget, so they too can evict, or fail with kOutOfMemory.
class Device {
 public:
  // Blocks, then frees every buffer and this object. No other call may be in
  // progress or follow.
  virtual void Close() noexcept = 0;

  // Gives a hold on uninitialised memory. To make room it evicts resident
  // buffers that nobody holds, those unused for longest first. A request that
  // the budget could not meet even then evicts nothing.
  virtual Status Allocate(int64_t bytes, BufferId* buffer) noexcept = 0;

  // Ends a hold. Work already queued on the buffer still completes.
  virtual Status Release(BufferId buffer) noexcept = 0;

  // Makes a filled buffer read-only and lets it outlive its holds, in place of
  // any other under `key`. The caller still holds it. A key must change when
  // the contents would, so it should include the dataset's version.
  virtual Status MakeResident(BufferId buffer, const char* key) noexcept = 0;

  // Gives a new hold on the buffer under `key`, or fails with kNotFound.
  virtual Status FindResident(const char* key, BufferId* buffer) noexcept = 0;

  // Forgets `key`, or fails with kNotFound. The memory is freed when the last
  // hold on it ends.
  virtual Status DropResident(const char* key) noexcept = 0;

  virtual Status GetMemoryUsage(MemoryUsage* usage) noexcept = 0;

  // Blocks unless the upload is small. Either way `source` is free on return.
  virtual Status Upload(const void* source, int64_t bytes, BufferId buffer,
                        int64_t byte_offset) noexcept = 0;

  // These two block.
  virtual Status Download(BufferId buffer, int64_t byte_offset, int64_t bytes,
                          void* destination) noexcept = 0;
  virtual Status Synchronize() noexcept = 0;

  // Applies the NumPy function `op` to inputs broadcast to the shape of `out`,
  // which may be the very same view as an input. Nothing is promoted: inputs
  // share one type, except that the condition of "where" is bool, and `out` has
  // the type that Backend::GetResultType gives.
  virtual Status Elementwise(const char* op, const View* inputs,
                             int32_t input_count, const View& out) noexcept = 0;

  // Copies `input`, broadcast as above, converting it to the type of `out`.
  virtual Status Cast(const View& input, const View& out) noexcept = 0;

  // Computes `out = a @ b`, or `out += a @ b`, for vectors and matrices of one
  // floating-point type, in that type's full precision.
  virtual Status MatMul(const View& a, const View& b, bool accumulate,
                        const View& out) noexcept = 0;

  // Reduces along `axis`, which lies in [0, rank). The same call on the same
  // data gives the same bits.
  virtual Status Reduce(Reduction reduction, const View& input, int32_t axis,
                        const View& out) noexcept = 0;

  // Copies the rows (slices of axis 0) where the bool vector `mask` is true, in
  // order, to the first `*kept` rows of `out`, which must have that many.
  // Blocks.
  virtual Status CompactRows(const View& input, const View& mask,
                             const View& out, int64_t* kept) noexcept = 0;

  // Counts the non-zero rows of a vector, or of each column of a matrix.
  // `counts` is an int64 vector with one element for each column.
  virtual Status CountSupport(const View& input, const SupportOptions& options,
                              const View& counts) noexcept = 0;

  // As CountSupport of `a * b`, for inputs of one shape and type.
  virtual Status CountProductSupport(const View& a, const View& b,
                                     const SupportOptions& options,
                                     const View& counts) noexcept = 0;

 protected:
  ~Device() = default;
};

struct DeviceCloser {
  void operator()(Device* device) const { device->Close(); }
};
using DevicePtr = std::unique_ptr<Device, DeviceCloser>;

// Thread-safe, and owned by the library, which must stay loaded while any
// device is open. The first call that needs the driver may block for seconds;
// a child forked after it cannot use the back end.
class Backend {
 public:
  // Fails with kNoDevice instead of counting zero.
  virtual Status CountDevices(int32_t* count) const noexcept = 0;
  virtual Status DescribeDevice(int32_t ordinal,
                                DeviceInfo* info) const noexcept = 0;

  // Gives the type that Device::Elementwise writes for `op` on inputs of type
  // `operand`, or fails with kUnsupported. Needs no driver.
  virtual Status GetResultType(const char* op, DType operand,
                               DType* result) const noexcept = 0;

  // The caller owns the device. The budget limits buffers and scratch memory,
  // and reserves nothing.
  virtual Status Open(int32_t ordinal, int64_t budget_bytes,
                      Device** device) const noexcept = 0;

 protected:
  ~Backend() = default;
};

// The library's one exported symbol. Returns null unless the library implements
// `interface_version`.
extern "C" const Backend* insitu_device_backend(
    uint32_t interface_version) noexcept;
using EntryPoint = decltype(&insitu_device_backend);

}  // namespace insitu::device
// NOLINTEND(performance-enum-size,readability-identifier-naming)

#endif  // INSITU_SERVER_ENGINE_DEVICE_H_
