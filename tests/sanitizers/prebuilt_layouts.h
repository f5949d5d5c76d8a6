// Included first in every file of a sanitized build. Under a sanitizer, Abseil
// and protobuf lay out their types otherwise than their prebuilt libraries do.
#ifndef TESTS_SANITIZERS_PREBUILT_LAYOUTS_H_
#define TESTS_SANITIZERS_PREBUILT_LAYOUTS_H_

#if defined(__cplusplus) && __has_include("absl/base/config.h")
#include "absl/base/config.h"
#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER
#endif

#endif  // TESTS_SANITIZERS_PREBUILT_LAYOUTS_H_
