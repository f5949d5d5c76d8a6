#include "common/approvals/approval_store.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <string_view>
#include <utility>

#include "absl/strings/strip.h"
#include "common/approvals/approval_hash.h"
#include "common/base/durable_file.h"
#include "common/base/errors.h"
#include "common/base/file_descriptor.h"
#include "google/protobuf/util/json_util.h"

namespace insitu {
namespace {

constexpr std::string_view kRecordExtension = ".json";
constexpr size_t kMaxRecordBytes = 512 << 10;

std::string RecordTime(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

// The system's codes would pass for a refusal, or for a full list.
absl::Status AsStateFolderError(const absl::Status& status) {
  if (status.ok()) return status;
  return absl::InternalError(
      absl::StrCat("the worker's `state` folder: ", status.message()));
}

absl::StatusOr<std::string> ReadRecordFile(const std::filesystem::path& file) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(file, error);
  if (error == std::errc::no_such_file_or_directory) {
    return absl::NotFoundError("there is no such stage");
  }
  if (!error && size <= kMaxRecordBytes) {
    std::string text(size, '\0');
    std::ifstream stream(file, std::ios::binary);
    if (stream.read(text.data(), std::ssize(text))) return text;
  }
  return absl::DataLossError("its file cannot be read");
}

}  // namespace

std::filesystem::path ApprovalStore::FolderOf(Shelf shelf) const {
  return folder_ / (shelf == Shelf::kPending ? "pending" : "approved");
}

absl::StatusOr<std::filesystem::path> ApprovalStore::FileOf(
    Shelf shelf, const std::string& hash) const {
  if (!IsFullHash(hash)) return PlanError("a hash has 64 hexadecimal digits");
  return FolderOf(shelf) / absl::StrCat(hash, kRecordExtension);
}

absl::StatusOr<std::vector<std::string>> ApprovalStore::Hashes(
    Shelf shelf) const {
  std::vector<std::string> hashes;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(FolderOf(shelf), error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::string_view hash = name;
    if (absl::ConsumeSuffix(&hash, kRecordExtension) && IsFullHash(hash)) {
      hashes.emplace_back(hash);
    }
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    return AsStateFolderError(
        absl::ErrnoToStatus(error.value(), "cannot list the approvals"));
  }
  std::ranges::sort(hashes);
  return hashes;
}

absl::StatusOr<ApprovalStore::Record> ApprovalStore::Read(
    Shelf shelf, const std::string& hash) const {
  ASSIGN_OR_RETURN(const std::filesystem::path file, FileOf(shelf, hash));
  ASSIGN_OR_RETURN(const std::string text, ReadRecordFile(file));
  Record record;
  const absl::Status parsed = google::protobuf::util::JsonStringToMessage(
      absl::StripPrefix(text, "\xef\xbb\xbf"), &record,
      {.ignore_unknown_fields = true});
  if (record.format_version() > kFormatVersion) {
    return absl::DataLossError(
        absl::StrCat("its file has format version ", record.format_version(),
                     "; this build reads up to ", kFormatVersion));
  }
  // A file that was only renamed, or moved from the other shelf, is no use.
  if (!parsed.ok() || record.format_version() == 0 || record.hash() != hash ||
      record.approved_at().empty() != (shelf == Shelf::kPending)) {
    return absl::DataLossError("its file is damaged");
  }
  return record;
}

absl::Status ApprovalStore::Remove(Shelf shelf, const std::string& hash) const {
  ASSIGN_OR_RETURN(const std::filesystem::path file, FileOf(shelf, hash));
  if (unlink(file.c_str()) == 0) {
    // Or a crash could bring a revoked approval back.
    const FileDescriptor folder(
        open(FolderOf(shelf).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder.is_open() && fsync(folder.get()) == 0) return absl::OkStatus();
  } else if (errno == ENOENT) {
    return absl::OkStatus();
  }
  return AsStateFolderError(absl::ErrnoToStatus(errno, "cannot remove a file"));
}

absl::Status ApprovalStore::Write(Shelf shelf, Record& record) const {
  ASSIGN_OR_RETURN(const std::filesystem::path file,
                   FileOf(shelf, record.hash()));
  record.set_format_version(kFormatVersion);
  std::string text;
  RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(
      record, &text,
      {.add_whitespace = true, .preserve_proto_field_names = true}));
  // A pending one leaves room for who approved it.
  if (text.size() > kMaxRecordBytes - (shelf == Shelf::kPending ? 4096 : 0)) {
    return absl::ResourceExhaustedError("the stage is too large to show");
  }
  RETURN_IF_ERROR(AsStateFolderError(MakeFolder(FolderOf(shelf))));
  return AsStateFolderError(ReplaceFile(file, text));
}

absl::Status ApprovalStore::AddPending(Record record, absl::Time now) const {
  if (Read(Shelf::kPending, record.hash()).ok()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<std::string> pending,
                   Hashes(Shelf::kPending));
  if (pending.size() >= kMaxPending &&
      !std::ranges::binary_search(pending, record.hash())) {
    return absl::ResourceExhaustedError(
        absl::StrCat(kMaxPending, " stages are pending already"));
  }
  record.set_first_seen(RecordTime(now));
  return Write(Shelf::kPending, record);
}

absl::StatusOr<ApprovalStore::Record> ApprovalStore::Approve(
    const std::string& hash, const std::string& user, absl::Time now) const {
  Record record = Read(Shelf::kApproved, hash)
                      .value_or(Read(Shelf::kPending, hash).value_or(Record()));
  if (record.approved_at().empty()) {
    record.set_hash(hash);
    record.set_approved_at(RecordTime(now));
    record.set_approved_by(user);
    RETURN_IF_ERROR(Write(Shelf::kApproved, record));
  }
  RETURN_IF_ERROR(Remove(Shelf::kPending, hash));
  return record;
}

}  // namespace insitu
