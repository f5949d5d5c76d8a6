#include "server/daemon/log_text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace insitu {
namespace {

constexpr size_t kMaxLoggedBytes = 500;
constexpr size_t kMaxSeenCauses = 256;

}  // namespace

std::string ForLog(std::string_view text) {
  std::string line;
  for (const char byte : text.substr(0, kMaxLoggedBytes)) {
    if (absl::ascii_isprint(byte)) {
      line += byte;
    } else {
      absl::StrAppend(&line, "\\x", absl::Hex(byte, absl::kZeroPad2));
    }
  }
  if (text.size() > kMaxLoggedBytes) line += "...";
  return line;
}

bool SeenCauses::IsNew(std::string_view cause) {
  if (causes_.size() == kMaxSeenCauses) Forget();
  return causes_.emplace(cause.substr(0, kMaxLoggedBytes)).second;
}

}  // namespace insitu
