// Objects on S3, which has no rename. A commit copies the staged parts to the
// target while a marker there keeps our readers and other writers out. Writing
// `_SUCCESS` decides it: until then nothing old has been touched, and an abort
// takes the new parts away; from then on, an abort finishes the commit.
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "arrow/filesystem/s3fs.h"
#include "arrow/io/interfaces.h"
#include "arrow/util/key_value_metadata.h"
#include "common/base/errors.h"
#include "server/data/pool/store.h"

namespace insitu {
namespace {

constexpr double kConnectSeconds = 5;
constexpr double kStalledSeconds = 30;
constexpr int kS3Attempts = 4;

absl::Status FromS3(const arrow::Status& status) {
  return status.ok() ? absl::OkStatus() : StoreError(status);
}

template <typename T>
absl::StatusOr<T> FromS3(arrow::Result<T> result) {
  if (!result.ok()) return StoreError(result.status());
  return std::move(result).MoveValueUnsafe();
}

// The AWS SDK, which a process can start once and must stop before it exits.
absl::StatusOr<std::shared_ptr<void>> ShareS3Library() {
  static constinit absl::Mutex mutex(absl::kConstInit);
  static constinit std::weak_ptr<void> shared;
  absl::MutexLock lock(mutex);
  if (auto library = shared.lock()) return library;
  // Without keys or a region, the SDK would ask the cloud's metadata address.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): see PoolFiles::Create().
  setenv("AWS_EC2_METADATA_DISABLED", "true", /*replace=*/0);
  RETURN_IF_ERROR(FromS3(arrow::fs::EnsureS3Initialized()));
  std::shared_ptr<void> library(
      &mutex, [](void*) { ARROW_UNUSED(arrow::fs::FinalizeS3()); });
  shared = library;
  return library;
}

// curl knows only the place that it was built with. Empty leaves it to curl.
std::string HostAuthorities() {
  for (const char* bundle : {
           "/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu, Arch
           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // RHEL, Fedora
           "/etc/ssl/ca-bundle.pem",                             // SUSE
       }) {
    std::error_code error;
    if (std::filesystem::is_regular_file(bundle, error)) return bundle;
  }
  return "";
}

std::string KeyOf(std::string_view path) {
  return std::string(absl::StripPrefix(path, kS3Scheme));
}

StoreEntry EntryOf(const arrow::fs::FileInfo& info) {
  StoreEntry entry = {.name = info.base_name()};
  if (info.IsDirectory()) entry.kind = StoreEntry::Kind::kFolder;
  if (!info.IsFile()) return entry;
  entry.kind = StoreEntry::Kind::kFile;
  entry.bytes = info.size();
  // Some servers list milliseconds, but a header has none.
  entry.version = absl::StrCat(
      info.size(), "-",
      std::chrono::floor<std::chrono::seconds>(info.mtime().time_since_epoch())
          .count());
  return entry;
}

std::string MarkerOf(const StagedFolder& folder) {
  return absl::StrCat(kIncompleteMarker, folder.token);
}

// New parts must not replace old ones before the commit is decided.
std::string PartSuffix(const StagedFolder& folder) {
  return folder.overwrite ? absl::StrCat("-", folder.token, ".parquet")
                          : ".parquet";
}

class S3Store final : public Store {
 public:
  S3Store(std::shared_ptr<void> library,
          std::shared_ptr<arrow::fs::S3FileSystem> s3)
      : library_(std::move(library)), s3_(std::move(s3)) {}

  bool is_remote() const override { return true; }

  absl::StatusOr<StoreEntry> Describe(const std::string& path) override {
    ASSIGN_OR_RETURN(const auto info, FromS3(s3_->GetFileInfo(KeyOf(path))));
    StoreEntry entry = EntryOf(info);
    if (!info.IsFile()) return entry;
    ASSIGN_OR_RETURN(const FileBytes file, Open(path));
    ASSIGN_OR_RETURN(const auto headers, FromS3(file->ReadMetadata()));
    if (headers != nullptr) {
      absl::StrAppend(&entry.version, "-",
                      absl::CHexEscape(headers->Get("ETag").ValueOr("")));
    }
    return entry;
  }

