#include "server/worker/model_store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "common/base/durable_file.h"
#include "common/base/errors.h"
#include "google/protobuf/util/json_util.h"
#include "internal/model_index.pb.h"

namespace insitu {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kIndexName = "index.json";
constexpr std::string_view kModelExtension = ".onnx";

// Small files must not be free, or there could be any number of them.
int64_t SpaceFor(int64_t size) { return std::max<int64_t>(size, 4096); }

std::set<std::string> IdsOf(const std::map<std::string, std::string>& names) {
  std::set<std::string> ids;
  for (const auto& [name, id] : names) ids.insert(id);
  return ids;
}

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

absl::StatusOr<std::map<std::string, std::string>> ReadIndex(
    const fs::path& file) {
  std::error_code error;
  if (!fs::exists(file, error) && !error)
    return std::map<std::string, std::string>();
  std::ifstream stream(file);
  std::ostringstream text;
  text << stream.rdbuf();
  internal::ModelIndex index;
  const absl::Status parsed = google::protobuf::util::JsonStringToMessage(
      text.view(), &index, {.ignore_unknown_fields = true});
  if (index.format_version() > ModelStore::kFormatVersion) {
    return DataError(kIndexName, " has format version ", index.format_version(),
                     "; this build reads up to ", ModelStore::kFormatVersion);
  }
  if (!parsed.ok() || index.format_version() == 0 ||
      !std::ranges::all_of(index.names(), [](const auto& entry) {
        return IsModelId(entry.second);
      })) {
    return DataError(kIndexName,
                     " is damaged or unreadable. Restore it, or remove it and "
                     "load the named models again");
  }
  return std::map<std::string, std::string>(index.names().begin(),
                                            index.names().end());
}

absl::Status WriteIndex(const fs::path& file,
                        const std::map<std::string, std::string>& names) {
  internal::ModelIndex index;
  index.set_format_version(ModelStore::kFormatVersion);
  index.mutable_names()->insert(names.begin(), names.end());
  std::string text;
  RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(
      index, &text,
      {.add_whitespace = true, .preserve_proto_field_names = true}));
  return ReplaceFile(file, text);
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
  ASSIGN_OR_RETURN(Names names, ReadIndex(folder_ / kIndexName));
  absl::MutexLock lock(mutex_);
  names_ = std::move(names);
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error), end;
       !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    const fs::path& path = entry->path();
    if (path.extension() == kPartialExtension) fs::remove(path, ignored);
    const auto size = static_cast<int64_t>(entry->file_size(ignored));
    if (path.extension() == kModelExtension &&
        IsModelId(path.stem().string()) && size >= 0) {
      stored_[path.stem()] = {size, entry->last_write_time(ignored)};
    }
  }
  if (error)
    return absl::ErrnoToStatus(error.value(), "cannot list the folder");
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
  const std::set<std::string> named = IdsOf(names_);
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

absl::Status ModelStore::SetNames(Names names) {
  RETURN_IF_ERROR(AsStoreError(WriteIndex(folder_ / kIndexName, names)));
  const std::set<std::string> still_named = IdsOf(names);
  absl::MutexLock lock(mutex_);
  for (const auto& [name, id] : std::exchange(names_, std::move(names))) {
    if (!still_named.contains(id)) Erase(id);
  }
  return absl::OkStatus();
}

absl::Status ModelStore::Add(const ModelFile& file, const std::string& name) {
  ASSIGN_OR_RETURN(const Tensor bytes, file.read());
  absl::MutexLock change(writing_);
  if (!locked_folder_.is_open()) {
    RETURN_IF_ERROR(AsStoreError(MakeFolder(folder_)));
    RETURN_IF_ERROR(AsStoreError(TakeOver()));
  }
  Names names;
  bool is_empty = false;
  {
    absl::MutexLock lock(mutex_);
    names = names_;
    is_empty = stored_.empty();
  }
  if (!name.empty()) names[name] = file.id;
  if (names.size() > kMaxNames) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the worker already has ", kMaxNames, " named models"));
  }
  RETURN_IF_ERROR(MakeRoomFor(file));
  // Even if it is there already, which mends a damaged copy.
  RETURN_IF_ERROR(AsStoreError(
      ReplaceFile(PathOf(file.id),
                  {bytes.data<char>(), static_cast<size_t>(bytes.size())})));
  {
    absl::MutexLock lock(mutex_);
    stored_[file.id] = {file.size, fs::file_time_type::clock::now()};
  }
  // The index also holds the format's version, so the first model writes it.
  return name.empty() && !is_empty ? absl::OkStatus()
                                   : SetNames(std::move(names));
}

absl::Status ModelStore::RemoveName(const std::string& name) {
  absl::MutexLock change(writing_);
  absl::ReleasableMutexLock lock(mutex_);
  Names names = names_;
  lock.Release();
  if (names.erase(name) == 0) return NoSuchModelError(name);
  return SetNames(std::move(names));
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

std::optional<ModelFile> ModelStore::Find(const std::string& id) {
  absl::MutexLock lock(mutex_);
  auto found = stored_.find(id);
  if (found == stored_.end()) return std::nullopt;
  found->second.last_used = fs::file_time_type::clock::now();
  return FileOf(id);
}

absl::StatusOr<ModelFile> ModelStore::FindByName(const std::string& name) {
  absl::MutexLock lock(mutex_);
  auto found = names_.find(name);
  if (found == names_.end()) return NoSuchModelError(name);
  return FileOf(found->second);
}

std::map<std::string, ModelFile> ModelStore::Named() {
  absl::MutexLock lock(mutex_);
  std::map<std::string, ModelFile> files;
  for (const auto& [name, id] : names_) files[name] = FileOf(id);
  return files;
}

}  // namespace insitu
