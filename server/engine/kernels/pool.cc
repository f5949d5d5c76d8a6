// The kernels of the ops on movable data.
#include <array>
#include <cmath>
#include <numbers>

#include "absl/numeric/int128.h"
#include "common/base/errors.h"
#include "server/engine/kernel.h"

namespace insitu {
namespace {

// The doubles of numpy.random.Generator(Philox(key=seed)).random(), by
// position, so that they do not depend on how rows are split.
class PhiloxDoubles {
 public:
  explicit PhiloxDoubles(uint64_t seed) : seed_(seed) {}

  double At(uint64_t position) {
    if (const uint64_t counter = position / 4 + 1; counter != counter_) {
      Generate(counter);
    }
    return static_cast<double>(words_[position % 4] >> 11) * 0x1p-53;
  }

 private:
  // Philox4x64-10 (Salmon et al., 2011).
  void Generate(uint64_t counter) {
    counter_ = counter;
    words_ = {counter, 0, 0, 0};
    std::array<uint64_t, 2> key = {seed_, 0};
    for (int round = 0; round < 10; ++round) {
      const auto first = absl::uint128(0xD2E7470EE14C6C93) * words_[0];
      const auto second = absl::uint128(0xCA5A826395121157) * words_[2];
      words_ = {absl::Uint128High64(second) ^ words_[1] ^ key[0],
                absl::Uint128Low64(second),
                absl::Uint128High64(first) ^ words_[3] ^ key[1],
                absl::Uint128Low64(first)};
      key = {key[0] + 0x9E3779B97F4A7C15, key[1] + 0xBB67AE8584CAA73B};
    }
  }

  const uint64_t seed_;
  uint64_t counter_ = 0;
  std::array<uint64_t, 4> words_ = {};
};

// Box and Muller's transform, of two neighbouring doubles.
double NormalAt(PhiloxDoubles& doubles, uint64_t position) {
  const double radius = std::sqrt(-2 * std::log1p(-doubles.At(2 * position)));
  return radius * std::cos(2 * std::numbers::pi * doubles.At(2 * position + 1));
}

absl::StatusOr<Tensors> Philox(const KernelCall& call) {
  ASSIGN_OR_RETURN(const Tensor rows, call.inputs[0].Contiguous());
  ASSIGN_OR_RETURN(Tensor result, call.AllocateOutput());
  PhiloxDoubles doubles(call.attributes.Get<int64_t>("seed"));
  const bool is_normal = call.attributes.Get<bool>("normal");
  const uint64_t width = ElementCount(Dims(result.shape()).subspan(1));
  auto* next = result.mutable_data<double>();
  for (const uint64_t row : rows.elements<int64_t>()) {
    for (uint64_t column = 0; column < width; ++column) {
      const uint64_t position = row * width + column;
      *next++ = is_normal ? NormalAt(doubles, position) : doubles.At(position);
    }
  }
  return OneOutput(std::move(result));
}

// Its input has been fetched and joined by the time that it runs.
absl::StatusOr<Tensors> Gathered(const KernelCall& call) {
  if (call.inputs[0].shape() == call.outputs[0].shape) {
    return OneOutput(call.inputs[0]);
  }
  return absl::AbortedError(
      "a filter kept another number of rows than when they were counted");
}

}  // namespace

void AddPoolKernels(KernelTable& kernels) {
  kernels["pool.philox"].run = Philox;
  kernels["pool.gather"].run = Gathered;
}

}  // namespace insitu
