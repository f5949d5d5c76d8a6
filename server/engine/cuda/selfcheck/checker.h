#ifndef INSITU_SERVER_ENGINE_CUDA_SELFCHECK_CHECKER_H_
#define INSITU_SERVER_ENGINE_CUDA_SELFCHECK_CHECKER_H_

#include <cstdint>
#include <span>
#include <string>

#include "server/engine/device.h"

namespace insitu::device::selfcheck {

// A finite value passes within `absolute + relative * |expected|`.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  bool zeros_have_signs = false;
};

// Counts checks, and prints the first few that fail. Not thread-safe.
class Checker {
 public:
  void Expect(bool condition, const std::string& what);

  // A failure must come with a message.
  void ExpectCode(const Status& status, Code expected, const std::string& what);

  // NaN matches only NaN, and an infinity only itself.
  void ExpectValues(std::span<const double> actual,
                    std::span<const double> expected, const std::string& what,
                    const Tolerance& tolerance = {});

  int64_t checks() const { return checks_; }
  int64_t failures() const { return failures_; }

 private:
  int64_t checks_ = 0;
  int64_t failures_ = 0;
};

}  // namespace insitu::device::selfcheck

#endif  // INSITU_SERVER_ENGINE_CUDA_SELFCHECK_CHECKER_H_
