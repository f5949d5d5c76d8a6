#include "server/engine/cuda/cuda_device.h"

#include <array>
#include <cinttypes>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "server/engine/cuda/cuda_status.h"
#include "server/engine/cuda/kernels.h"
#include "server/engine/cuda/layout.h"
#include "server/engine/cuda/queue.h"
#include "server/engine/cuda/status.h"
#include "server/engine/cuda/tensor.h"

namespace insitu::device::cuda {
namespace {

using Access = BufferTable::Access;

constexpr int kMaxInputs = kMaxOperands - 1;

// A call's views, once they have been checked.
struct Arguments {
  std::array<Tensor, kMaxInputs> inputs;
  Tensor out;
};

// Serialises calls, and turns ids and views into device memory.
class CudaDevice final : public Device {
 public:
  CudaDevice(int ordinal, std::unique_ptr<Queue> queue)
      : ordinal_(ordinal), queue_(std::move(queue)) {}

  void Close() noexcept override {
    cudaSetDevice(ordinal_);
    delete this;
  }

  Status Allocate(int64_t bytes, BufferId* buffer) noexcept override {
    return InTurn("Allocate", [&] {
      INSITU_DEVICE_TRY(CheckNotNull(buffer, "the result"));
      return queue_->buffers().Allocate(bytes, buffer);
    });
  }

  Status Release(BufferId buffer) noexcept override {
    return InTurn("Release", [&] { return queue_->buffers().Release(buffer); });
  }

  Status MakeResident(BufferId buffer, const char* key) noexcept override {
    return InTurn("MakeResident", [&] {
      INSITU_DEVICE_TRY(CheckNotNull(key, "the key"));
      return queue_->buffers().MakeResident(buffer, key);
    });
  }

  Status FindResident(const char* key, BufferId* buffer) noexcept override {
    return InTurn("FindResident", [&] {
      INSITU_DEVICE_TRY(CheckNotNull(key, "the key"));
      INSITU_DEVICE_TRY(CheckNotNull(buffer, "the result"));
      return queue_->buffers().FindResident(key, buffer);
    });
  }

  Status DropResident(const char* key) noexcept override {
    return InTurn("DropResident", [&] {
      INSITU_DEVICE_TRY(CheckNotNull(key, "the key"));
      return queue_->buffers().DropResident(key);
    });
  }

  Status GetMemoryUsage(MemoryUsage* usage) noexcept override {
    return InTurn("GetMemoryUsage", [&] {
      INSITU_DEVICE_TRY(CheckNotNull(usage, "the result"));
      *usage = queue_->buffers().usage();
      return Status{};
    });
  }

  Status Upload(const void* source, int64_t bytes, BufferId buffer,
                int64_t byte_offset) noexcept override {
    return InTurn("Upload", [&] {
      if (bytes > 0) INSITU_DEVICE_TRY(CheckNotNull(source, "the source"));
      std::byte* data = nullptr;
      INSITU_DEVICE_TRY(
          FindRange(buffer, Access::kWrite, byte_offset, bytes, &data));
      return queue_->Upload(source, bytes, data);
    });
  }

  Status Download(BufferId buffer, int64_t byte_offset, int64_t bytes,
                  void* destination) noexcept override {
    return InTurn("Download", [&] {
      std::byte* data = nullptr;
      INSITU_DEVICE_TRY(
          FindRange(buffer, Access::kRead, byte_offset, bytes, &data));
      if (bytes > 0) {
        INSITU_DEVICE_TRY(CheckNotNull(destination, "the destination"));
      }
      return queue_->Download(data, bytes, destination);
    });
  }

  Status Synchronize() noexcept override {
    return InTurn("Synchronize", [&] { return queue_->Synchronize(); });
  }

  Status Elementwise(const char* op, const View* inputs, int32_t input_count,
                     const View& out) noexcept override {
    return InTurn(op != nullptr ? op : "Elementwise", [&] {
      INSITU_DEVICE_TRY(CheckNotNull(op, "the op"));
      INSITU_DEVICE_TRY(CheckNotNull(inputs, "the list of inputs"));
      if (input_count < 1 || input_count > kMaxInputs) {
        return Error(Code::kInvalidArgument, "no op takes %d inputs",
                     input_count);
      }
      Arguments arguments;
      INSITU_DEVICE_TRY(
          BindBroadcasting({inputs, inputs + input_count}, out, &arguments));
      return cuda::Elementwise(*queue_, op,
                               std::span(arguments.inputs).first(input_count),
                               arguments.out);
    });
  }

  Status Cast(const View& input, const View& out) noexcept override {
    return InTurn("Cast", [&] {
      Arguments arguments;
      INSITU_DEVICE_TRY(BindBroadcasting({&input, 1}, out, &arguments));
      return cuda::Cast(*queue_, arguments.inputs[0], arguments.out);
    });
  }

  Status MatMul(const View& a, const View& b, bool accumulate,
                const View& out) noexcept override {
    return RunKernel("MatMul", std::array{a, b}, out, [&](const Arguments& x) {
      return cuda::MatMul(*queue_, x.inputs[0], x.inputs[1], accumulate, x.out);
    });
  }

