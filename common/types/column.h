// A table's columns, and the forms in which a site reads them.
#ifndef COMMON_TYPES_COLUMN_H_
#define COMMON_TYPES_COLUMN_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/types/dtype.h"

namespace insitu {

// Numbered, and explained, as insitu.v1.ColumnKind.
enum class ColumnKind : uint8_t {
  kUnsupported = 0,
  kNull = 1,
  kBool = 2,
  kInteger = 3,
  kFloat = 4,
  kString = 5,
  kDate = 6,
  kTimestamp = 7,
};

// For messages: "text", "numbers", ...
std::string_view ContentOf(ColumnKind kind);

struct ColumnSchema {
  std::string name;
  ColumnKind kind = ColumnKind::kUnsupported;
  // Arrow's name for the stored type; empty for a computed column.
  std::string arrow_type;

  bool operator==(const ColumnSchema&) const = default;
};

// How columns become one tensor. A kNull column can be read in every form.
enum class ReadForm : uint8_t {
  // float64 [rows, columns], of kBool, kInteger and kFloat. Missing is NaN.
  kMatrix,
  // float64 [rows], of one such column.
  kVector,
  // int64 [rows], exactly, of one kBool, kInteger, kDate or kTimestamp column.
  // Missing is 0.
  kIntegers,
  // string [rows], of one kString column. Missing is kMissingString.
  kStrings,
  // bool [rows], of any supported columns: none of them is missing or NaN.
  // With no columns it is all true.
  kComplete,
};

struct ColumnRead {
  ReadForm form = ReadForm::kMatrix;
  std::vector<std::string> columns;

  bool operator==(const ColumnRead&) const = default;
};

std::string_view NameOf(ReadForm form);
absl::StatusOr<ReadForm> ReadFormFromName(std::string_view name);
DType DTypeOf(ReadForm form);
// The form that reads one such column without loss.
ReadForm ExactForm(ColumnKind kind);

// Fails with a DataError that suggests a name, if `name` is absent.
absl::StatusOr<const ColumnSchema*> FindColumn(
    absl::Span<const ColumnSchema> schema, std::string_view name);

// Checks that the columns exist and can be read in that form.
absl::Status CheckRead(absl::Span<const ColumnSchema> schema,
                       const ColumnRead& read);

}  // namespace insitu

#endif  // COMMON_TYPES_COLUMN_H_
