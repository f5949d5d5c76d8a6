#ifndef SERVER_DATA_POOL_LISTING_H_
#define SERVER_DATA_POOL_LISTING_H_

#include <vector>

#include "absl/status/statusor.h"
#include "common/base/stop_token.h"
#include "internal/pool.pb.h"
#include "server/data/pool/roots.h"

namespace insitu {

// The data files that a file, a folder or a glob stands for, in order of path:
// part.2 comes before part.10. There is at least one.
absl::StatusOr<std::vector<internal::PoolFile>> ListPattern(
    const Roots& roots, const internal::ListFiles& request,
    const StopToken& stop);

}  // namespace insitu

#endif  // SERVER_DATA_POOL_LISTING_H_