  absl::StatusOr<std::vector<StoreEntry>> Children(
      const std::string& folder) override {
    arrow::fs::FileSelector selector;
    selector.base_dir = KeyOf(folder);
    selector.allow_not_found = true;
    ASSIGN_OR_RETURN(const auto infos, FromS3(s3_->GetFileInfo(selector)));
    std::vector<StoreEntry> children;
    children.reserve(infos.size());
    for (const auto& info : infos) children.push_back(EntryOf(info));
    return children;
  }

  absl::StatusOr<FileBytes> Open(const std::string& file) override {
    return FromS3(s3_->OpenInputFile(KeyOf(file)));
  }

  absl::Status Begin(const StagedFolder& folder) override {
    RETURN_IF_ERROR(CheckTarget(folder));
    return Put(JoinPath(folder.staging(), "begun"), "");
  }

  absl::StatusOr<std::unique_ptr<PendingFile>> Create(
      const StagedFolder& folder, const std::string& file) override {
    RETURN_IF_ERROR(CheckBegun(folder));
    const std::string key = StagedKey(folder, file);
    ASSIGN_OR_RETURN(auto stream, FromS3(s3_->OpenOutputStream(key)));
    return std::make_unique<Upload>(*this, folder, std::move(stream));
  }

  absl::Status Commit(const StagedFolder& folder,
                      const std::vector<std::string>& files) override {
    ASSIGN_OR_RETURN(const bool decided, HasReceipt(folder.target, folder));
    absl::Status copied = decided ? absl::OkStatus() : Decide(folder, files);
    // An earlier try may have got there meanwhile, or an answer been lost.
    if (!copied.ok() && !HasReceipt(folder.target, folder).value_or(false)) {
      return copied;
    }
    return Abort(folder);
  }

  absl::Status Abort(const StagedFolder& folder) override {
    // First, so that a commit under way is not decided.
    ASSIGN_OR_RETURN(const bool begun, HasStaged(folder, "begun"));
    if (begun) {
      RETURN_IF_ERROR(Remove(folder.staging(), "begun"));
    }
    RETURN_IF_ERROR(Settle(folder));
    return RemoveFolder(folder.staging());
  }

 private:
  class Upload final : public PendingFile {
   public:
    Upload(S3Store& store, StagedFolder folder,
           std::shared_ptr<arrow::io::OutputStream> stream)
        : store_(store),
          folder_(std::move(folder)),
          stream_(std::move(stream)) {}
    Upload(const Upload&) = delete;
    Upload& operator=(const Upload&) = delete;

    // A stream that is merely dropped would store what it has.
    ~Upload() override { ARROW_UNUSED(stream_->Abort()); }

    std::shared_ptr<arrow::io::OutputStream> stream() override {
      return stream_;
    }

    absl::Status Keep() override {
      RETURN_IF_ERROR(FromS3(stream_->Close()));
      ASSIGN_OR_RETURN(const bool begun, store_.HasStaged(folder_, "begun"));
      if (begun) return absl::OkStatus();
      RETURN_IF_ERROR(store_.RemoveFolder(folder_.staging()));
      return NotBegunError();
    }

   private:
    S3Store& store_;
    const StagedFolder folder_;
    const std::shared_ptr<arrow::io::OutputStream> stream_;
  };

  absl::Status Decide(const StagedFolder& folder,
                      const std::vector<std::string>& files) {
    RETURN_IF_ERROR(CheckBegun(folder));
    RETURN_IF_ERROR(Claim(folder));
    for (size_t i = 0; i < files.size(); ++i) {
      const std::string part = PartStem(i, files.size()) + PartSuffix(folder);
      RETURN_IF_ERROR(WithPrefix(
          FromS3(s3_->CopyFile(StagedKey(folder, files[i]),
                               KeyOf(JoinPath(folder.target, part)))),
          part));
    }
    RETURN_IF_ERROR(CheckBegun(folder));
    return Put(JoinPath(folder.target, kSuccessFile), folder.receipt());
  }

  // Removes the old parts or the new, and then the marker.
  absl::Status Settle(const StagedFolder& folder) {
    ASSIGN_OR_RETURN(const auto children, Children(folder.target));
    if (std::ranges::count(children, MarkerOf(folder), &StoreEntry::name) ==
        0) {
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const bool decided, HasReceipt(folder.target, folder));
    ASSIGN_OR_RETURN(const bool claimed, HasClaim(folder));
    size_t left = children.size() - 1;
    for (const StoreEntry& child : children) {
      if (child.name == kSuccessFile ||
          child.name.starts_with(kIncompleteMarker)) {
        continue;
      }
      const bool is_new = child.name.ends_with(PartSuffix(folder));
      if (decided ? is_new : !(claimed && is_new)) continue;
      RETURN_IF_ERROR(Remove(folder.target, child.name));
      --left;
    }
    // Arrow leaves an empty object for a folder that it has removed a file of.
    return left == 0 ? RemoveFolder(folder.target)
                     : Remove(folder.target, MarkerOf(folder));
  }

