#ifndef SERVER_DATA_POOL_ROOTS_H_
#define SERVER_DATA_POOL_ROOTS_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/data/pool/pool_files.h"
#include "server/data/pool/store.h"

namespace insitu {

// A path under a root, which need not exist.
struct RootedPath {
  Store* store = nullptr;
  // Absolute and without `..`, but with its links: for users and other workers.
  std::string shown;
  // Without links: for the store.
  std::string real;
  bool writable = false;
  bool is_root = false;
};

// The one way from a peer's path to a store. Thread-safe.
class Roots {
 public:
  static absl::StatusOr<Roots> Open(const std::vector<PoolRoot>& roots);

  // A relative path starts at the first root. Errors are DataErrors without the
  // path, and are the same whatever exists outside the roots.
  absl::StatusOr<RootedPath> Resolve(std::string_view path) const;

  // For a write to a path that is not writable. It names the path.
  absl::Status ReadOnlyError(const RootedPath& path) const;

 private:
  struct Root {
    std::string shown;
    std::string real;
    bool writable = false;
    std::unique_ptr<Store> store;
  };

  absl::Status OutsideError() const;

  std::vector<Root> roots_;
};

}  // namespace insitu

#endif  // SERVER_DATA_POOL_ROOTS_H_
