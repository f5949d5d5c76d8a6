#ifndef COMMON_TYPES_COLUMN_KINDS_H_
#define COMMON_TYPES_COLUMN_KINDS_H_

#include "common/types/column.h"

namespace insitu {

// Bools, integers and floats, which compute alike.
inline bool HoldsNumbers(ColumnKind kind) {
  return kind == ColumnKind::kBool || kind == ColumnKind::kInteger ||
         kind == ColumnKind::kFloat;
}

inline bool IsInstant(ColumnKind kind) {
  return kind == ColumnKind::kDate || kind == ColumnKind::kTimestamp;
}

inline bool HasTimeZone(const ColumnSchema& column) {
  return column.kind == ColumnKind::kTimestamp &&
         column.arrow_type.find("tz=") != std::string::npos;
}

}  // namespace insitu

#endif  // COMMON_TYPES_COLUMN_KINDS_H_
