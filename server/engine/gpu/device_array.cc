#include "server/engine/gpu/device_array.h"

#include <algorithm>
#include <utility>

#include "common/base/errors.h"
#include "common/ops/shape_rules.h"

namespace insitu {
namespace {

void SetRowMajor(Dims shape, device::View& view) {
  view.rank = static_cast<int32_t>(shape.size());
  int64_t stride = 1;
  for (int axis = view.rank - 1; axis >= 0; --axis) {
    view.shape[axis] = shape[axis];
    view.strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
}

bool IsRowMajor(const device::View& view) {
  int64_t stride = 1;
  for (int axis = view.rank - 1; axis >= 0; --axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != stride) return false;
    stride *= view.shape[axis];
  }
  return true;
}

}  // namespace

absl::Status FromDevice(const device::Status& status) {
  switch (status.code) {
    case device::Code::kOk:
      return absl::OkStatus();
    case device::Code::kOutOfMemory:
      return absl::ResourceExhaustedError(status.message);
    case device::Code::kNoDevice:
    case device::Code::kDeviceFailure:
      return absl::DataLossError(status.message);
    default:
      return absl::UnimplementedError(status.message);
  }
}

std::optional<device::DType> DeviceTypeOf(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return device::DType::kBool;
    case DType::kFloat32:
      return device::DType::kFloat32;
    case DType::kFloat64:
      return device::DType::kFloat64;
    default:
      return std::nullopt;
  }
}

class DeviceArray::Hold {
 public:
  Hold(device::Device& device, device::BufferId buffer)
      : device_(device), buffer_(buffer) {}
  // A device that fails here fails the next call too.
  ~Hold() { static_cast<void>(device_.Release(buffer_)); }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

  device::Device& device() const { return device_; }
  device::BufferId buffer() const { return buffer_; }

 private:
  device::Device& device_;
  const device::BufferId buffer_;
};

DeviceArray::DeviceArray(std::shared_ptr<const Hold> hold, DType dtype,
                         Dims shape)
    : hold_(std::move(hold)),
      dtype_(dtype),
      view_{.buffer = hold_->buffer(),
            .dtype = DeviceTypeOf(dtype).value_or(device::DType::kInt64)} {
  SetRowMajor(shape, view_);
}

absl::StatusOr<DeviceArray> DeviceArray::Allocate(device::Device& device,
                                                  DType dtype, Dims shape) {
  if (shape.size() > device::kMaxRank || !CheckShapeLimits(shape).ok()) {
    return absl::UnimplementedError("an array is too large for the device");
  }
  device::BufferId buffer = 0;
  RETURN_IF_ERROR(FromDevice(
      device.Allocate(ElementCount(shape) * SizeOf(dtype), &buffer)));
  return DeviceArray(std::make_shared<Hold>(device, buffer), dtype, shape);
}

absl::StatusOr<DeviceArray> DeviceArray::Upload(
    device::Device& device, absl::Span<const Tensor> parts) {
  Shape shape = parts[0].shape();
  for (const Tensor& part : parts.subspan(1)) shape[0] += part.dim(0);
  ASSIGN_OR_RETURN(DeviceArray joined,
                   Allocate(device, parts[0].dtype(), shape));
  int64_t offset = 0;
  for (const Tensor& part : parts) {
    ASSIGN_OR_RETURN(const Tensor dense, part.Contiguous());
    RETURN_IF_ERROR(
        FromDevice(device.Upload(dense.data<std::byte>(), dense.ByteSize(),
                                 joined.view_.buffer, offset)));
    offset += dense.ByteSize();
  }
  return joined;
}

std::optional<DeviceArray> DeviceArray::FindResident(device::Device& device,
                                                     const std::string& key,
                                                     DType dtype, Dims shape) {
  device::BufferId buffer = 0;
  if (!device.FindResident(key.c_str(), &buffer).ok()) return std::nullopt;
  return DeviceArray(std::make_shared<Hold>(device, buffer), dtype, shape);
}

absl::Status DeviceArray::MakeResident(const std::string& key) const {
  return FromDevice(hold_->device().MakeResident(view_.buffer, key.c_str()));
}

absl::StatusOr<Tensor> DeviceArray::Download() const {
  ASSIGN_OR_RETURN(
      Tensor tensor,
      Tensor::Allocate(dtype_, Shape(shape().begin(), shape().end())));
  if (tensor.size() == 0) return tensor;
  ASSIGN_OR_RETURN(const DeviceArray dense, Contiguous());
  RETURN_IF_ERROR(FromDevice(hold_->device().Download(
      dense.view_.buffer, dense.view_.offset * SizeOf(dtype_),
      tensor.ByteSize(), tensor.mutable_data<std::byte>())));
  return tensor;
}

DeviceArray DeviceArray::Sliced(int axis, int64_t start, int64_t count,
                                int64_t step) const {
  DeviceArray slice = *this;
  slice.view_.shape[axis] = count;
  if (ElementCount(slice.shape()) > 0) {
    slice.view_.offset += start * view_.strides[axis];
  }
  if (count > 1) slice.view_.strides[axis] *= step;
  return slice;
}

DeviceArray DeviceArray::Permuted(Dims order) const {
  DeviceArray permuted = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    permuted.view_.shape[axis] = view_.shape[order[axis]];
    permuted.view_.strides[axis] = view_.strides[order[axis]];
  }
  return permuted;
}

DeviceArray DeviceArray::WithAxisMoved(int from, int to) const {
  Ints order = AllAxes(rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Permuted(order);
}

absl::StatusOr<DeviceArray> DeviceArray::Contiguous() const {
  if (IsRowMajor(view_)) return *this;
  ASSIGN_OR_RETURN(DeviceArray dense,
                   Allocate(hold_->device(), dtype_, shape()));
  RETURN_IF_ERROR(dense.CopyFrom(*this));
  return dense;
}

absl::StatusOr<DeviceArray> DeviceArray::Reshaped(Dims shape) const {
  if (shape == this->shape()) return *this;
  ASSIGN_OR_RETURN(DeviceArray reshaped, Contiguous());
  SetRowMajor(shape, reshaped.view_);
  return reshaped;
}

absl::Status DeviceArray::CopyFrom(const DeviceArray& source) const {
  return FromDevice(hold_->device().Cast(source.view_, view_));
}

}  // namespace insitu
