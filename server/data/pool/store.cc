#include "server/data/pool/store.h"

#include <algorithm>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "arrow/buffer.h"
#include "arrow/io/interfaces.h"
#include "arrow/result.h"
#include "arrow/util/io_util.h"
#include "common/base/errors.h"
#include "common/base/utf8.h"

namespace insitu {
namespace {

// As in part-00000 or part.0, but not partners.
bool IsNumberedPart(std::string_view name) {
  return (name.starts_with("part-") || name.starts_with("part.")) &&
         name.size() > 5 && absl::ascii_isdigit(name[5]);
}

}  // namespace

std::string StagedFolder::staging() const {
  return absl::StrCat(target.substr(0, target.rfind('/')), "/.insitu-", token);
}

std::string StagedFolder::receipt() const {
  return absl::StrCat(R"({"format_version": 1, "token": ")", token, "\"}\n");
}

absl::Status Store::CheckTarget(const StagedFolder& folder) {
  ASSIGN_OR_RETURN(const StoreEntry target, Describe(folder.target));
  if (target.kind == StoreEntry::Kind::kAbsent) return absl::OkStatus();
  if (!folder.overwrite) return TargetExistsError();
  if (target.kind != StoreEntry::Kind::kFolder) {
    return DataError(
        "it exists and is not a folder; `overwrite` replaces only a folder of "
        "Parquet files");
  }
  ASSIGN_OR_RETURN(const auto children, Children(folder.target));
  return CheckReplaceable(children);
}

absl::Status Store::CheckReplaceable(const std::vector<StoreEntry>& children) {
  // The last are the marks that Spark, Dask and we leave beside the parts.
  const auto is_part = [](const StoreEntry& child) {
    const std::string& name = child.name;
    return child.kind == StoreEntry::Kind::kFile &&
           (name.ends_with(".parquet") || name.ends_with(".crc") ||
            name == kSuccessFile || name == "_metadata" ||
            name == "_common_metadata" || name.starts_with(kIncompleteMarker));
  };
  const auto other = std::ranges::find_if_not(children, is_part);
  if (other != children.end()) {
    return DataError("it holds `", absl::CHexEscape(other->name),
                     "`; `overwrite` replaces only a folder of Parquet files");
  }
  if (std::ranges::count(children, kSuccessFile, &StoreEntry::name) > 0) {
    return absl::OkStatus();
  }
  for (const StoreEntry& child : children) {
    if (child.name.ends_with(".parquet") && !IsNumberedPart(child.name)) {
      return DataError("it holds `", absl::CHexEscape(child.name),
                       "`, which may be a table of its own; `overwrite` "
                       "replaces only a folder of numbered parts, such as "
                       "part-0.parquet, or one with `_SUCCESS`");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Store::HasReceipt(const std::string& parts,
                                       const StagedFolder& folder) {
  const std::string path = JoinPath(parts, kSuccessFile);
  const std::string receipt = folder.receipt();
  ASSIGN_OR_RETURN(const StoreEntry entry, Describe(path));
  if (entry.kind != StoreEntry::Kind::kFile ||
      entry.bytes != std::ssize(receipt)) {
    return false;
  }
  ASSIGN_OR_RETURN(const FileBytes file, Open(path));
  const auto contents = file->Read(entry.bytes);
  if (!contents.ok()) return StoreError(contents.status());
  return (*contents)->ToString() == receipt;
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  return absl::StrCat(folder, folder.ends_with('/') ? "" : "/", name);
}

std::string PartStem(size_t index, size_t count) {
  const int digits = static_cast<int>(absl::StrCat(count - 1).size());
  return absl::StrFormat("part-%0*d", std::max(digits, 5), index);
}

absl::Status StoreError(const arrow::Status& status) {
  if (const int number = arrow::internal::ErrnoFromStatus(status)) {
    return DataError(std::generic_category().message(number));
  }
  return DataError(AsUtf8(status.message()));
}

absl::Status TargetExistsError() {
  return DataError("it exists; choose another path, or set `overwrite`");
}

absl::Status IncompleteFolderError(std::string_view marker) {
  return DataError("it is being written, or a write was cut off and left `",
                   absl::CHexEscape(marker),
                   "`; wait, or remove the unfinished parts and that marker");
}

absl::Status NotBegunError() {
  return DataError(
      "the write was abandoned, or this worker does not share the folder with "
      "the others");
}

absl::Status PartMissingError(std::string_view file) {
  return DataError("its part `", file,
                   "` is missing; all pool workers must share the folder");
}

}  // namespace insitu
