#ifndef TESTS_FUZZ_QUIET_LOG_H_
#define TESTS_FUZZ_QUIET_LOG_H_

#include "absl/log/globals.h"

// For a fuzzer's one file. Protobuf would log each text that is not UTF-8.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  return 0;
}

#endif  // TESTS_FUZZ_QUIET_LOG_H_
