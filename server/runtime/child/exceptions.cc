#include "server/runtime/child/exceptions.h"

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "common/base/errors.h"
#include "common/types/tensor.h"
#include "re2/re2.h"

namespace insitu {

absl::Status StatusOfException(std::string_view what) {
  if (absl::StrContains(what, "bad_alloc") ||
      absl::StrContains(what, "Failed to allocate memory")) {
    return OutOfMemoryError();
  }
  // A file, a line, and a C++ signature that may run to a thousand characters.
  static constexpr LazyRE2 kSourcePlace = {
      R"(\S+\.(?:cc|cpp|h):\d+ (?:[^()]*\((?:[^()]|\([^()]*\))*\)(?: const)?)"
      R"((?:::<lambda\([^()]*\)>)*(?: \[with [^\]]*\])? )?)"};
  static constexpr LazyRE2 kRunFailure = {
      R"(Non-zero status code returned while running (\w+) node\. Name:'(.*?)' Status Message:)"};
  std::string text(what);
  RE2::GlobalReplace(&text, *kSourcePlace, "");
  RE2::GlobalReplace(&text, *kRunFailure, R"(node `\2` (\1) failed:)");
  absl::StrReplaceAll({{"node `` ", "node "},
                       {"Node () ", ""},
                       {" in node ()", ""},
                       {" with name ''", ""}},
                      &text);
  const bool lacks_kernel =
      absl::StrContains(text, "Could not find an implementation");
  return PlanError(absl::StripAsciiWhitespace(text),
                   lacks_kernel ? ": ONNX Runtime lacks the op for these "
                                  "element types, or in this opset"
                                : "");
}

}  // namespace insitu
