#include "common/audit/audit_reader.h"

#include <array>
#include <cerrno>
#include <map>
#include <system_error>

#include "common/audit/audit_line.h"
#include "common/base/errors.h"

namespace insitu {

std::string AuditLine::Place() const {
  return absl::StrCat(file.string(), ":", number);
}

absl::StatusOr<AuditReader> AuditReader::Open(
    absl::Span<const std::filesystem::path> folders) {
  std::map<std::string, std::filesystem::path> by_name;
  for (const std::filesystem::path& folder : folders) {
    const auto segments = ListAuditSegments(folder);
    RETURN_IF_ERROR(WithPrefix(
        segments.status(),
        absl::StrCat("there is no audit log to read in ", folder.string())));
    for (const std::filesystem::path& segment : *segments)
      by_name[segment.filename()] = segment;
  }
  if (by_name.empty()) {
    return DataError("there is no audit log to read in ",
                     folders.back().string(), ": it has no segment");
  }
  AuditReader reader;
  reader.segments_.reserve(by_name.size());
  for (const auto& [name, segment] : by_name)
    reader.segments_.push_back(segment);
  return reader;
}

bool AuditReader::ReadLine(AuditLine& line) {
  line.text.clear();
  std::array<char, 4096> piece;
  // In pieces, since std::getline would hold a line of any length.
  while (stream_.good()) {
    stream_.getline(piece.data(), piece.size());
    const bool has_break = stream_.good();
    if (line.text.size() < kMaxAuditLineBytes) {
      line.text.append(piece.data(), stream_.gcount() - (has_break ? 1 : 0));
    }
    line.is_unfinished = !has_break;
    if (has_break) return true;
    if (!stream_.eof() && !stream_.bad()) stream_.clear();
  }
  return !line.text.empty();
}

absl::StatusOr<bool> AuditReader::Next(AuditLine& line) {
  while (true) {
    if (opened_ > 0) {
      const bool has_line = ReadLine(line);
      const std::filesystem::path& file = segments_[opened_ - 1];
      if (!stream_.is_open() || stream_.bad()) {
        return DataError("cannot read ", file.string(), ": ",
                         std::generic_category().message(errno));
      }
      if (has_line) {
        line.file = file;
        line.number = ++lines_;
        return true;
      }
    }
    if (opened_ == segments_.size()) return false;
    stream_ = std::ifstream(segments_[opened_++], std::ios::binary);
    lines_ = 0;
  }
}

}  // namespace insitu
