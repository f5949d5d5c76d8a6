#include "server/worker/model_index.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "absl/base/no_destructor.h"
#include "common/base/durable_file.h"
#include "common/base/errors.h"
#include "common/base/sha256.h"
#include "google/protobuf/util/json_util.h"
#include "internal/model_index.pb.h"
#include "server/runtime/model_file.h"

namespace insitu {
namespace {

template <typename Message>
ModelIndex::Held HeldIn(const Message& stored) {
  return {{stored.names().begin(), stored.names().end()},
          {stored.sent().begin(), stored.sent().end()}};
}

template <typename Message>
void StoreHeld(const ModelIndex::Held& held, Message& stored) {
  stored.mutable_names()->insert(held.names.begin(), held.names.end());
  stored.mutable_sent()->Assign(held.sent.begin(), held.sent.end());
}

}  // namespace

absl::StatusOr<ModelIndex> ModelIndex::Read(const std::filesystem::path& file) {
  std::error_code error;
  if (!std::filesystem::exists(file, error) && !error) return ModelIndex();
  std::ifstream stream(file);
  std::ostringstream text;
  text << stream.rdbuf();
  internal::ModelIndex stored;
  const absl::Status parsed = google::protobuf::util::JsonStringToMessage(
      text.view(), &stored, {.ignore_unknown_fields = true});
  const std::string name = file.filename();
  if (stored.format_version() > kFormatVersion) {
    return DataError(name, " has format version ", stored.format_version(),
                     "; this build reads up to ", kFormatVersion);
  }
  ModelIndex index = {.version = stored.format_version()};
  for (const auto& [analyst, held] : stored.analysts()) {
    index.owners[analyst] = HeldIn(held);
  }
  const bool is_new = index.owners.emplace("", HeldIn(stored)).second;
  if (!parsed.ok() || index.version == 0 || !is_new ||
      !std::ranges::all_of(index.NamedIds(), IsSha256Hex)) {
    return DataError(name,
                     " is damaged or unreadable. Restore it, or remove it and "
                     "load the named models again");
  }
  return index;
}

absl::Status ModelIndex::Write(const std::filesystem::path& file) const {
  internal::ModelIndex stored;
  stored.set_format_version(kFormatVersion);
  for (const auto& [owner, held] : owners) {
    if (owner.empty()) {
      StoreHeld(held, stored);
    } else if (!held.names.empty() || !held.sent.empty()) {
      StoreHeld(held, (*stored.mutable_analysts())[owner]);
    }
  }
  std::string text;
  RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(
      stored, &text,
      {.add_whitespace = true, .preserve_proto_field_names = true}));
  return ReplaceFile(file, text);
}

const ModelIndex::Held& ModelIndex::Of(const std::string& owner) const {
  static const absl::NoDestructor<Held> nothing;
  auto found = owners.find(owner);
  return found == owners.end() ? *nothing : found->second;
}

std::array<const ModelIndex::Names*, 2> ModelIndex::NamesSeenBy(
    const std::string& owner) const {
  return {&Of(owner).names, &Of("").names};
}

bool ModelIndex::Shows(const std::string& id, const std::string& owner) const {
  return Of(owner).sent.contains(id) ||
         std::ranges::any_of(NamesSeenBy(owner), [&](const Names* names) {
           return std::ranges::count(*names, id, &Names::value_type::second) >
                  0;
         });
}

std::set<std::string> ModelIndex::NamedIds() const {
  std::set<std::string> ids;
  for (const auto& [owner, held] : owners) {
    for (const auto& [name, id] : held.names) ids.insert(id);
  }
  return ids;
}

}  // namespace insitu
