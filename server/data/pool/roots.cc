#include "server/data/pool/roots.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr size_t kMaxPathBytes = 4096;

// Resolves `.` and `..` by the text alone. S3's buckets lie in a folder
// "s3://".
std::string NormalPath(std::string_view path) {
  const bool on_s3 = absl::ConsumePrefix(&path, kS3Scheme);
  std::string normal =
      std::filesystem::path(absl::StrCat("/", path)).lexically_normal();
  normal.erase(0, normal.find_first_not_of('/'));
  if (normal.ends_with('/')) normal.pop_back();
  return absl::StrCat(on_s3 ? kS3Scheme : "/", normal);
}

bool IsWithin(std::string_view path, std::string_view root) {
  return path == root || path.starts_with(JoinPath(root, ""));
}

// Nothing if a link on the way is broken.
std::optional<std::string> WithoutLinks(const std::string& path) {
  std::error_code error;
  std::filesystem::path existing = path;
  while (existing.has_relative_path() &&
         !std::filesystem::exists(
             std::filesystem::symlink_status(existing, error))) {
    existing = existing.parent_path();
  }
  const std::string real = std::filesystem::canonical(existing, error);
  if (error) return std::nullopt;
  return NormalPath(JoinPath(real, path.substr(existing.native().size())));
}

}  // namespace

absl::StatusOr<Roots> Roots::Open(const std::vector<PoolRoot>& roots) {
  Roots opened;
  for (const PoolRoot& given : roots) {
    const std::string name = absl::StrCat("the root `", given.path, "`");
    Root& root = opened.roots_.emplace_back();
    root.shown = root.real = NormalPath(given.path);
    root.writable = given.writable;
    if (given.path.starts_with(kS3Scheme)) {
      if (root.real == kS3Scheme) return DataError(name, " names no bucket");
      auto store = MakeS3Store(given);
      RETURN_IF_ERROR(WithPrefix(store.status(), name));
      root.store = *std::move(store);
      continue;
    }
    if (!given.path.starts_with('/')) {
      return DataError(name, " must be an absolute path or start with s3://");
    }
    std::error_code error;
    root.real = std::filesystem::canonical(root.shown, error);
    if (error || !std::filesystem::is_directory(root.real, error)) {
      return DataError(name, " is not a folder",
                       error ? ": " + error.message() : "");
    }
    root.store = MakeLocalStore();
  }
  return opened;
}

absl::StatusOr<RootedPath> Roots::Resolve(std::string_view path) const {
  if (path.empty() || path.size() > kMaxPathBytes ||
      absl::StrContains(path, '\0')) {
    return DataError("a path must have 1 to ", kMaxPathBytes,
                     " bytes, and no NUL");
  }
  const bool absolute = path.starts_with('/') || path.starts_with(kS3Scheme);
  if (roots_.empty() || (!absolute && absl::StrContains(path, "://"))) {
    return OutsideError();
  }
  RootedPath rooted;
  rooted.shown = rooted.real = NormalPath(
      absolute ? std::string(path) : JoinPath(roots_[0].shown, path));
  // Before the file system is asked anything.
  if (std::ranges::none_of(roots_, [&](const Root& root) {
        return IsWithin(rooted.shown, root.shown) ||
               IsWithin(rooted.shown, root.real);
      })) {
    return OutsideError();
  }
  if (!rooted.shown.starts_with(kS3Scheme)) {
    rooted.real = WithoutLinks(rooted.shown).value_or("");
  }
  const Root* innermost = nullptr;
  for (const Root& root : roots_) {
    if (IsWithin(rooted.real, root.real) &&
        (innermost == nullptr || root.real.size() > innermost->real.size())) {
      innermost = &root;
    }
  }
  if (innermost == nullptr) {
    return DataError("a link on the path is broken, or ",
                     OutsideError().message());
  }
  rooted.store = innermost->store.get();
  rooted.writable = innermost->writable;
  rooted.is_root = rooted.real == innermost->real;
  return rooted;
}

absl::Status Roots::ReadOnlyError(const RootedPath& path) const {
  std::vector<std::string_view> writable;
  for (const Root& root : roots_) {
    if (root.writable) writable.push_back(root.shown);
  }
  return DataError("`", path.shown, "` is under a read-only root; ",
                   writable.empty() ? "no root has `write: true`"
                                    : "the writable roots are ",
                   absl::StrJoin(writable, ", "));
}

absl::Status Roots::OutsideError() const {
  if (roots_.empty()) {
    return DataError(
        "it is outside the pool's roots: there are none; list folders in "
        "`pool.roots` of the workers' configuration");
  }
  return DataError(
      "it is outside the pool's roots, which are ",
      absl::StrJoin(roots_, ", ", [](std::string* out, const Root& root) {
        absl::StrAppend(out, root.shown, root.writable ? " (writable)" : "");
      }));
}

}  // namespace insitu
