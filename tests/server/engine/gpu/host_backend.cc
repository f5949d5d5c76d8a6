// A back end whose device is the host, so that placement, residence and
// fallback can be tested without a GPU. It shares the CUDA back end's budget,
// its checks of views and its per-element functions, and has plain loops for
// the kernels.
//
// While the folder in INSITU_HOST_DEVICE holds a file `fail` or `full`,
// products fail as on a broken or a full device. Each upload appends its size
// to the file `uploads` there.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <new>
#include <span>
#include <vector>

#include "server/engine/cuda/buffer_table.h"
#include "server/engine/cuda/status.h"
#include "server/engine/device.h"
#include "tests/server/engine/gpu/host_kernels.h"

namespace insitu::device {
namespace host {
namespace {

using Access = cuda::BufferTable::Access;

std::filesystem::path ControlFile(const char* name) {
  const char* folder =
      std::getenv("INSITU_HOST_DEVICE");  // NOLINT(concurrency-mt-unsafe)
  return folder == nullptr ? "" : std::filesystem::path(folder) / name;
}

// New memory is full of NaNs, so that reading it unwritten shows.
class HostAllocator final : public cuda::Allocator {
 public:
  Status Allocate(int64_t bytes, std::byte** data) override {
    *data = new std::byte[bytes];
    std::memset(*data, 0xff, bytes);
    return {};
  }
  void Free(std::byte* data) override { delete[] data; }
};

class HostDevice final : public Device {
 public:
  explicit HostDevice(int64_t budget) : buffers_(allocator_, budget) {}

  void Close() noexcept override { delete this; }

  Status Allocate(int64_t bytes, BufferId* buffer) noexcept override {
    return InTurn([&] { return buffers_.Allocate(bytes, buffer); });
  }
  Status Release(BufferId buffer) noexcept override {
    return InTurn([&] { return buffers_.Release(buffer); });
  }
  Status MakeResident(BufferId buffer, const char* key) noexcept override {
    return InTurn([&] { return buffers_.MakeResident(buffer, key); });
  }
  Status FindResident(const char* key, BufferId* buffer) noexcept override {
    return InTurn([&] { return buffers_.FindResident(key, buffer); });
  }
  Status DropResident(const char* key) noexcept override {
    return InTurn([&] { return buffers_.DropResident(key); });
  }
  Status GetMemoryUsage(MemoryUsage* usage) noexcept override {
    return InTurn([&] {
      *usage = buffers_.usage();
      return Status{};
    });
  }
  Status Synchronize() noexcept override { return {}; }

  Status Upload(const void* source, int64_t bytes, BufferId buffer,
                int64_t byte_offset) noexcept override {
    return OnBytes(buffer, Access::kWrite, byte_offset, bytes, [&](auto* data) {
      std::copy_n(static_cast<const std::byte*>(source), bytes, data);
      std::ofstream(ControlFile("uploads"), std::ios::app) << bytes << '\n';
    });
  }

  Status Download(BufferId buffer, int64_t byte_offset, int64_t bytes,
                  void* destination) noexcept override {
    return OnBytes(buffer, Access::kRead, byte_offset, bytes, [&](auto* data) {
      std::copy_n(data, bytes, static_cast<std::byte*>(destination));
    });
  }

  Status Elementwise(const char* op, const View* inputs, int32_t input_count,
                     const View& out) noexcept override {
    return Run({inputs, inputs + input_count}, out, [&](auto& in, auto& to) {
      return host::Elementwise(op, in, to);
    });
  }

  Status Cast(const View& input, const View& out) noexcept override {
    return Run({input}, out,
               [](auto& in, auto& to) { return host::Cast(in[0], to); });
  }

  Status MatMul(const View& a, const View& b, bool accumulate,
                const View& out) noexcept override {
    return Run({a, b}, out, [&](auto& in, auto& to) {
      if (std::filesystem::exists(ControlFile("fail"))) {
        return cuda::Error(Code::kDeviceFailure, "it fell off the bus");
      }
      if (std::filesystem::exists(ControlFile("full"))) {
        return cuda::Error(Code::kOutOfMemory, "another process filled it");
      }
      return host::MatMul(in[0], in[1], accumulate, to);
    });
  }