  Status Reduce(Reduction reduction, const View& input, int32_t axis,
                const View& out) noexcept override {
    return RunKernel("Reduce", {&input, 1}, out, [&](const Arguments& x) {
      return cuda::Reduce(*queue_, reduction, x.inputs[0], axis, x.out);
    });
  }

  Status CompactRows(const View& input, const View& mask, const View& out,
                     int64_t* kept) noexcept override {
    return RunKernel("CompactRows", std::array{input, mask}, out,
                     [&](const Arguments& x) {
                       INSITU_DEVICE_TRY(CheckNotNull(kept, "the result"));
                       return cuda::CompactRows(*queue_, x.inputs[0],
                                                x.inputs[1], x.out, kept);
                     });
  }

  Status CountSupport(const View& input, const SupportOptions& options,
                      const View& counts) noexcept override {
    return RunKernel("CountSupport", {&input, 1}, counts,
                     [&](const Arguments& x) {
                       return cuda::CountSupport(*queue_, x.inputs[0], nullptr,
                                                 options, x.out);
                     });
  }

  Status CountProductSupport(const View& a, const View& b,
                             const SupportOptions& options,
                             const View& counts) noexcept override {
    return RunKernel("CountProductSupport", std::array{a, b}, counts,
                     [&](const Arguments& x) {
                       return cuda::CountSupport(*queue_, x.inputs[0],
                                                 &x.inputs[1], options, x.out);
                     });
  }

 private:
  template <typename Body>
  Status InTurn(const char* operation, Body body) noexcept {
    return AtBoundary(operation, [&] {
      const std::lock_guard lock(mutex_);
      INSITU_DEVICE_TRY(ToStatus(cudaSetDevice(ordinal_)));
      return body();
    });
  }

  // For kernels whose output must lie apart from every input.
  template <typename Kernel>
  Status RunKernel(const char* operation, std::span<const View> inputs,
                   const View& out, Kernel kernel) noexcept {
    return InTurn(operation, [&] {
      Arguments arguments;
      INSITU_DEVICE_TRY(Bind(inputs, out, &arguments));
      for (size_t i = 0; i < inputs.size(); ++i) {
        INSITU_DEVICE_TRY(CheckDisjoint(arguments.inputs[i], arguments.out));
      }
      return kernel(arguments);
    });
  }

  Status BindBroadcasting(std::span<const View> inputs, const View& out,
                          Arguments* arguments) {
    INSITU_DEVICE_TRY(Bind(inputs, out, arguments));
    for (Tensor& input : std::span(arguments->inputs).first(inputs.size())) {
      INSITU_DEVICE_TRY(Broadcast(input, arguments->out.extents(), &input));
      if (input != arguments->out) {
        INSITU_DEVICE_TRY(CheckDisjoint(input, arguments->out));
      }
    }
    return {};
  }

  Status Bind(std::span<const View> inputs, const View& out,
              Arguments* arguments) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      INSITU_DEVICE_TRY(
          FindTensor(inputs[i], Access::kRead, &arguments->inputs[i]));
    }
    INSITU_DEVICE_TRY(FindTensor(out, Access::kWrite, &arguments->out));
    return CheckDistinctElements(arguments->out);
  }

  Status FindTensor(const View& view, Access access, Tensor* tensor) {
    std::span<std::byte> memory;
    INSITU_DEVICE_TRY(
        queue_->buffers().GetMemory(view.buffer, access, &memory));
    return Resolve(view, memory, tensor);
  }

  Status FindRange(BufferId buffer, Access access, int64_t offset,
                   int64_t bytes, std::byte** data) {
    std::span<std::byte> memory;
    INSITU_DEVICE_TRY(queue_->buffers().GetMemory(buffer, access, &memory));
    if (offset < 0 || bytes < 0 || bytes > std::ssize(memory) - offset) {
      return Error(Code::kInvalidArgument,
                   "%" PRId64 " bytes at offset %" PRId64
                   " do not lie in a buffer of %zu",
                   bytes, offset, memory.size());
    }
    *data = memory.data() + offset;
    return {};
  }

  const int ordinal_;
  std::mutex mutex_;
  const std::unique_ptr<Queue> queue_;  // What it points to needs mutex_.
};

}  // namespace

Status OpenDevice(int ordinal, int64_t budget_bytes, Device** device) {
  if (budget_bytes < 0) {
    return Error(Code::kInvalidArgument, "the budget %" PRId64 " is negative",
                 budget_bytes);
  }
  INSITU_DEVICE_TRY(ToStatus(cudaSetDevice(ordinal)));
  bool launch_early = false;
  INSITU_DEVICE_TRY(InspectKernels(&launch_early));
  std::unique_ptr<Queue> queue;
  INSITU_DEVICE_TRY(Queue::Create(ordinal, budget_bytes, launch_early, &queue));
  *device = new CudaDevice(ordinal, std::move(queue));
  return {};
}

}  // namespace insitu::device::cuda
