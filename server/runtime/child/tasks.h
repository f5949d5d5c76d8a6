#ifndef SERVER_RUNTIME_CHILD_TASKS_H_
#define SERVER_RUNTIME_CHILD_TASKS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/lru_cache.h"
#include "internal/runtime.pb.h"
#include "server/runtime/child/array_session.h"
#include "server/runtime/child/session.h"

namespace insitu {

// Does what a daemon asks, and keeps the models that it used last.
class Tasks {
 public:
  explicit Tasks(int64_t memory_bytes);

  // Returns the reply's values. RESOURCE_EXHAUSTED if memory ran out; any other
  // error is the model's or its inputs', and is short, valid text.
  absl::StatusOr<std::vector<Value>> Do(const internal::RuntimeRequest& request,
                                        std::vector<Value> values,
                                        internal::RuntimeReply& reply);

 private:
  // One of the two is set.
  struct Loaded {
    std::unique_ptr<Session> values;
    std::unique_ptr<ArraySession> arrays;
  };

  absl::StatusOr<std::vector<Value>> DoOrThrow(
      const internal::RuntimeRequest& request, std::vector<Value> values,
      internal::RuntimeReply& reply);
  absl::StatusOr<std::shared_ptr<const Loaded>> Load(
      const internal::RuntimeRequest& request, const Tensor& file);

  const int64_t cache_bytes_;
  LruCache<Loaded> loaded_;
};

}  // namespace insitu

#endif  // SERVER_RUNTIME_CHILD_TASKS_H_
