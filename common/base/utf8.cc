#include "common/base/utf8.h"

#include "absl/strings/escaping.h"
#include "utf8_validity.h"

namespace insitu {

std::string AsUtf8(std::string_view text) {
  return utf8_range::IsStructurallyValid(text) ? std::string(text)
                                               : absl::CHexEscape(text);
}

}  // namespace insitu
