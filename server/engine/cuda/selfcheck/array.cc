#include "server/engine/cuda/selfcheck/array.h"

#include <algorithm>
#include <cfloat>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <utility>

namespace insitu::device::selfcheck {
namespace {

// As a float this is huge, so a kernel that reads it spoils its result.
constexpr std::byte kPoison{0x7e};
constexpr int64_t kMarginElements = 3;

[[noreturn]] void Fail(const char* message) {
  std::printf("FAILED: %s\n", message);
  std::fflush(stdout);
  std::_Exit(EXIT_FAILURE);
}

// Calls `body` with a value of the type that stores `dtype`.
template <typename Body>
auto WithStorage(DType dtype, Body body) {
  if (dtype == DType::kBool) return body(uint8_t{});
  if (dtype == DType::kFloat32) return body(float{});
  if (dtype == DType::kFloat64) return body(double{});
  return body(int64_t{});
}

int64_t SizeOf(DType dtype) {
  return WithStorage(dtype, [](auto stored) { return sizeof stored; });
}

// The offset of each element of `view`, in row-major order.
std::vector<int64_t> ListOffsets(const View& view) {
  std::vector<int64_t> offsets = {view.offset};
  for (int axis = 0; axis < view.rank; ++axis) {
    std::vector<int64_t> longer;
    longer.reserve(offsets.size() * view.shape[axis]);
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < view.shape[axis]; ++i) {
        longer.push_back(offset + i * view.strides[axis]);
      }
    }
    offsets = std::move(longer);
  }
  return offsets;
}

}  // namespace

void Require(const Status& status) {
  if (!status.ok()) Fail(status.message);
}

int64_t CountElements(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

double RoundTo(DType dtype, double value) {
  if (dtype == DType::kBool) return value != 0;
  return dtype == DType::kFloat32 ? static_cast<float>(value) : value;
}

double EpsilonOf(DType dtype) {
  if (dtype == DType::kFloat32) return FLT_EPSILON;
  return dtype == DType::kFloat64 ? DBL_EPSILON : 0;
}

Array Array::Filled(DType dtype, const Shape& shape, double value) {
  return {dtype, shape,
          std::vector<double>(CountElements(shape), RoundTo(dtype, value))};
}

Array Array::Random(DType dtype, const Shape& shape, double scale) {
  thread_local std::mt19937_64 generator;
  Array array = Filled(dtype, shape, 0);
  for (double& value : array.values) {
    const double draw = static_cast<int64_t>(generator()) * 0x1p-63 * scale;
    value = dtype == DType::kBool ? draw > 0 : RoundTo(dtype, draw);
  }
  return array;
}

Array Array::BroadcastTo(const Shape& target) const {
  View view{.rank = static_cast<int32_t>(target.size())};
  std::ranges::copy(target, view.shape);
  int64_t stride = 1;
  for (size_t back = 1; back <= shape.size(); ++back) {
    const int64_t extent = shape[shape.size() - back];
    view.strides[target.size() - back] = extent == 1 ? 0 : stride;
    stride *= extent;
  }
  Array result = {dtype, target, {}};
  for (const int64_t offset : ListOffsets(view)) {
    result.values.push_back(values[offset]);
  }
  return result;
}

std::string Describe(const Array& array, Order order) {
  constexpr const char* kTypeNames[] = {"bool", "float32", "float64", "int64"};
  constexpr const char* kOrderNames[] = {"row-major", "column-major", "padded",
                                         "spaced", "reversed"};
  std::string text = kTypeNames[static_cast<int>(array.dtype)];
  for (const int64_t extent : array.shape) {
    text.append("[").append(std::to_string(extent)).append("]");
  }
  return text + " " + kOrderNames[static_cast<int>(order)];
}

Buffer::Buffer(Device& device, int64_t bytes) : device_(device) {
  Require(device.Allocate(bytes, &id_));
}

Buffer::Buffer(Device& device, const char* resident_key) : device_(device) {
  Require(device.FindResident(resident_key, &id_));
}

Buffer::~Buffer() { Require(device_.Release(id_)); }

View Transposed(View matrix) {
  std::swap(matrix.shape[0], matrix.shape[1]);
  std::swap(matrix.strides[0], matrix.strides[1]);
  return matrix;
}

struct DeviceArray::Placement {
  View view;
  int64_t bytes;
};

DeviceArray::Placement DeviceArray::Place(DType dtype, const Shape& shape,
                                          Order order) {
  View view{.offset = kMarginElements,
            .dtype = dtype,
            .rank = static_cast<int32_t>(shape.size())};
  int64_t span = order == Order::kSpaced ? 2 : 1;
  for (int step = 0; step < view.rank; ++step) {
    const int axis = order == Order::kColumnMajor ? step : view.rank - 1 - step;
    view.shape[axis] = shape[axis];
    view.strides[axis] = order == Order::kReversed ? -span : span;
    span *= shape[axis] + (order == Order::kPadded && step == 0 ? 3 : 0);
  }
  if (order == Order::kReversed) view.offset += span - 1;
  return {view, (span + 2 * kMarginElements) * SizeOf(dtype)};
}

DeviceArray::DeviceArray(Device& device, const Array& array, Order order)
    : DeviceArray(device, Place(array.dtype, array.shape, order), &array) {}

DeviceArray::DeviceArray(Device& device, DType dtype, const Shape& shape,
                         Order order)
    : DeviceArray(device, Place(dtype, shape, order), nullptr) {}

DeviceArray::DeviceArray(Device& device, const Placement& placement,
                         const Array* array)
    : device_(device),
      bytes_(placement.bytes),
      buffer_(device, bytes_),
      view_(placement.view) {
  view_.buffer = buffer_.id();
  std::vector<std::byte> memory(bytes_, kPoison);
  if (array != nullptr) {
    WithStorage(view_.dtype, [&]<typename T>(T) {
      const double* value = array->values.data();
      for (const int64_t offset : ListOffsets(view_)) {
        const T stored = static_cast<T>(*value++);
        std::memcpy(&memory[offset * sizeof(T)], &stored, sizeof(T));
      }
    });
  }
  Require(device.Upload(memory.data(), bytes_, buffer_.id(), 0));
}

Array DeviceArray::Read() const {
  std::vector<std::byte> memory(bytes_);
  Require(device_.Download(buffer_.id(), 0, bytes_, memory.data()));
  Array array = {view_.dtype, {view_.shape, view_.shape + view_.rank}, {}};
  WithStorage(view_.dtype, [&]<typename T>(T stored) {
    for (const int64_t offset : ListOffsets(view_)) {
      std::byte* element = &memory[offset * sizeof(T)];
      std::memcpy(&stored, element, sizeof(T));
      std::fill_n(element, sizeof(T), kPoison);
      array.values.push_back(static_cast<double>(stored));
    }
  });
  if (std::ranges::count(memory, kPoison) != bytes_) {
    Fail("a kernel wrote outside its output");
  }
  return array;
}

}  // namespace insitu::device::selfcheck
