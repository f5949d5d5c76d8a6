#include "server/worker/model_store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "common/base/durable_file.h"
#include "common/base/errors.h"
#include "common/base/sha256.h"

namespace insitu {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kIndexName = "index.json";
constexpr std::string_view kModelExtension = ".onnx";
// Of pairs of owner and model. Beyond it, programs must send theirs again.
constexpr size_t kMaxSentRemembered = 100'000;

// Small files must not be free, or there could be any number of them.
int64_t SpaceFor(int64_t size) { return std::max<int64_t>(size, 4096); }

absl::Status NoSuchModelError(const std::string& name) {
  return absl::NotFoundError(
      absl::StrCat("the worker has no model `", name, "`"));
}

// The system's codes would pass for a policy's refusal, or a missing model.
absl::Status AsStoreError(const absl::Status& status) {
  if (status.ok()) return status;
  return {absl::IsResourceExhausted(status) ? status.code()
                                            : absl::StatusCode::kInternal,
          absl::StrCat("the worker's `state` folder: ", status.message())};
}

}  // namespace

fs::path ModelStore::PathOf(const std::string& id) const {
  return folder_ / absl::StrCat(id, kModelExtension);
}

absl::Status ModelStore::Open() {
  absl::MutexLock lock(writing_);
  std::error_code error;
  if (!fs::exists(folder_, error)) return absl::OkStatus();
  return WithPrefix(TakeOver(), folder_.string());
}

absl::Status ModelStore::TakeOver() {
  FileDescriptor folder(
      open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.is_open())
    return absl::ErrnoToStatus(errno, "cannot open the folder");
  if (flock(folder.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return DataError(
        "another worker uses the folder; give each its own `state`");
  }
  ASSIGN_OR_RETURN(ModelIndex index, ModelIndex::Read(folder_ / kIndexName));
  absl::MutexLock lock(mutex_);
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error), end;
       !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    const fs::path& path = entry->path();
    if (path.extension() == kPartialExtension) fs::remove(path, ignored);
    const auto size = static_cast<int64_t>(entry->file_size(ignored));
    if (path.extension() == kModelExtension &&
        IsSha256Hex(path.stem().string()) && size >= 0) {
      stored_[path.stem()] = {size, entry->last_write_time(ignored)};
    }
  }
  if (error)
    return absl::ErrnoToStatus(error.value(), "cannot list the folder");
  if (index.version == 1) {
    // It did not list them, and all of its callers were anonymous.
    const std::set<std::string> named = index.NamedIds();
    for (const auto& [id, stored] : stored_) {
      if (!named.contains(id)) index.owners[""].sent.insert(id);
    }
  }
  index_ = std::move(index);
  locked_folder_ = std::move(folder);
  return absl::OkStatus();
}

void ModelStore::Erase(const std::string& id) {
  std::error_code ignored;
  fs::remove(PathOf(id), ignored);
  stored_.erase(id);
}

absl::Status ModelStore::MakeRoomFor(const ModelFile& file) {
  absl::MutexLock lock(mutex_);
  const std::set<std::string> named = index_.NamedIds();
  int64_t kept = SpaceFor(file.size);
  std::vector<std::pair<fs::file_time_type, std::string>> unnamed;
  for (const auto& [id, stored] : stored_) {
    if (id == file.id) continue;
    if (named.contains(id)) {
      kept += SpaceFor(stored.size);
    } else {
      unnamed.emplace_back(stored.last_used, id);
    }
  }
  if (kept > max_bytes_) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the model does not fit in the worker's ", max_bytes_ >> 20,
        " MiB for models (model_store_mb), beside those that have names"));
  }
  std::ranges::sort(unnamed, std::greater());
  for (const auto& [last_used, id] : unnamed) {
    kept += SpaceFor(stored_[id].size);
    if (kept > max_bytes_) Erase(id);
  }
  return absl::OkStatus();
}

absl::Status ModelStore::SetIndex(ModelIndex index) {
  std::set<std::string> kept = index.NamedIds();
  {
    absl::MutexLock lock(mutex_);
    for (auto& [owner, held] : index.owners) {
      std::erase_if(held.sent, [&](const std::string& id) {
        return !stored_.contains(id);
      });
      kept.insert(held.sent.begin(), held.sent.end());
    }
  }
  RETURN_IF_ERROR(AsStoreError(index.Write(folder_ / kIndexName)));
  absl::MutexLock lock(mutex_);
  for (const std::string& id :
       std::exchange(index_, std::move(index)).NamedIds()) {
    if (!kept.contains(id)) Erase(id);
  }
  return absl::OkStatus();
}

