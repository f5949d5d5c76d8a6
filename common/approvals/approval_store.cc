#include "common/approvals/approval_store.h"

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
#include "common/base/sha256.h"
#include "google/protobuf/util/json_util.h"

namespace insitu {
namespace {

constexpr std::string_view kRecordExtension = ".json";
constexpr size_t kMaxRecordBytes = 512 << 10;

std::string RecordTime(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

std::string_view HashInName(std::string_view name) {
  return name.substr(0, name.find('.'));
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

// Those that start with a hash, without their extension.
absl::StatusOr<std::vector<std::string>> RecordNamesIn(
    const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string file = entry->path().filename();
    std::string_view name = file;
    if (absl::ConsumeSuffix(&name, kRecordExtension) &&
        IsSha256Hex(HashInName(name))) {
      names.emplace_back(name);
    }
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    return AsStateFolderError(
        absl::ErrnoToStatus(error.value(), "cannot list the approvals"));
  }
  return names;
}

absl::Status DamagedRecordError() {
  return absl::DataLossError("its file is damaged");
}

absl::StatusOr<ApprovalStore::Record> ReadStageRecord(
    const std::filesystem::path& file, std::string_view hash) {
  ASSIGN_OR_RETURN(const std::string text, ReadRecordFile(file));
  ApprovalStore::Record record;
  const absl::Status parsed = google::protobuf::util::JsonStringToMessage(
      absl::StripPrefix(text, "\xef\xbb\xbf"), &record,
      {.ignore_unknown_fields = true});
  if (record.format_version() > ApprovalStore::kFormatVersion) {
    return absl::DataLossError(absl::StrCat(
        "its file has format version ", record.format_version(),
        "; this build reads up to ", ApprovalStore::kFormatVersion));
  }
  // A file that was only renamed is no use.
  if (!parsed.ok() || record.format_version() == 0 || record.hash() != hash) {
    return DamagedRecordError();
  }
  return record;
}

absl::Status WriteStageRecord(const std::filesystem::path& file,
                              ApprovalStore::Record& record, size_t max_bytes) {
  record.set_format_version(ApprovalStore::kFormatVersion);
  std::string text;
  RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(
      record, &text,
      {.add_whitespace = true, .preserve_proto_field_names = true}));
  if (text.size() > max_bytes) {
    return absl::ResourceExhaustedError("the stage is too large to show");
  }
  RETURN_IF_ERROR(AsStateFolderError(MakeFolder(file.parent_path())));
  return AsStateFolderError(ReplaceFile(file, text));
}

// Returns where `file` now is: under the first number that its hash has free.
absl::StatusOr<std::filesystem::path> MoveToRevoked(
    const std::filesystem::path& file, const std::filesystem::path& folder) {
  RETURN_IF_ERROR(AsStateFolderError(MakeFolder(folder)));
  for (int number = 1;; ++number) {
    std::filesystem::path kept =
        folder /
        absl::StrCat(file.stem().string(), ".", number, kRecordExtension);
    std::error_code error;
    if (std::filesystem::exists(kept, error)) continue;
    if (!error) std::filesystem::rename(file, kept, error);
    if (!error) return kept;
    return AsStateFolderError(
        absl::ErrnoToStatus(error.value(), "cannot move a file"));
  }
}

}  // namespace

std::filesystem::path ApprovalStore::FolderOf(Shelf shelf) const {
  return folder_ / (shelf == Shelf::kPending ? "pending" : "approved");
}

absl::StatusOr<std::filesystem::path> ApprovalStore::FileOf(
    Shelf shelf, const std::string& hash) const {
  if (!IsSha256Hex(hash)) return PlanError("a hash has 64 hexadecimal digits");
  return FolderOf(shelf) / absl::StrCat(hash, kRecordExtension);
}

absl::StatusOr<std::vector<std::string>> ApprovalStore::Hashes(
    Shelf shelf) const {
  ASSIGN_OR_RETURN(std::vector<std::string> hashes,
                   RecordNamesIn(FolderOf(shelf)));
  std::erase_if(hashes,
                [](const std::string& name) { return !IsSha256Hex(name); });
  std::ranges::sort(hashes);
  return hashes;
}

absl::StatusOr<ApprovalStore::Record> ApprovalStore::Read(
    Shelf shelf, const std::string& hash) const {
  ASSIGN_OR_RETURN(const std::filesystem::path file, FileOf(shelf, hash));
  ASSIGN_OR_RETURN(Record record, ReadStageRecord(file, hash));
  // A file that was only moved from another folder is no use.
  if (record.approved_at().empty() != (shelf == Shelf::kPending) ||
      !record.revoked_at().empty()) {
    return DamagedRecordError();
  }
  return record;
}

absl::Status ApprovalStore::Remove(Shelf shelf, const std::string& hash) const {
  ASSIGN_OR_RETURN(const std::filesystem::path file, FileOf(shelf, hash));
  if (unlink(file.c_str()) == 0) {
    return AsStateFolderError(SyncFolder(FolderOf(shelf)));
  }
  if (errno == ENOENT) return absl::OkStatus();
  return AsStateFolderError(absl::ErrnoToStatus(errno, "cannot remove a file"));
}

absl::Status ApprovalStore::Write(Shelf shelf, Record& record) const {
  ASSIGN_OR_RETURN(const std::filesystem::path file,
                   FileOf(shelf, record.hash()));
  // A pending one leaves room for who approves and who revokes it.
  return WriteStageRecord(
      file, record, kMaxRecordBytes - (shelf == Shelf::kPending ? 4096 : 0));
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

absl::StatusOr<ApprovalStore::Record> ApprovalStore::Revoke(
    const std::string& hash, const std::string& user, absl::Time now) const {
  ASSIGN_OR_RETURN(const std::filesystem::path file,
                   FileOf(Shelf::kApproved, hash));
  // The move comes first: it needs next to no space, and loses nothing.
  const absl::StatusOr<std::filesystem::path> kept =
      MoveToRevoked(file, RevokedFolder());
  RETURN_IF_ERROR(WithPrefix(kept.status(), hash + " is NOT revoked"));
  RETURN_IF_ERROR(AsStateFolderError(SyncFolder(FolderOf(Shelf::kApproved))));
  const absl::StatusOr<Record> found = ReadStageRecord(*kept, hash);
  Record record = found.value_or(Record());
  record.set_hash(hash);
  record.set_revoked_at(RecordTime(now));
  record.set_revoked_by(user);
  if (!found.ok()) return record;
  RETURN_IF_ERROR(
      WithPrefix(WriteStageRecord(*kept, record, kMaxRecordBytes),
                 hash + " is revoked, but when and by whom is not recorded"));
  return record;
}

absl::StatusOr<std::map<std::string, absl::StatusOr<ApprovalStore::Record>>>
ApprovalStore::Revoked() const {
  ASSIGN_OR_RETURN(const std::vector<std::string> names,
                   RecordNamesIn(RevokedFolder()));
  std::map<std::string, absl::StatusOr<Record>> records;
  for (const std::string& name : names) {
    const std::string file = absl::StrCat(name, kRecordExtension);
    records[file] = ReadStageRecord(RevokedFolder() / file, HashInName(name));
  }
  return records;
}

}  // namespace insitu
