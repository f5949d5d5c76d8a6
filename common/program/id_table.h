#ifndef COMMON_PROGRAM_ID_TABLE_H_
#define COMMON_PROGRAM_ID_TABLE_H_

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "common/base/errors.h"

namespace insitu {

// What the ids of a program or a stage stand for. Each is defined once, before
// its first use.
template <typename T>
class IdTable {
 public:
  absl::Status Define(uint64_t id, const T& value) {
    if (values_.try_emplace(id, value).second) return absl::OkStatus();
    return PlanError("id ", id, " is defined twice");
  }

  absl::StatusOr<T> Find(uint64_t id) const {
    auto found = values_.find(id);
    if (found != values_.end()) return found->second;
    return PlanError("id ", id, " is used before it is defined");
  }

 private:
  absl::flat_hash_map<uint64_t, T> values_;
};

}  // namespace insitu

#endif  // COMMON_PROGRAM_ID_TABLE_H_
