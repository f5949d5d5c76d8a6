#include "server/coordinator/pool/file_columns.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "common/base/errors.h"
#include "common/types/column_kinds.h"

namespace insitu {
namespace {

std::string Content(const ColumnSchema& column) {
  return absl::StrCat(ContentOf(column.kind), " (", column.arrow_type, ")");
}

// The Arrow type that holds every value that such a column can be read as.
std::string WidestType(const ColumnSchema& column) {
  switch (column.kind) {
    case ColumnKind::kInteger:
      return "int64";
    case ColumnKind::kFloat:
      return "double";
    case ColumnKind::kString:
      return "string";
    case ColumnKind::kDate:
      return "date32[day]";
    case ColumnKind::kTimestamp:
      return HasTimeZone(column) ? "timestamp[us, tz=UTC]" : "timestamp[us]";
    default:
      return column.arrow_type;
  }
}

// The kind that the cells of two CSV columns would have together.
ColumnKind InferredKind(const ColumnSchema& a, const ColumnSchema& b) {
  const auto are = [&](ColumnKind narrow, ColumnKind wide) {
    return (a.kind == narrow && b.kind == wide) ||
           (a.kind == wide && b.kind == narrow);
  };
  if (HasTimeZone(a) != HasTimeZone(b)) return ColumnKind::kString;
  if (a.kind == b.kind) return a.kind;
  if (are(ColumnKind::kInteger, ColumnKind::kFloat)) return ColumnKind::kFloat;
  return are(ColumnKind::kDate, ColumnKind::kTimestamp) ? ColumnKind::kTimestamp
                                                        : ColumnKind::kString;
}

absl::Status AbsentColumnError(const std::string& column, const std::string& in,
                               const std::string& not_in) {
  return DataError("the files' columns differ: `", column, "` is in ", in,
                   " but not in ", not_in, ". Read them as separate tables.");
}

}  // namespace

absl::Status FileColumns::Add(const std::string& file,
                              absl::Span<const ColumnSchema> columns) {
  const bool is_first = first_file_.empty();
  if (is_first) first_file_ = file;
  absl::flat_hash_set<std::string_view> names;
  for (const ColumnSchema& column : columns) {
    if (!names.insert(column.name).second) {
      return DataError(file, " has two columns called `", column.name, "`");
    }
    if (is_first) {
      positions_[column.name] = columns_.size();
      columns_.push_back(column);
      deciding_files_.push_back(file);
      continue;
    }
    const auto known = positions_.find(column.name);
    if (known == positions_.end()) {
      return AbsentColumnError(column.name, file, first_file_);
    }
    RETURN_IF_ERROR(Widen(known->second, file, column));
  }
  for (const ColumnSchema& column : columns_) {
    if (!names.contains(column.name)) {
      return AbsentColumnError(column.name, first_file_, file);
    }
  }
  return absl::OkStatus();
}

absl::Status FileColumns::AddDecimalMark(const std::string& file,
                                         const std::string& mark) {
  if (mark.empty() || mark == decimal_mark_) return absl::OkStatus();
  if (!decimal_mark_.empty()) {
    return DataError("the files' decimal marks differ: \"", decimal_mark_,
                     "\" in ", file_with_mark_, " but \"", mark, "\" in ", file,
                     ". Set `decimal`, or read them as separate tables.");
  }
  decimal_mark_ = mark;
  file_with_mark_ = file;
  return absl::OkStatus();
}

absl::Status FileColumns::Widen(size_t position, const std::string& file,
                                const ColumnSchema& column) {
  ColumnSchema& whole = columns_[position];
  if (column == whole || column.kind == ColumnKind::kNull) {
    return absl::OkStatus();
  }
  if (whole.kind == ColumnKind::kNull) {
    whole = column;
    deciding_files_[position] = file;
    return absl::OkStatus();
  }
  if (kinds_ == Kinds::kInferred) {
    whole.kind = InferredKind(whole, column);
    whole.arrow_type = WidestType(whole);
    return absl::OkStatus();
  }
  if (!(HoldsNumbers(whole.kind) && HoldsNumbers(column.kind)) &&
      (whole.kind != column.kind ||
       HasTimeZone(whole) != HasTimeZone(column))) {
    return DataError("the files' columns differ: `", column.name, "` holds ",
                     Content(whole), " in ", deciding_files_[position], " but ",
                     Content(column), " in ", file);
  }
  if (column.kind > whole.kind) {
    whole.kind = column.kind;
    deciding_files_[position] = file;
  }
  whole.arrow_type = WidestType(whole);
  return absl::OkStatus();
}

}  // namespace insitu
