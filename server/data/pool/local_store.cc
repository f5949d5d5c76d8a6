// Files on a local or a network file system. A staging folder holds the tasks'
// files, and then the folder `parts`, which one rename makes the target.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/time/clock.h"
#include "arrow/io/file.h"
#include "arrow/memory_pool.h"
#include "arrow/result.h"
#include "common/base/errors.h"
#include "common/base/file_descriptor.h"
#include "server/data/pool/store.h"
#include "server/data/problem.h"

namespace insitu {
namespace {

constexpr size_t kMaxChildren = 1'000'000;
constexpr absl::Duration kCommitLockWait = absl::Seconds(30);

absl::Status SystemError(int number = errno) {
  return DataError(std::generic_category().message(number));
}

absl::Status SystemCall(int result) {
  return result == 0 ? absl::OkStatus() : SystemError();
}

bool PathExists(const std::string& path) {
  struct stat facts{};
  return lstat(path.c_str(), &facts) == 0;
}

absl::Status SyncFolderIfPossible(const std::filesystem::path& folder) {
  const FileDescriptor opened(
      open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Some file systems cannot sync a folder.
  if (opened.is_open() && (fsync(opened.get()) == 0 || errno == EINVAL)) {
    return absl::OkStatus();
  }
  return SystemError();
}

// Opens `folder` to those who may use `target`, if that exists, and no others.
absl::Status CopyAccess(const std::string& target, const std::string& folder) {
  struct stat old{};
  struct stat own{};
  if (lstat(target.c_str(), &old) != 0) {
    return errno == ENOENT ? absl::OkStatus() : SystemError();
  }
  RETURN_IF_ERROR(SystemCall(lstat(folder.c_str(), &own)));
  mode_t mode = (old.st_mode & ALLPERMS) | S_IRWXU;
  if (own.st_gid != old.st_gid &&
      chown(folder.c_str(), own.st_uid, old.st_gid) != 0) {
    // The worker is not in that group. Its own gets what everyone has.
    mode = (mode & ~S_IRWXG) | ((mode & S_IRWXO) << 3);
  }
  if (mode == (own.st_mode & ALLPERMS)) return absl::OkStatus();
  return SystemCall(chmod(folder.c_str(), mode));
}

class LocalPendingFile final : public PendingFile {
 public:
  LocalPendingFile(std::string partial, std::string path,
                   std::shared_ptr<arrow::io::FileOutputStream> stream)
      : partial_(std::move(partial)),
        path_(std::move(path)),
        stream_(std::move(stream)) {}
  LocalPendingFile(const LocalPendingFile&) = delete;
  LocalPendingFile& operator=(const LocalPendingFile&) = delete;

  ~LocalPendingFile() override {
    if (kept_) return;
    ARROW_UNUSED(stream_->Close());
    unlink(partial_.c_str());
  }

  std::shared_ptr<arrow::io::OutputStream> stream() override { return stream_; }

  absl::Status Keep() override {
    RETURN_IF_ERROR(SystemCall(fsync(stream_->file_descriptor())));
    if (const auto closed = stream_->Close(); !closed.ok()) {
      return StoreError(closed);
    }
    kept_ = rename(partial_.c_str(), path_.c_str()) == 0;
    if (kept_) return absl::OkStatus();
    return errno == ENOENT ? NotBegunError() : SystemError();
  }

 private:
  const std::string partial_;
  const std::string path_;
  const std::shared_ptr<arrow::io::FileOutputStream> stream_;
  bool kept_ = false;
};

// Two exchanges at once would bring the old folder back.
absl::StatusOr<FileDescriptor> LockStaging(const std::string& staging) {
  FileDescriptor lock(open(JoinPath(staging, "lock").c_str(),
                           O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (!lock.is_open()) return errno == ENOENT ? NotBegunError() : SystemError();
  const absl::Time deadline = absl::Now() + kCommitLockWait;
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (absl::Now() > deadline) {
      return DataError("another worker is still committing it");
    }
    absl::SleepFor(absl::Milliseconds(20));
  }
  return lock;
}

std::string StagedPath(const StagedFolder& folder, std::string_view file) {
  return absl::StrCat(folder.staging(), "/file-", file);
}

// Where the old folder waits on a file system that cannot exchange two.
std::string DisplacedPath(const StagedFolder& folder) {
  return JoinPath(folder.staging(), "old");
}

// Goes on from wherever an earlier try stopped.
absl::Status GatherParts(const StagedFolder& folder,
                         const std::vector<std::string>& files,
                         const std::string& parts) {
  if (mkdir(parts.c_str(), 0777) != 0 && errno != EEXIST) return SystemError();
  RETURN_IF_ERROR(CopyAccess(folder.target, parts));
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string part =
        JoinPath(parts, PartStem(i, files.size()) + ".parquet");
    if (rename(StagedPath(folder, files[i]).c_str(), part.c_str()) == 0) {
      continue;
    }
    if (errno != ENOENT) return SystemError();
    if (!PathExists(part)) return PartMissingError(files[i]);
  }
  ASSIGN_OR_RETURN(const auto success,
                   CreateLocalFile(JoinPath(parts, kSuccessFile),
                                   JoinPath(folder.staging(), "receipt")));
  if (const auto written = success->stream()->Write(folder.receipt());
      !written.ok()) {
    return StoreError(written);
  }
  RETURN_IF_ERROR(success->Keep());
  return SyncFolderIfPossible(parts);
}

absl::Status ShowParts(const StagedFolder& folder, const std::string& parts) {
  const char* target = folder.target.c_str();
  const bool replaces = folder.overwrite && PathExists(folder.target);
  if (renameat2(AT_FDCWD, parts.c_str(), AT_FDCWD, target,
                replaces ? RENAME_EXCHANGE : RENAME_NOREPLACE) == 0) {
    return absl::OkStatus();
  }
  // NFS has neither flag. A plain rename replaces no folder that has files.
  if (errno == EINVAL || errno == ENOSYS) {
    if (replaces) {
      RETURN_IF_ERROR(
          SystemCall(rename(target, DisplacedPath(folder).c_str())));
    }
    if (rename(parts.c_str(), target) == 0) return absl::OkStatus();
  }
  return errno == EEXIST || errno == ENOTEMPTY ? TargetExistsError()
                                               : SystemError();
}

class LocalStore final : public Store {
 public:
  bool is_remote() const override { return false; }

  absl::StatusOr<StoreEntry> Describe(const std::string& path) override {
    StoreEntry entry = {.name = path.substr(path.rfind('/') + 1)};
    struct stat facts{};
    if (lstat(path.c_str(), &facts) != 0) {
      if (errno == ENOENT || errno == ENOTDIR) return entry;
      return SystemError();
    }
    entry.kind = S_ISREG(facts.st_mode)   ? StoreEntry::Kind::kFile
                 : S_ISDIR(facts.st_mode) ? StoreEntry::Kind::kFolder
                 : S_ISLNK(facts.st_mode) ? StoreEntry::Kind::kLink
                                          : StoreEntry::Kind::kSpecial;
    entry.bytes = facts.st_size;
    entry.version = absl::StrCat(facts.st_size, "-", facts.st_mtim.tv_sec, ".",
                                 facts.st_mtim.tv_nsec);
    return entry;
  }

  absl::StatusOr<std::vector<StoreEntry>> Children(
      const std::string& folder) override {
    std::vector<StoreEntry> children;
    std::error_code error;
    for (std::filesystem::directory_iterator child(folder, error), end;
         !error && child != end; child.increment(error)) {
      if (children.size() == kMaxChildren) {
        return DataError("the folder has over ", kMaxChildren, " entries");
      }
      ASSIGN_OR_RETURN(children.emplace_back(), Describe(child->path()));
    }
    if (error) return SystemError(error.value());
    return children;
  }

  absl::StatusOr<FileBytes> Open(const std::string& file) override {
    // It does not block if the file has just become a pipe.
    const int descriptor =
        open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0) return SystemError();
    auto opened =
        arrow::io::ReadableFile::Open(descriptor, arrow::system_memory_pool());
    if (opened.ok()) return *opened;
    close(descriptor);
    return StoreError(opened.status());
  }

  absl::Status Begin(const StagedFolder& folder) override {
    RETURN_IF_ERROR(CheckTarget(folder));
    std::error_code error;
    std::filesystem::create_directories(folder.staging(), error);
    if (error) return SystemError(error.value());
    return CopyAccess(folder.target, folder.staging());
  }

  absl::StatusOr<std::unique_ptr<PendingFile>> Create(
      const StagedFolder& folder, const std::string& file) override {
    auto pending =
        CreateLocalFile(StagedPath(folder, file),
                        absl::StrCat(folder.staging(), "/partial-", file));
    if (!pending.ok() && !PathExists(folder.staging())) return NotBegunError();
    return pending;
  }

  absl::Status Commit(const StagedFolder& folder,
                      const std::vector<std::string>& files) override {
    absl::Status shown = Show(folder, files);
    if (!shown.ok() && !HasReceipt(folder.target, folder).value_or(false)) {
      return shown;
    }
    RETURN_IF_ERROR(SyncFolderIfPossible(
        std::filesystem::path(folder.target).parent_path()));
    // The result stands even if what it replaced cannot be removed.
    if (const absl::Status removed = Abort(folder); !removed.ok()) {
      Warn(folder.staging(), {.text = std::string(removed.message())});
    }
    return absl::OkStatus();
  }

  absl::Status Abort(const StagedFolder& folder) override {
    if (PathExists(DisplacedPath(folder)) && !PathExists(folder.target)) {
      RETURN_IF_ERROR(SystemCall(
          rename(DisplacedPath(folder).c_str(), folder.target.c_str())));
    }
    // Moved first, so that no task adds to it and no commit shows half of it.
    // On a full disk even that may fail.
    std::string doomed = folder.staging() + "-gone";
    if (rename(folder.staging().c_str(), doomed.c_str()) != 0 &&
        errno != ENOENT) {
      doomed = folder.staging();
    }
    std::error_code error;
    std::filesystem::remove_all(doomed, error);
    // A call that was under way can still add or remove an entry.
    if (error) std::filesystem::remove_all(doomed, error);
    return error ? SystemError(error.value()) : absl::OkStatus();
  }

 private:
  absl::Status Show(const StagedFolder& folder,
                    const std::vector<std::string>& files) {
    ASSIGN_OR_RETURN(const FileDescriptor lock, LockStaging(folder.staging()));
    ASSIGN_OR_RETURN(const bool done, HasReceipt(folder.target, folder));
    if (done) return absl::OkStatus();
    RETURN_IF_ERROR(CheckTarget(folder));
    const std::string parts = JoinPath(folder.staging(), "parts");
    RETURN_IF_ERROR(GatherParts(folder, files, parts));
    return ShowParts(folder, parts);
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<PendingFile>> CreateLocalFile(
    std::string path, std::string partial) {
  auto stream = arrow::io::FileOutputStream::Open(partial);
  if (!stream.ok()) return StoreError(stream.status());
  return std::make_unique<LocalPendingFile>(std::move(partial), std::move(path),
                                            *stream);
}

std::unique_ptr<Store> MakeLocalStore() {
  return std::make_unique<LocalStore>();
}

}  // namespace insitu
