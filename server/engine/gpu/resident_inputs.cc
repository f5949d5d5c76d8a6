#include "server/engine/gpu/resident_inputs.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/base/errors.h"

namespace insitu {
namespace {

constexpr size_t kMaxCopies = 16384;

}  // namespace

bool ResidentInputs::Copy::IsStale() const {
  return std::ranges::any_of(originals, &std::weak_ptr<void>::expired);
}

std::string ResidentInputs::NameOf(absl::Span<const Tensor> parts) {
  std::string key;
  for (const Tensor& part : parts) {
    if (part.storage() == nullptr) return "";
    absl::StrAppend(&key, reinterpret_cast<uintptr_t>(part.data<std::byte>()),
                    " ", static_cast<int>(part.dtype()), " ",
                    absl::StrJoin(part.shape(), ","), " ",
                    absl::StrJoin(part.strides(), ","), ";");
  }
  absl::MutexLock lock(mutex_);
  if (const auto found = copies_.find(key); found != copies_.end()) {
    // While the originals live, nothing else can be at their addresses.
    if (!found->second.IsStale()) return found->second.name;
    static_cast<void>(device_.DropResident(found->second.name.c_str()));
    copies_.erase(found);
  }
  if (copies_.size() >= kMaxCopies) return "";
  Copy& copy = copies_[key] = {.name = absl::StrCat(++last_name_)};
  for (const Tensor& part : parts) copy.originals.push_back(part.storage());
  return copy.name;
}

absl::StatusOr<DeviceArray> ResidentInputs::Get(
    absl::Span<const Tensor> parts) {
  const std::string name = NameOf(parts);
  if (name.empty()) return DeviceArray::Upload(device_, parts);
  Shape shape = parts[0].shape();
  for (const Tensor& part : parts.subspan(1)) shape[0] += part.dim(0);
  if (std::optional<DeviceArray> found =
          DeviceArray::FindResident(device_, name, parts[0].dtype(), shape)) {
    return *std::move(found);
  }
  ASSIGN_OR_RETURN(DeviceArray uploaded, DeviceArray::Upload(device_, parts));
  RETURN_IF_ERROR(uploaded.MakeResident(name));
  return uploaded;
}

void ResidentInputs::Prune() {
  absl::MutexLock lock(mutex_);
  absl::erase_if(copies_, [&](const auto& entry) {
    if (!entry.second.IsStale()) return false;
    // The device may have evicted it already.
    static_cast<void>(device_.DropResident(entry.second.name.c_str()));
    return true;
  });
}

}  // namespace insitu