absl::StatusOr<ModelIndex> ModelStore::IndexToChange() {
  if (!locked_folder_.is_open()) {
    RETURN_IF_ERROR(AsStoreError(MakeFolder(folder_)));
    RETURN_IF_ERROR(AsStoreError(TakeOver()));
  }
  absl::MutexLock lock(mutex_);
  return index_;
}

absl::Status ModelStore::Write(const ModelFile& file) {
  ASSIGN_OR_RETURN(const Tensor bytes, file.read());
  RETURN_IF_ERROR(MakeRoomFor(file));
  // Even if it is there already, which mends a damaged copy.
  RETURN_IF_ERROR(AsStoreError(
      ReplaceFile(PathOf(file.id),
                  {bytes.data<char>(), static_cast<size_t>(bytes.size())})));
  absl::MutexLock lock(mutex_);
  stored_[file.id] = {file.size, fs::file_time_type::clock::now()};
  return absl::OkStatus();
}

absl::Status ModelStore::AddSent(const ModelFile& file,
                                 const std::string& owner) {
  absl::MutexLock change(writing_);
  ASSIGN_OR_RETURN(ModelIndex index, IndexToChange());
  RETURN_IF_ERROR(Write(file));
  size_t remembered = 0;
  for (auto& [other, held] : index.owners) {
    remembered += held.sent.size();
    if (remembered > kMaxSentRemembered && other != owner) held.sent.clear();
  }
  index.owners[owner].sent.insert(file.id);
  return SetIndex(std::move(index));
}

absl::Status ModelStore::AddNamed(const ModelFile& file,
                                  const std::string& name,
                                  const std::string& owner) {
  absl::MutexLock change(writing_);
  ASSIGN_OR_RETURN(ModelIndex index, IndexToChange());
  ModelIndex::Names& names = index.owners[owner].names;
  names[name] = file.id;
  const size_t most = owner.empty() ? kMaxSharedNames : kMaxNamesPerAnalyst;
  if (names.size() > most) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the worker already has ", most, " named models of yours"));
  }
  RETURN_IF_ERROR(Write(file));
  return SetIndex(std::move(index));
}

absl::Status ModelStore::RemoveName(const std::string& name,
                                    const std::string& owner) {
  absl::MutexLock change(writing_);
  absl::ReleasableMutexLock lock(mutex_);
  ModelIndex index = index_;
  lock.Release();
  if (index.owners[owner].names.erase(name) > 0)
    return SetIndex(std::move(index));
  if (!index.Of("").names.contains(name)) return NoSuchModelError(name);
  return absl::PermissionDeniedError(absl::StrCat(
      "the model `", name, "` is shared, so only an admin can unload it"));
}

absl::StatusOr<Tensor> ModelStore::Read(const std::string& id, int64_t size) {
  ASSIGN_OR_RETURN(Tensor bytes, Tensor::Allocate(DType::kUint8, {size}));
  std::ifstream stream(PathOf(id), std::ios::binary);
  if (stream.read(bytes.mutable_data<char>(), size) &&
      ModelFile::Of(bytes).id == id)
    return bytes;
  LOG(WARNING) << PathOf(id) << " is missing, unreadable or damaged";
  // Forgotten, so that a coordinator sends it again and the copy is replaced.
  absl::MutexLock lock(mutex_);
  stored_.erase(id);
  return absl::AbortedError(
      "the worker's stored copy of the model is missing or damaged; load the "
      "model again");
}

ModelFile ModelStore::FileOf(const std::string& id) {
  auto found = stored_.find(id);
  const int64_t size = found == stored_.end() ? 0 : found->second.size;
  return {id, size, [this, id, size] { return Read(id, size); }};
}

std::optional<ModelFile> ModelStore::Find(const std::string& id,
                                          const std::string& owner) {
  absl::MutexLock lock(mutex_);
  auto found = stored_.find(id);
  if (found == stored_.end() || !index_.Shows(id, owner)) return std::nullopt;
  found->second.last_used = fs::file_time_type::clock::now();
  return FileOf(id);
}

absl::StatusOr<ModelFile> ModelStore::FindByName(const std::string& name,
                                                 const std::string& owner) {
  absl::MutexLock lock(mutex_);
  for (const ModelIndex::Names* names : index_.NamesSeenBy(owner)) {
    auto found = names->find(name);
    if (found != names->end()) return FileOf(found->second);
  }
  return NoSuchModelError(name);
}

std::map<std::string, ModelFile> ModelStore::Named(const std::string& owner) {
  absl::MutexLock lock(mutex_);
  std::map<std::string, ModelFile> files;
  for (const ModelIndex::Names* names : index_.NamesSeenBy(owner)) {
    for (const auto& [name, id] : *names) files.emplace(name, FileOf(id));
  }
  return files;
}

}  // namespace insitu