  Status Reduce(Reduction reduction, const View& input, int32_t axis,
                const View& out) noexcept override {
    return Run({input}, out, [&](auto& in, auto& to) {
      return host::Reduce(reduction, in[0], axis, to);
    });
  }

  Status CompactRows(const View& input, const View& mask, const View& out,
                     int64_t* kept) noexcept override {
    return Run({input, mask}, out, [&](auto& in, auto& to) {
      return host::CompactRows(in[0], in[1], to, kept);
    });
  }

  Status CountSupport(const View& input, const SupportOptions& options,
                      const View& counts) noexcept override {
    return Run({input}, counts, [&](auto& in, auto& to) {
      return host::CountSupport(in, options, to);
    });
  }

  Status CountProductSupport(const View& a, const View& b,
                             const SupportOptions& options,
                             const View& counts) noexcept override {
    return Run({a, b}, counts, [&](auto& in, auto& to) {
      return host::CountSupport(in, options, to);
    });
  }

 private:
  template <typename Body>
  Status InTurn(Body body) noexcept {
    return cuda::AtBoundary("host", [&] {
      const std::lock_guard lock(mutex_);
      return body();
    });
  }

  template <typename Use>
  Status OnBytes(BufferId buffer, Access access, int64_t offset, int64_t bytes,
                 Use use) noexcept {
    return InTurn([&] {
      std::span<std::byte> memory;
      INSITU_DEVICE_TRY(buffers_.GetMemory(buffer, access, &memory));
      if (offset < 0 || bytes < 0 || bytes > std::ssize(memory) - offset) {
        return cuda::Error(Code::kInvalidArgument, "outside of the buffer");
      }
      use(memory.data() + offset);
      return Status{};
    });
  }

  Status Find(const View& view, Access access, Tensor* tensor) {
    std::span<std::byte> memory;
    INSITU_DEVICE_TRY(buffers_.GetMemory(view.buffer, access, &memory));
    return cuda::Resolve(view, memory, tensor);
  }

  template <typename Kernel>
  Status Run(const std::vector<View>& inputs, const View& out,
             Kernel kernel) noexcept {
    return InTurn([&] {
      Tensor to;
      INSITU_DEVICE_TRY(Find(out, Access::kWrite, &to));
      INSITU_DEVICE_TRY(cuda::CheckDistinctElements(to));
      std::vector<Tensor> in;
      for (const View& input : inputs) {
        INSITU_DEVICE_TRY(Find(input, Access::kRead, &in.emplace_back()));
        INSITU_DEVICE_TRY(cuda::CheckDisjoint(in.back(), to));
      }
      return kernel(in, to);
    });
  }

  std::mutex mutex_;
  HostAllocator allocator_;
  cuda::BufferTable buffers_;
};

class HostBackend final : public Backend {
 public:
  Status CountDevices(int32_t* count) const noexcept override {
    *count = 1;
    return {};
  }

  Status DescribeDevice(int32_t ordinal,
                        DeviceInfo* info) const noexcept override {
    if (ordinal != 0) return cuda::Error(Code::kNoDevice, "no such device");
    *info = {.name = "the host", .memory_bytes = int64_t{2} << 30};
    return {};
  }

  Status GetResultType(const char* op, DType operand,
                       DType* result) const noexcept override {
    return host::GetResultType(op, operand, result);
  }

  Status Open(int32_t /*ordinal*/, int64_t budget_bytes,
              Device** device) const noexcept override {
    *device = new (std::nothrow) HostDevice(budget_bytes);
    return *device != nullptr
               ? Status{}
               : cuda::Error(Code::kOutOfMemory, "the host is full");
  }
};

constexpr HostBackend kBackend;

}  // namespace
}  // namespace host

const Backend* insitu_device_backend(uint32_t interface_version) noexcept {
  return interface_version == kInterfaceVersion ? &host::kBackend : nullptr;
}

}  // namespace insitu::device
