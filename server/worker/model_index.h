#ifndef SERVER_WORKER_MODEL_INDEX_H_
#define SERVER_WORKER_MODEL_INDEX_H_

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "absl/status/statusor.h"

namespace insitu {

// Whose each model of a store is. The empty owner has the shared names.
struct ModelIndex {
  static constexpr uint32_t kFormatVersion = 2;

  using Names = std::map<std::string, std::string>;  // To ids.
  struct Held {
    Names names;
    std::set<std::string> sent;  // The ids that came with programs.
  };

  // Reads any version so far. A file that does not exist is an empty index.
  static absl::StatusOr<ModelIndex> Read(const std::filesystem::path& file);
  // Always in the newest version.
  absl::Status Write(const std::filesystem::path& file) const;

  const Held& Of(const std::string& owner) const;
  // In the order in which they count.
  std::array<const Names*, 2> NamesSeenBy(const std::string& owner) const;
  // Whether the owner may know that the store has this model.
  bool Shows(const std::string& id, const std::string& owner) const;
  std::set<std::string> NamedIds() const;

  uint32_t version = kFormatVersion;  // Of the file that was read.
  std::map<std::string, Held> owners;
};

}  // namespace insitu

#endif  // SERVER_WORKER_MODEL_INDEX_H_