  static std::string StagedKey(const StagedFolder& folder,
                               std::string_view file) {
    return absl::StrCat(KeyOf(folder.staging()), "/file-", file);
  }

  absl::StatusOr<bool> HasStaged(const StagedFolder& folder,
                                 std::string_view name) {
    ASSIGN_OR_RETURN(
        const auto info,
        FromS3(s3_->GetFileInfo(KeyOf(JoinPath(folder.staging(), name)))));
    return info.IsFile();
  }

  absl::StatusOr<bool> HasClaim(const StagedFolder& folder) {
    return HasStaged(folder, "claimed");
  }

  absl::Status CheckBegun(const StagedFolder& folder) {
    ASSIGN_OR_RETURN(const bool begun, HasStaged(folder, "begun"));
    return begun ? absl::OkStatus() : NotBegunError();
  }

  // Of two writers that mark a folder and then list it, at least one sees the
  // other.
  absl::Status Claim(const StagedFolder& folder) {
    ASSIGN_OR_RETURN(const bool claimed, HasClaim(folder));
    if (claimed) return absl::OkStatus();
    RETURN_IF_ERROR(Put(JoinPath(folder.target, MarkerOf(folder)), ""));
    ASSIGN_OR_RETURN(const auto children, Children(folder.target));
    for (const StoreEntry& child : children) {
      if (child.name == MarkerOf(folder)) continue;
      if (child.name.starts_with(kIncompleteMarker)) {
        return IncompleteFolderError(child.name);
      }
      if (!folder.overwrite) return TargetExistsError();
    }
    RETURN_IF_ERROR(CheckReplaceable(children));
    return Put(JoinPath(folder.staging(), "claimed"), "");
  }

  absl::Status Put(const std::string& path, std::string_view contents) {
    ASSIGN_OR_RETURN(const auto stream,
                     FromS3(s3_->OpenOutputStream(KeyOf(path))));
    RETURN_IF_ERROR(FromS3(stream->Write(contents)));
    return FromS3(stream->Close());
  }

  absl::Status Remove(const std::string& folder, std::string_view name) {
    return FromS3(s3_->DeleteFile(KeyOf(JoinPath(folder, name))));
  }

  absl::Status RemoveFolder(const std::string& path) {
    ASSIGN_OR_RETURN(const auto info, FromS3(s3_->GetFileInfo(KeyOf(path))));
    if (!info.IsDirectory()) return absl::OkStatus();
    return FromS3(s3_->DeleteDir(KeyOf(path)));
  }

  const std::shared_ptr<void> library_;
  const std::shared_ptr<arrow::fs::S3FileSystem> s3_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> MakeS3Store(const PoolRoot& root) {
  std::string_view host = absl::StripSuffix(root.endpoint, "/");
  const bool plain = absl::ConsumePrefix(&host, "http://");
  if (!host.empty() && !plain && !absl::ConsumePrefix(&host, "https://")) {
    return DataError("`endpoint` must start with http:// or https://");
  }
  ASSIGN_OR_RETURN(auto library, ShareS3Library());
  auto options = arrow::fs::S3Options::Defaults();
  options.region = root.region;
  options.endpoint_override = host;
  options.scheme = plain ? "http" : "https";
  options.tls_ca_file_path =
      root.ca_file.empty() ? HostAuthorities() : root.ca_file;
  options.connect_timeout = kConnectSeconds;
  options.request_timeout = kStalledSeconds;
  options.retry_strategy =
      arrow::fs::S3RetryStrategy::GetAwsStandardRetryStrategy(kS3Attempts);
  options.background_writes = false;
  // A small file then takes one request, and an abandoned one none.
  options.allow_delayed_open = true;
  ASSIGN_OR_RETURN(auto s3, FromS3(arrow::fs::S3FileSystem::Make(options)));
  return std::make_unique<S3Store>(std::move(library), std::move(s3));
}

}  // namespace insitu
