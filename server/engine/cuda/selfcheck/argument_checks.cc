// Calls that break their contract must fail with the right code, and leave both
// their outputs and the device intact.

#include <cstdint>
#include <limits>
#include <vector>

#include "server/engine/cuda/selfcheck/array.h"
#include "server/engine/cuda/selfcheck/suites.h"

namespace insitu::device::selfcheck {
namespace {

constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();

// Expects `call` to fail with `code`, and quotes it if it does not.
#define EXPECT_CODE(code, call) checker.ExpectCode(call, Code::code, #call)
#define EXPECT_INVALID(call) EXPECT_CODE(kInvalidArgument, call)

View Reshaped(View view, const Shape& shape, const Shape& strides) {
  view.rank = static_cast<int32_t>(shape.size());
  for (int axis = 0; axis < view.rank; ++axis) {
    view.shape[axis] = shape[axis];
    view.strides[axis] = strides[axis];
  }
  return view;
}

template <typename Field>
View With(View view, Field View::* field, std::type_identity_t<Field> value) {
  view.*field = value;
  return view;
}

// `x` and `out` are 4 x 4 float64 matrices in buffers of 22 elements.
void CheckViews(Device& device, Checker& checker, View x, View out) {
  const View malformed[] = {
      With(x, &View::buffer, 0),
      With(x, &View::buffer, kHuge),
      With(x, &View::rank, -1),
      With(x, &View::rank, kMaxRank + 1),
      With(x, &View::dtype, static_cast<DType>(99)),
      With(x, &View::offset, -1),
      With(x, &View::offset, 7),
      With(x, &View::offset, kHuge),
      Reshaped(x, {4, -4}, {4, 1}),
      Reshaped(x, {4, 4}, {-4, 1}),
      Reshaped(x, {4, 4}, {kHuge, 1}),
      Reshaped(x, {4, 4}, {-kHuge - 1, 1}),
      Reshaped(x, {4, 4}, {kHuge / 3, kHuge / 3}),
      Reshaped(x, {kHuge, kHuge}, {0, 0}),
  };
  for (const View& bad : malformed) {
    EXPECT_INVALID(device.Cast(bad, out));
    EXPECT_INVALID(device.Cast(out, bad));
    EXPECT_INVALID(device.MatMul(x, bad, false, out));
  }
  EXPECT_INVALID(device.Cast(x, Reshaped(out, {4, 4}, {0, 1})));
  EXPECT_INVALID(device.Cast(x, Reshaped(out, {4, 4}, {3, 1})));
  EXPECT_INVALID(device.Cast(Transposed(out), out));
  EXPECT_INVALID(device.MatMul(x, out, false, out));
}

void CheckKernelArguments(Device& device, Checker& checker, View x, View out) {
  const View narrow = With(x, &View::dtype, DType::kFloat32);
  const View flags = With(x, &View::dtype, DType::kBool);
  const View row = Reshaped(x, {4}, {1});
  const View out_row = Reshaped(out, {4}, {1});
  const View counts = With(out_row, &View::dtype, DType::kInt64);
  const View mixed[] = {narrow, x, x, x};
  EXPECT_CODE(kUnsupported, device.Elementwise("erf", &x, 1, out));
  EXPECT_CODE(kUnsupported, device.Elementwise("exp", &flags, 1, out));
  EXPECT_INVALID(device.Elementwise(nullptr, &x, 1, out));
  EXPECT_INVALID(device.Elementwise("exp", nullptr, 1, out));
  EXPECT_INVALID(device.Elementwise("exp", &x, 0, out));
  EXPECT_INVALID(device.Elementwise("add", &x, 1, out));
  EXPECT_INVALID(device.Elementwise("add", mixed, 2, out));
  EXPECT_INVALID(device.Elementwise("where", mixed, 3, out));
  EXPECT_INVALID(device.Elementwise("add", mixed, 4, out));
  EXPECT_INVALID(device.Elementwise("isnan", &x, 1, out));
  EXPECT_INVALID(device.Cast(x, out_row));
  EXPECT_INVALID(device.Cast(Reshaped(x, {3}, {1}), out));
  EXPECT_CODE(kUnsupported, device.Cast(row, counts));

  EXPECT_INVALID(device.MatMul(x, narrow, false, out));
  EXPECT_INVALID(device.MatMul(x, row, false, out));
  EXPECT_INVALID(device.MatMul(x, Reshaped(x, {3, 4}, {4, 1}), false, out));
  EXPECT_INVALID(device.MatMul(x, Reshaped(x, {}, {}), false, out));
  EXPECT_CODE(kUnsupported,
              device.MatMul(Reshaped(x, {1, 4, 4}, {0, 4, 1}), x, false, out));

  EXPECT_INVALID(device.Reduce(Reduction::kSum, x, 2, out_row));
  EXPECT_INVALID(device.Reduce(Reduction::kSum, x, -1, out_row));
  EXPECT_INVALID(device.Reduce(Reduction::kSum, x, 0, out));
  EXPECT_INVALID(device.Reduce(Reduction::kAny, x, 0, out_row));
  EXPECT_INVALID(device.Reduce(Reduction::kMoments, x, 0, out_row));
  EXPECT_INVALID(device.Reduce(static_cast<Reduction>(99), x, 0, out_row));
  EXPECT_INVALID(
      device.Reduce(Reduction::kMin, Reshaped(x, {0, 4}, {4, 1}), 0, out_row));

  const DeviceArray all(device, Array::Filled(DType::kBool, {4}, 1));
  int64_t kept = 0;
  EXPECT_INVALID(device.CompactRows(x, row, out, &kept));
  EXPECT_INVALID(device.CompactRows(x, flags, out, &kept));
  EXPECT_INVALID(device.CompactRows(x, all.view(), out_row, &kept));
  EXPECT_INVALID(device.CompactRows(x, all.view(), out, nullptr));
  EXPECT_INVALID(
      device.CompactRows(x, all.view(), Reshaped(out, {3, 4}, {4, 1}), &kept));

  EXPECT_INVALID(device.CountSupport(x, {.threshold = -1}, counts));
  EXPECT_INVALID(device.CountSupport(x, {}, out_row));
  EXPECT_INVALID(device.CountSupport(row, {}, counts));
  EXPECT_INVALID(device.CountSupport(Reshaped(x, {}, {}), {}, counts));
  EXPECT_INVALID(device.CountProductSupport(x, row, {}, counts));
  EXPECT_INVALID(device.CountProductSupport(x, narrow, {}, counts));
}

void CheckBufferArguments(Device& device, Checker& checker) {
  const Buffer buffer(device, 8);
  char bytes[16] = {};
  BufferId id = 0;
  EXPECT_INVALID(device.Allocate(-1, &id));
  EXPECT_INVALID(device.Allocate(8, nullptr));
  EXPECT_CODE(kOutOfMemory, device.Allocate(kHuge, &id));
  EXPECT_INVALID(device.Release(0));
  EXPECT_INVALID(device.Upload(bytes, 9, buffer.id(), 0));
  EXPECT_INVALID(device.Upload(bytes, 1, buffer.id(), -1));
  EXPECT_INVALID(device.Upload(nullptr, 1, buffer.id(), 0));
  EXPECT_INVALID(device.Download(buffer.id(), 1, 8, bytes));
  EXPECT_INVALID(device.Download(buffer.id(), 0, -1, bytes));
  EXPECT_INVALID(device.Download(buffer.id(), kHuge, kHuge, bytes));
  EXPECT_INVALID(device.Download(buffer.id(), 0, 1, nullptr));
  EXPECT_INVALID(device.MakeResident(buffer.id(), nullptr));
  EXPECT_INVALID(device.FindResident(nullptr, &id));
  EXPECT_INVALID(device.FindResident("key", nullptr));
  EXPECT_INVALID(device.DropResident(nullptr));
  EXPECT_INVALID(device.GetMemoryUsage(nullptr));
}

}  // namespace

void CheckBackend(const Backend& backend, Checker& checker) {
  DType type = {};
  DeviceInfo info;
  Device* device = nullptr;
  EXPECT_INVALID(backend.CountDevices(nullptr));
  EXPECT_INVALID(backend.DescribeDevice(0, nullptr));
  EXPECT_INVALID(backend.Open(0, 0, nullptr));
  EXPECT_INVALID(backend.GetResultType(nullptr, DType::kFloat32, &type));
  EXPECT_INVALID(backend.GetResultType("exp", DType::kFloat32, nullptr));
  EXPECT_CODE(kUnsupported, backend.GetResultType("", DType::kFloat32, &type));
  EXPECT_CODE(kUnsupported, backend.GetResultType("add", DType::kInt64, &type));

  int32_t count = 0;
  const Status counted = backend.CountDevices(&count);
  checker.ExpectCode(counted, count > 0 ? Code::kOk : Code::kNoDevice,
                     "counting devices");
  EXPECT_CODE(kNoDevice, backend.DescribeDevice(count, &info));
  EXPECT_CODE(kNoDevice, backend.Open(count, 0, &device));
  EXPECT_CODE(kNoDevice, backend.Open(-1, 0, &device));
}

void CheckArguments(Context& context) {
  Checker& checker = context.checker;
  Device* unopened = nullptr;
  EXPECT_INVALID(context.backend.Open(context.ordinal, -1, &unopened));

  const Array before = Array::Random(DType::kFloat64, {4, 4});
  const DeviceArray x(context.device, Array::Random(DType::kFloat64, {4, 4}));
  const DeviceArray out(context.device, before);
  CheckViews(context.device, checker, x.view(), out.view());
  CheckKernelArguments(context.device, checker, x.view(), out.view());
  CheckBufferArguments(context.device, checker);
  checker.ExpectValues(out.Read().values, before.values,
                       "failed calls leave the output alone");
}

}  // namespace insitu::device::selfcheck
