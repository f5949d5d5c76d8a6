// The kinds of failure that users tell apart. Each is a status code, as listed
// in proto/insitu/v1/error.proto.
#ifndef COMMON_BASE_ERRORS_H_
#define COMMON_BASE_ERRORS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"         // IWYU pragma: export
#include "absl/status/status_macros.h"  // IWYU pragma: export
#include "absl/status/statusor.h"       // IWYU pragma: export
#include "absl/strings/str_cat.h"

namespace insitu {

// The program is wrong whatever the data: types, shapes, placement.
template <typename... Parts>
absl::Status PlanError(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The data is at fault. The text may leave a site, so it must hold no cell's
// value and no count or position of rows.
template <typename... Parts>
absl::Status DataError(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

// What a status can say beside its message.
struct ErrorDetail {
  // The policy rule that the request breaks.
  std::string rule;
  std::vector<std::string> sites;
  // The position of the instruction at fault, in its program or stage.
  std::optional<int64_t> instruction;
  // The input of that instruction, and its column, that a refusal is about.
  std::optional<int64_t> operand;
  std::optional<int64_t> column;
  // The user's stack at that instruction: see common/program/diagnostics.h.
  std::string stack;
};

// Adds the fields of `detail` that are set. An OK status stays as it is.
absl::Status WithDetail(absl::Status status, const ErrorDetail& detail);
ErrorDetail DetailOf(const absl::Status& status);

// Puts "prefix: " before the message, keeping code and detail.
absl::Status WithPrefix(const absl::Status& status, std::string_view prefix);

}  // namespace insitu

#endif  // COMMON_BASE_ERRORS_H_
