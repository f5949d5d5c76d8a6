// The budget, resident buffers, and calls from several threads.

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "server/engine/cuda/selfcheck/array.h"
#include "server/engine/cuda/selfcheck/suites.h"

namespace insitu::device::selfcheck {
namespace {

constexpr int64_t kMiB = 1 << 20;

DevicePtr OpenWithBudget(Context& context, int64_t bytes) {
  Device* device = nullptr;
  Require(context.backend.Open(context.ordinal, bytes, &device));
  return DevicePtr(device);
}

MemoryUsage UsageOf(Device& device) {
  MemoryUsage usage;
  Require(device.GetMemoryUsage(&usage));
  return usage;
}

// Leaves 1 MiB resident and unheld, ending in `mark`.
void Store(Device& device, const char* key, char mark) {
  const Buffer buffer(device, kMiB);
  Require(device.Upload(&mark, 1, buffer.id(), kMiB - 1));
  Require(device.MakeResident(buffer.id(), key));
}

char MarkOf(Device& device, const Buffer& buffer) {
  char mark = 0;
  Require(device.Download(buffer.id(), kMiB - 1, 1, &mark));
  return mark;
}

// The one-letter keys that are resident. It uses them in the order given.
std::string ResidentAmong(Device& device, const std::string& keys) {
  std::string found;
  for (const char key : keys) {
    BufferId id = 0;
    const Status status = device.FindResident(std::string{key}.c_str(), &id);
    if (status.code == Code::kNotFound) continue;
    Require(status);
    Require(device.Release(id));
    found += key;
  }
  return found;
}

void CheckEviction(Device& device, Checker& checker) {
  for (const char* key : {"a", "b", "c"}) Store(device, key, key[0]);
  checker.Expect(ResidentAmong(device, "bca") == "bca", "all three fit");
  Store(device, "d", 'd');
  checker.Expect(ResidentAmong(device, "abcd") == "acd",
                 "the least recently used is evicted");

  const Buffer held(device, "a");
  checker.Expect(ResidentAmong(device, "cd") == "cd", "holding evicts nothing");
  BufferId id = 0;
  checker.ExpectCode(device.Allocate(2 * kMiB + 1, &id), Code::kOutOfMemory,
                     "a request beyond what eviction can free");
  checker.Expect(UsageOf(device).evictable_bytes == 2 * kMiB,
                 "a hopeless request evicts nothing");
  const Buffer rest(device, 2 * kMiB);
  checker.Expect(
      ResidentAmong(device, "acd") == "a" && MarkOf(device, held) == 'a',
      "a held buffer survives eviction, however old");
  const MemoryUsage usage = UsageOf(device);
  checker.Expect(usage.held_bytes == usage.budget_bytes &&
                     usage.evictable_bytes == 0 && usage.evictions == 3,
                 "usage adds up");
  checker.ExpectCode(device.Allocate(1, &id), Code::kOutOfMemory,
                     "one byte over the budget");
  const Buffer empty(device, int64_t{0});

  const View column = {.buffer = held.id(),
                       .dtype = DType::kBool,
                       .rank = 1,
                       .shape = {kMiB},
                       .strides = {1}};
  checker.ExpectCode(
      device.Reduce(Reduction::kSum, column, 0, {.buffer = rest.id()}),
      Code::kOutOfMemory, "scratch memory over the budget");
}

void CheckResidentLifetime(Device& device, Checker& checker) {
  Store(device, "a", '1');
  {
    const Buffer old(device, "a");
    checker.ExpectCode(device.Upload("x", 1, old.id(), 0),
                       Code::kInvalidArgument, "uploading to a resident");
    const View scalar = {.buffer = old.id()};
    checker.ExpectCode(device.Cast(scalar, scalar), Code::kInvalidArgument,
                       "computing into a resident");
    checker.ExpectCode(device.MakeResident(old.id(), "b"),
                       Code::kInvalidArgument, "a second key");
    BufferId second = 0;
    Require(device.FindResident("a", &second));
    Require(device.Release(second));
    checker.ExpectCode(device.Release(second), Code::kInvalidArgument,
                       "releasing twice");

    Store(device, "a", '2');
    const Buffer current(device, "a");
    Require(device.DropResident("a"));
    checker.ExpectCode(device.DropResident("a"), Code::kNotFound,
                       "dropping twice");
    checker.Expect(MarkOf(device, old) == '1' && MarkOf(device, current) == '2',
                   "replaced and dropped buffers last while held");
  }
  const MemoryUsage usage = UsageOf(device);
  checker.Expect(usage.held_bytes == 0 && usage.evictable_bytes == 0,
                 "replaced and dropped buffers go with their last hold");
}

// The budget may promise more than the device has.
void CheckFullDevice(Context& context) {
  DeviceInfo info;
  Require(context.backend.DescribeDevice(context.ordinal, &info));
  const DevicePtr device = OpenWithBudget(context, 4 * info.memory_bytes);
  Store(*device, "a", 'a');
  BufferId id = 0;
  context.checker.ExpectCode(device->Allocate(2 * info.memory_bytes, &id),
                             Code::kOutOfMemory, "more than the device has");
  context.checker.Expect(UsageOf(*device).evictions == 1,
                         "a full device is answered by evicting");
  Store(*device, "b", 'b');
  context.checker.Expect(MarkOf(*device, Buffer(*device, "b")) == 'b',
                         "the device works after running out of memory");
}

// Enough small uploads, all from one reused array, to outrun any staging area.
void CheckQueuedUploads(Context& context) {
  constexpr int64_t kPiece = 125;
  const Array expected = Array::Random(DType::kFloat64, {400 * kPiece});
  const DeviceArray target(context.device, DType::kFloat64, expected.shape);
  std::array<double, kPiece> piece;
  for (int64_t start = 0; start < expected.shape[0]; start += kPiece) {
    std::copy_n(&expected.values[start], kPiece, piece.begin());
    Require(
        context.device.Upload(piece.data(), sizeof piece, target.view().buffer,
                              (target.view().offset + start) * sizeof(double)));
  }
  context.checker.ExpectValues(target.Read().values, expected.values,
                               "uploads from a reused array");
}

void CheckThreads(Context& context) {
  constexpr int kLength = 20011;
  constexpr int kRounds = 20;
  Device& device = context.device;
  std::array<std::vector<double>, 4> sums;
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < std::ssize(sums); ++thread) {
    threads.emplace_back([&, thread] {
      for (int round = 0; round < kRounds; ++round) {
        const DeviceArray x(device,
                            Array::Filled(DType::kFloat32, {kLength}, thread));
        const DeviceArray sum(device, DType::kFloat64, {});
        Require(device.Elementwise("square", &x.view(), 1, x.view()));
        Require(device.Reduce(Reduction::kSum, x.view(), 0, sum.view()));
        sums[thread].push_back(sum.Read().values[0]);
      }
    });
  }
  threads.clear();
  for (int thread = 0; thread < std::ssize(sums); ++thread) {
    context.checker.ExpectValues(
        sums[thread], std::vector<double>(kRounds, thread * thread * kLength),
        "threads sharing a device");
  }
}

}  // namespace

void CheckMemory(Context& context) {
  CheckEviction(*OpenWithBudget(context, 3 * kMiB), context.checker);
  CheckResidentLifetime(*OpenWithBudget(context, 3 * kMiB), context.checker);
  CheckFullDevice(context);
  CheckQueuedUploads(context);
  CheckThreads(context);
}

}  // namespace insitu::device::selfcheck
