#include "server/data/pool/listing.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "arrow/util/utf8.h"
#include "common/base/errors.h"
#include "server/data/pool/folder_columns.h"

namespace insitu {
namespace {

using EntryKind = StoreEntry::Kind;

constexpr size_t kMaxListedFiles = 100'000;
// They must fit in one message.
constexpr size_t kMaxListedPathBytes = 24 << 20;
constexpr int64_t kMaxEntriesSeen = 5'000'000;
constexpr int kMaxFolderDepth = 32;

// As in Spark, a folder such as _c0=1 is a column's.
bool IsHiddenName(std::string_view name) {
  return name.starts_with('.') ||
         (name.starts_with('_') && !absl::StrContains(name, '='));
}

bool HasGlob(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

// What is not known to be something else is read, so that no rows go unnoticed.
bool IsDataFile(const StoreEntry& file, std::string_view format) {
  constexpr std::array<std::string_view, 14> kExtensions = {
      "parquet", "csv", "arrow", "crc",    "json", "log",  "md",
      "yaml",    "yml", "bak",   "backup", "old",  "orig", "tmp"};
  if (file.name.ends_with('~')) return false;
  const size_t dot = file.name.rfind('.');
  const std::string extension =
      dot == std::string::npos
          ? ""
          : absl::AsciiStrToLower(file.name.substr(dot + 1));
  // Spark writes such a file for a partition without rows.
  if (format == "csv" && file.bytes == 0 && file.name.starts_with("part-")) {
    return false;
  }
  return extension == format || std::ranges::count(kExtensions, extension) == 0;
}

absl::Status AboutPath(std::string_view path, const absl::Status& problem) {
  return WithPrefix(problem, absl::StrCat("`", path, "`"));
}

class Listing {
 public:
  Listing(const Roots& roots, const internal::ListFiles& request,
          const StopToken& stop)
      : roots_(roots), request_(request), stop_(stop) {}

  absl::Status Add(const RootedPath& pattern) {
    base_ = pattern.shown;
    ASSIGN_OR_RETURN(const Found literal, Look(pattern));
    if (literal.entry.kind != EntryKind::kAbsent || !HasGlob(pattern.shown)) {
      return AddMatch(literal, 0);
    }
    // The glob starts below the deepest folder that exists as it is written.
    while (true) {
      const size_t slash = base_.rfind('/');
      glob_.insert(glob_.begin(), base_.substr(slash + 1));
      base_.resize(std::max<size_t>(slash, 1));
      ASSIGN_OR_RETURN(const RootedPath path, roots_.Resolve(base_));
      ASSIGN_OR_RETURN(const Found folder, Look(path));
      if (folder.entry.kind != EntryKind::kAbsent || path.is_root ||
          !HasGlob(base_)) {
        return Match(folder, 0, 0);
      }
    }
  }

  absl::StatusOr<std::vector<internal::PoolFile>> TakeFiles() {
    std::vector<internal::PoolFile> files;
    files.reserve(files_.size());
    for (auto& [path, file] : files_) files.push_back(std::move(file));
    std::ranges::stable_sort(files, [](const auto& a, const auto& b) {
      return strverscmp(a.path().c_str(), b.path().c_str()) < 0;
    });
    RETURN_IF_ERROR(FindFolderColumns(base_, request_, files));
    return files;
  }

 private:
  struct Found {
    RootedPath path;
    StoreEntry entry;
  };

  static absl::StatusOr<Found> Look(const RootedPath& path) {
    auto entry = path.store->Describe(path.real);
    RETURN_IF_ERROR(entry.status());
    return Found{path, *std::move(entry)};
  }

  absl::StatusOr<std::vector<StoreEntry>> Enter(const Found& folder,
                                                int depth) {
    RETURN_IF_ERROR(stop_.Check());
    if (depth > kMaxFolderDepth) {
      return DataError("`", folder.path.shown, "` is over ", kMaxFolderDepth,
                       " folders deep; look for a link that forms a loop");
    }
    auto children = folder.path.store->Children(folder.path.real);
    RETURN_IF_ERROR(AboutPath(folder.path.shown, children.status()));
    entries_seen_ += 1 + std::ssize(*children);
    if (entries_seen_ > kMaxEntriesSeen) {
      return DataError("there are over ", kMaxEntriesSeen,
                       " names to look through; narrow the pattern");
    }
    for (const StoreEntry& child : *children) {
      if (child.name.starts_with(kIncompleteMarker)) {
        return AboutPath(folder.path.shown, IncompleteFolderError(child.name));
      }
    }
    return children;
  }

  // Follows a link.
  absl::StatusOr<Found> Descend(const Found& folder, const StoreEntry& child) {
    Found found = {folder.path, child};
    found.path.shown = JoinPath(folder.path.shown, child.name);
    found.path.real = JoinPath(folder.path.real, child.name);
    if (!arrow::util::ValidateUTF8(child.name)) {
      return DataError("the name `", absl::CHexEscape(child.name), "` in `",
                       folder.path.shown, "` is not valid UTF-8; rename it");
    }
    if (child.kind != EntryKind::kLink) return found;
    const auto target = roots_.Resolve(found.path.shown);
    RETURN_IF_ERROR(AboutPath(found.path.shown, target.status()));
    ASSIGN_OR_RETURN(found, Look(*target));
    found.entry.name = child.name;
    return found;
  }

  // Matches the glob, from its name at `next`, below `found`.
  absl::Status Match(const Found& found, size_t next, int depth) {
    if (next == glob_.size()) return AddMatch(found, depth);
    if (found.entry.kind != EntryKind::kFolder ||
        !matched_.emplace(found.path.shown, next).second) {
      return absl::OkStatus();
    }
    const std::string& glob = glob_[next];
    const bool any_depth = glob == "**";
    const bool last = next + 1 == glob_.size();
    if (any_depth && !last) {
      RETURN_IF_ERROR(Match(found, next + 1, depth));
    }
    ASSIGN_OR_RETURN(const auto children, Enter(found, depth));
    for (const StoreEntry& child : children) {
      if ((IsHiddenName(child.name) && !IsHiddenName(glob)) ||
          fnmatch(glob.c_str(), child.name.c_str(), FNM_NOESCAPE) != 0 ||
          (!last && child.kind == EntryKind::kFile)) {
        continue;
      }
      ASSIGN_OR_RETURN(const Found below, Descend(found, child));
      const bool stays =
          any_depth && (!last || below.entry.kind == EntryKind::kFolder);
      RETURN_IF_ERROR(Match(below, stays ? next : next + 1, depth + 1));
    }
    return absl::OkStatus();
  }

  absl::Status AddMatch(const Found& found, int depth) {
    switch (found.entry.kind) {
      case EntryKind::kAbsent:
        return absl::OkStatus();
      case EntryKind::kFile:
        return AddFile(found);
      case EntryKind::kFolder:
        return AddFolder(found, depth);
      default:
        return DataError("`", found.path.shown,
                         "` is a pipe or a device, not a regular file");
    }
  }

  absl::Status AddFolder(const Found& folder, int depth) {
    ASSIGN_OR_RETURN(const auto children, Enter(folder, depth));
    for (const StoreEntry& child : children) {
      if (child.name == "_delta_log" || child.name == ".hoodie") {
        return DataError("`", folder.path.shown,
                         "` is a Delta or Hudi table, whose files include "
                         "deleted rows; read it through Spark");
      }
      if (IsHiddenName(child.name)) continue;
      ASSIGN_OR_RETURN(const Found below, Descend(folder, child));
      if (below.entry.kind != EntryKind::kFile ||
          IsDataFile(below.entry, request_.format())) {
        RETURN_IF_ERROR(AddMatch(below, depth + 1));
      }
    }
    for (const StoreEntry& child : children) {
      RETURN_IF_ERROR(CheckNotACopy(JoinPath(folder.path.shown, child.name)));
    }
    return absl::OkStatus();
  }

  // Beside a.csv, a.csv.gz or a.csv.1 may or may not repeat its rows.
  absl::Status CheckNotACopy(const std::string& path) const {
    const std::string original = path.substr(0, path.rfind('.'));
    if (original == path || !original.ends_with("." + request_.format()) ||
        !files_.contains(original) || !files_.contains(path)) {
      return absl::OkStatus();
    }
    return DataError("`", path, "` looks like a copy of `", original,
                     "`; name the files to read with a glob");
  }

  absl::Status AddFile(const Found& found) {
    const auto [entry, is_new] = files_.try_emplace(found.path.shown);
    if (is_new) path_bytes_ += found.path.shown.size();
    if (files_.size() > kMaxListedFiles || path_bytes_ > kMaxListedPathBytes) {
      return DataError("it matches too many files (the limit is ",
                       kMaxListedFiles, "); narrow it, or merge small files");
    }
    entry->second.set_path(found.path.shown);
    entry->second.set_version(found.entry.version);
    entry->second.set_bytes(found.entry.bytes);
    return absl::OkStatus();
  }

  const Roots& roots_;
  const internal::ListFiles& request_;
  const StopToken& stop_;
  // The pattern is `base_`, and then `glob_` name by name.
  std::string base_;
  std::vector<std::string> glob_;
  absl::flat_hash_set<std::pair<std::string, size_t>> matched_;
  int64_t entries_seen_ = 0;
  std::map<std::string, internal::PoolFile> files_;
  size_t path_bytes_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<internal::PoolFile>> ListPattern(
    const Roots& roots, const internal::ListFiles& request,
    const StopToken& stop) {
  arrow::util::InitializeUTF8();
  ASSIGN_OR_RETURN(const RootedPath pattern, roots.Resolve(request.pattern()));
  Listing listing(roots, request, stop);
  RETURN_IF_ERROR(listing.Add(pattern));
  ASSIGN_OR_RETURN(auto files, listing.TakeFiles());
  if (!files.empty()) return files;
  return DataError("no file matches",
                   pattern.shown == request.pattern()
                       ? ""
                       : absl::StrCat(" `", pattern.shown, "`"));
}

}  // namespace insitu
