#ifndef SERVER_ENGINE_GPU_DEVICE_ARRAY_H_
#define SERVER_ENGINE_GPU_DEVICE_ARRAY_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/types/tensor.h"
#include "server/engine/device.h"

namespace insitu {

// RESOURCE_EXHAUSTED for a full device, DATA_LOSS for one that has failed, and
// otherwise UNIMPLEMENTED. The text may hold row counts, so it is for the log.
absl::Status FromDevice(const device::Status& status);

// Nullopt unless a device can compute on that type.
std::optional<device::DType> DeviceTypeOf(DType dtype);

// A strided view of device memory, as Tensor is of the host's. Copies share the
// memory. The device must outlive them.
class DeviceArray {
 public:
  // Row-major and uninitialised. `dtype` has a DeviceTypeOf, or is int64.
  static absl::StatusOr<DeviceArray> Allocate(device::Device& device,
                                              DType dtype, Dims shape);
  // Joins at least one tensor along the first axis. One may be a scalar.
  static absl::StatusOr<DeviceArray> Upload(device::Device& device,
                                            absl::Span<const Tensor> parts);
  // The array of this type and shape that MakeResident left under `key`.
  static std::optional<DeviceArray> FindResident(device::Device& device,
                                                 const std::string& key,
                                                 DType dtype, Dims shape);

  // For a whole array that is filled.
  absl::Status MakeResident(const std::string& key) const;
  // Blocks.
  absl::StatusOr<Tensor> Download() const;

  const device::View& view() const { return view_; }
  DType dtype() const { return dtype_; }
  int rank() const { return view_.rank; }
  Dims shape() const { return Dims(view_.shape, view_.rank); }
  int64_t dim(int axis) const { return view_.shape[axis]; }

  // Views. Their arguments must be valid for this array's shape.
  DeviceArray Sliced(int axis, int64_t start, int64_t count,
                     int64_t step = 1) const;
  DeviceArray Permuted(Dims order) const;
  DeviceArray WithAxisMoved(int from, int to) const;

  // Copies only if the array is not contiguous.
  absl::StatusOr<DeviceArray> Reshaped(Dims shape) const;

  // Overwrites the viewed elements with `source`, broadcast and converted.
  absl::Status CopyFrom(const DeviceArray& source) const;

 private:
  class Hold;

  DeviceArray(std::shared_ptr<const Hold> hold, DType dtype, Dims shape);

  absl::StatusOr<DeviceArray> Contiguous() const;

  std::shared_ptr<const Hold> hold_;
  DType dtype_;
  device::View view_;
};

}  // namespace insitu

#endif  // SERVER_ENGINE_GPU_DEVICE_ARRAY_H_
