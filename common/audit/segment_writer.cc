#include "common/audit/segment_writer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <vector>

#include "common/base/durable_file.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

// Nothing if `path` does not name the open file.
std::optional<int64_t> SizeIfAt(const std::filesystem::path& path,
                                const FileDescriptor& file) {
  struct stat named = {};
  struct stat opened = {};
  if (stat(path.c_str(), &named) != 0 || fstat(file.get(), &opened) != 0 ||
      named.st_dev != opened.st_dev || named.st_ino != opened.st_ino) {
    return std::nullopt;
  }
  return opened.st_size;
}

// The last whole line of a file, and what follows it.
absl::StatusOr<std::string> ReadLastLines(const FileDescriptor& file) {
  const off_t size = lseek(file.get(), 0, SEEK_END);
  for (off_t wanted = 64 << 10; size >= 0; wanted *= 8) {
    const off_t count = std::min(wanted, size);
    std::string end(count, '\0');
    if (pread(file.get(), end.data(), count, size - count) != count) break;
    const size_t last = end.rfind('\n');
    const size_t before =
        last == std::string::npos
            ? last
            : std::string_view(end).substr(0, last).rfind('\n');
    if (before != std::string::npos) return end.substr(before + 1);
    if (count == size || end.size() > 2 * kMaxAuditLineBytes) return end;
  }
  return absl::ErrnoToStatus(errno == 0 ? EIO : errno,
                             "cannot read the newest segment");
}

}  // namespace

absl::Status SegmentWriter::LockFolder() {
  if (SizeIfAt(folder_, locked_folder_)) return absl::OkStatus();
  RETURN_IF_ERROR(MakeFolder(folder_));
  FileDescriptor folder(
      open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.is_open()) {
    return absl::ErrnoToStatus(errno, "cannot open the folder");
  }
  if (flock(folder.get(), LOCK_EX | LOCK_NB) != 0) {
    return errno == EWOULDBLOCK
               ? DataError(
                     "another worker uses the folder; give each its own "
                     "`state`")
               : absl::ErrnoToStatus(errno, "cannot lock the folder");
  }
  locked_folder_ = std::move(folder);
  return absl::OkStatus();
}

absl::Status SegmentWriter::ContinueFrom(const std::filesystem::path& segment) {
  const FileDescriptor file(open(segment.c_str(), O_RDONLY | O_CLOEXEC));
  // A killed worker leaves lines that a power cut could still take.
  if (!file.is_open() || fdatasync(file.get()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot read the newest segment");
  }
  ASSIGN_OR_RETURN(const std::string end, ReadLastLines(file));
  const size_t line_break = end.find('\n');
  const absl::StatusOr<AuditRecord> last =
      line_break == std::string::npos
          ? absl::DataLossError("there is none")
          : ParseAuditLine(std::string_view(end).substr(0, line_break));
  if (!last.ok()) {
    return DataError(
        "cannot continue from the last line of ", segment.filename().string(),
        ": ", last.status().message(),
        ". Restore the file, or move the folder aside to begin a new log");
  }
  if (AuditSegmentName(last->number() + 1) <= segment.filename()) {
    return DataError(segment.filename().string(),
                     " has been renamed; give it its own name again");
  }
  head_ = {last->number(), last->hash()};
  torn_ = end.substr(line_break + 1);
  return absl::OkStatus();
}

absl::Status SegmentWriter::Begin(AuditOpening opening) {
  RETURN_IF_ERROR(LockFolder());
  ASSIGN_OR_RETURN(const std::vector<std::filesystem::path> segments,
                   ListAuditSegments(folder_));
  // Otherwise the chain goes on from memory, so that a loss shows as a gap.
  if (!segments.empty() && segments.back().filename() > path_.filename()) {
    RETURN_IF_ERROR(ContinueFrom(segments.back()));
  }
  if (!torn_.empty()) *opening.mutable_torn() = DescribeTorn(torn_);
  AuditRecord record;
  *record.mutable_opening() = std::move(opening);
  ASSIGN_OR_RETURN(const std::string line, SealAuditLine(head_, record));
  std::filesystem::path path = folder_ / AuditSegmentName(record.number());
  RETURN_IF_ERROR(ReplaceFile(path, line));
  FileDescriptor file(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!file.is_open()) {
    return absl::ErrnoToStatus(errno, "cannot open a new segment");
  }
  path_ = std::move(path);
  file_ = std::move(file);
  bytes_ = std::ssize(line);
  head_ = {record.number(), record.hash()};
  torn_.clear();
  return absl::OkStatus();
}

absl::Status SegmentWriter::CheckFile() const {
  const std::optional<int64_t> size = SizeIfAt(path_, file_);
  if (size == bytes_) return absl::OkStatus();
  return DataError(size ? "someone else has changed its file"
                        : "its file has been removed or replaced");
}

absl::Status SegmentWriter::Append(AuditRecord& record) {
  ASSIGN_OR_RETURN(const std::string line, SealAuditLine(head_, record));
  for (size_t done = 0; done < line.size();) {
    const ssize_t written =
        write(file_.get(), line.data() + done, line.size() - done);
    if (written > 0) {
      done += written;
    } else if (const int error = written == 0 ? EIO : errno; error != EINTR) {
      torn_ = line.substr(0, done);
      return absl::ErrnoToStatus(error, "cannot write a record");
    }
  }
  bytes_ += std::ssize(line);
  head_ = {record.number(), record.hash()};
  return absl::OkStatus();
}

}  // namespace insitu
