// The parts of the self-check. Their references share no code with the back
// end, which they reach only through device.h.

#ifndef INSITU_SERVER_ENGINE_CUDA_SELFCHECK_SUITES_H_
#define INSITU_SERVER_ENGINE_CUDA_SELFCHECK_SUITES_H_

#include <cstdint>

#include "server/engine/cuda/selfcheck/checker.h"
#include "server/engine/device.h"

namespace insitu::device::selfcheck {

struct Context {
  const Backend& backend;
  int32_t ordinal;
  Device& device;
  Checker& checker;
};

// These two need no device.
void CheckBackend(const Backend& backend, Checker& checker);
void CheckResultTypes(const Backend& backend, Checker& checker);

void CheckArguments(Context& context);
void CheckMemory(Context& context);
void CheckElementwise(Context& context);
void CheckMatMul(Context& context);
void CheckReductions(Context& context);
void CheckCompaction(Context& context);
void CheckSupport(Context& context);

// Prints timings, and checks the results of what it times. Slowness is reported
// but is no failure, since the device may be shared.
void ReportTimings(Context& context);

}  // namespace insitu::device::selfcheck

#endif  // INSITU_SERVER_ENGINE_CUDA_SELFCHECK_SUITES_H_
