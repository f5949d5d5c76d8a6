// Test data on the host, and its copies on the device.

#ifndef INSITU_SERVER_ENGINE_CUDA_SELFCHECK_ARRAY_H_
#define INSITU_SERVER_ENGINE_CUDA_SELFCHECK_ARRAY_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "server/engine/device.h"

namespace insitu::device::selfcheck {

using Shape = std::vector<int64_t>;

inline constexpr DType kFloatTypes[] = {DType::kFloat32, DType::kFloat64};
inline constexpr DType kValueTypes[] = {DType::kBool, DType::kFloat32,
                                        DType::kFloat64};

// Ends the run as failed unless `status` is ok.
void Require(const Status& status);

int64_t CountElements(const Shape& shape);
double RoundTo(DType dtype, double value);
double EpsilonOf(DType dtype);  // 0 for the exact types.

struct Array {
  static Array Filled(DType dtype, const Shape& shape, double value);
  // Uniform in [-scale, scale], or true half of the time. Runs draw the same
  // sequence.
  static Array Random(DType dtype, const Shape& shape, double scale = 1);

  Array BroadcastTo(const Shape& target) const;

  DType dtype;
  Shape shape;
  std::vector<double> values;  // Row-major.
};

// Ways to lay an array out in a buffer.
enum class Order {
  kRowMajor,
  kColumnMajor,
  kPadded,    // Row-major with gaps between rows, like a slice of columns.
  kSpaced,    // Row-major with gaps between elements.
  kReversed,  // Every stride negative.
};
inline constexpr Order kOrders[] = {Order::kRowMajor, Order::kColumnMajor,
                                    Order::kPadded, Order::kSpaced,
                                    Order::kReversed};

std::string Describe(const Array& array, Order order);

// Owns a hold.
class Buffer {
 public:
  Buffer(Device& device, int64_t bytes);
  Buffer(Device& device, const char* resident_key);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  BufferId id() const { return id_; }

 private:
  Device& device_;
  BufferId id_ = 0;
};

View Transposed(View matrix);

// An array on the device, with poison before, after and between its elements.
class DeviceArray {
 public:
  DeviceArray(Device& device, const Array& array,
              Order order = Order::kRowMajor);
  // Poisons the elements too, so that any left unwritten show.
  DeviceArray(Device& device, DType dtype, const Shape& shape,
              Order order = Order::kRowMajor);

  const View& view() const { return view_; }

  // Ends the run as failed if anything but the elements was written.
  Array Read() const;

 private:
  struct Placement;
  static Placement Place(DType dtype, const Shape& shape, Order order);
  DeviceArray(Device& device, const Placement& placement, const Array* array);

  Device& device_;
  int64_t bytes_;
  Buffer buffer_;
  View view_;
};

}  // namespace insitu::device::selfcheck

#endif  // INSITU_SERVER_ENGINE_CUDA_SELFCHECK_ARRAY_H_
