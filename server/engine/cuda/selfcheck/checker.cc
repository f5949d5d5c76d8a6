#include "server/engine/cuda/selfcheck/checker.h"

#include <cmath>
#include <cstdio>

namespace insitu::device::selfcheck {
namespace {

constexpr int64_t kMaxFailuresShown = 40;

bool Matches(double actual, double expected, const Tolerance& tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (actual == expected) {
    return !tolerance.zeros_have_signs ||
           std::signbit(actual) == std::signbit(expected);
  }
  return std::isfinite(expected) &&
         std::fabs(actual - expected) <=
             tolerance.absolute + tolerance.relative * std::fabs(expected);
}

}  // namespace

void Checker::Expect(bool condition, const std::string& what) {
  ++checks_;
  if (!condition && ++failures_ <= kMaxFailuresShown) {
    std::printf("FAILED: %s\n", what.c_str());
  }
}

void Checker::ExpectCode(const Status& status, Code expected,
                         const std::string& what) {
  Expect(status.code == expected && status.ok() == (status.message[0] == '\0'),
         what + ": expected code " +
             std::to_string(static_cast<int>(expected)) + ", got " +
             std::to_string(static_cast<int>(status.code)) + " \"" +
             status.message + "\"");
}

void Checker::ExpectValues(std::span<const double> actual,
                           std::span<const double> expected,
                           const std::string& what,
                           const Tolerance& tolerance) {
  if (actual.size() != expected.size()) {
    return Expect(false, what + ": the sizes differ");
  }
  size_t index = 0;
  while (index < actual.size() &&
         Matches(actual[index], expected[index], tolerance)) {
    ++index;
  }
  char detail[128] = {};
  if (index < actual.size()) {
    std::snprintf(detail, sizeof detail, ": element %zu is %.17g, not %.17g",
                  index, actual[index], expected[index]);
  }
  Expect(index == actual.size(), what + detail);
}

}  // namespace insitu::device::selfcheck
