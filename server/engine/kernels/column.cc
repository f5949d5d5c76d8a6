// The calendar, on times as common/ops/times.h describes them.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string>

#include "absl/time/civil_time.h"
#include "absl/time/time.h"
#include "common/base/errors.h"
#include "common/ops/times.h"
#include "server/engine/kernel.h"

namespace insitu {
namespace {

constexpr double kNoTime = std::numeric_limits<double>::quiet_NaN();
// Over five million years.
constexpr double kMostDaysFromEpoch = 2e9;

template <auto kField>
absl::StatusOr<Tensors> CalendarField(const KernelCall& call) {
  ASSIGN_OR_RETURN(const Tensor times, call.inputs[0].Contiguous());
  ASSIGN_OR_RETURN(Tensor result, call.AllocateOutput());
  std::ranges::transform(
      times.elements<double>(), result.mutable_data<double>(), [](double time) {
        const double days = std::floor(time / kMicrosecondsPerDay);
        if (!(std::abs(days) < kMostDaysFromEpoch)) return kNoTime;
        const absl::CivilDay day =
            absl::CivilDay(1970) + static_cast<int64_t>(days);
        return static_cast<double>((day.*kField)());
      });
  return OneOutput(std::move(result));
}

std::optional<double> ParseIsoTime(const std::string& text) {
  if (text == kMissingString) return kNoTime;
  // %Y takes any number of digits, so it would read 01-02-03 as the year 1.
  if (text.find('-') != 4) return std::nullopt;
  for (const char* format :
       {"%Y-%m-%d", "%Y-%m-%d%ET%H:%M:%E*S", "%Y-%m-%d %H:%M:%E*S",
        "%Y-%m-%d%ET%H:%M:%E*S%Ez", "%Y-%m-%d %H:%M:%E*S%Ez",
        "%Y-%m-%d%ET%H:%M", "%Y-%m-%d %H:%M"}) {
    absl::Time time;
    if (absl::ParseTime(format, text, &time, nullptr)) {
      return static_cast<double>(absl::ToUnixMicros(time));
    }
  }
  return std::nullopt;
}

absl::StatusOr<Tensors> ParseTimes(const KernelCall& call) {
  ASSIGN_OR_RETURN(const Tensor texts, call.inputs[0].Contiguous());
  ASSIGN_OR_RETURN(Tensor result, call.AllocateOutput());
  auto* out = result.mutable_data<double>();
  for (const std::string& text : texts.elements<std::string>()) {
    const std::optional<double> time = ParseIsoTime(text);
    if (!time) {
      return PlanError(
          "a text that stands for a date is not one; write it as 2020-12-31 or "
          "2020-12-31T23:59:00. If a site's column has dates in another "
          "format, its operator can give that under `dates`");
    }
    *out++ = *time;
  }
  return OneOutput(std::move(result));
}

}  // namespace

void AddColumnKernels(KernelTable& kernels) {
  kernels["time.year"].run = CalendarField<&absl::CivilDay::year>;
  kernels["time.month"].run = CalendarField<&absl::CivilDay::month>;
  kernels["time.day"].run = CalendarField<&absl::CivilDay::day>;
  kernels["time.parse"].run = ParseTimes;
}

}  // namespace insitu
