#ifndef COMMON_AUDIT_AUDIT_READER_H_
#define COMMON_AUDIT_AUDIT_READER_H_

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace insitu {

struct AuditLine {
  std::string Place() const;  // "FILE:LINE"

  std::filesystem::path file;
  int64_t number = 0;  // In its file, from 1.
  // Without the line break. Cut if it is too long to be a record.
  std::string text;
  // It ends its file without a line break: torn, or still being written.
  bool is_unfinished = false;
};

// Streams the lines of the segments that a log has now. A worker may go on
// writing it.
class AuditReader {
 public:
  // The folders' segments count together, in order of name. Of two with one
  // name, the later folder's is read. Fails if there is none.
  static absl::StatusOr<AuditReader> Open(
      absl::Span<const std::filesystem::path> folders);

  // False at the end.
  absl::StatusOr<bool> Next(AuditLine& line);

 private:
  AuditReader() = default;

  // False at the end of the file.
  bool ReadLine(AuditLine& line);

  std::vector<std::filesystem::path> segments_;
  size_t opened_ = 0;
  std::ifstream stream_;
  int64_t lines_ = 0;
};

}  // namespace insitu

#endif  // COMMON_AUDIT_AUDIT_READER_H_
