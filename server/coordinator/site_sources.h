#ifndef SERVER_COORDINATOR_SITE_SOURCES_H_
#define SERVER_COORDINATOR_SITE_SOURCES_H_

#include <string>

#include "absl/status/statusor.h"
#include "common/ops/graph.h"
#include "server/coordinator/cluster.h"

namespace insitu {

// The sites behind a `table` op. An empty `chosen` means all. UNAVAILABLE, with
// the sites in its detail, if some that may have the dataset are unregistered.
absl::StatusOr<Source> ResolveSource(const ClusterSnapshot& cluster,
                                     const std::string& dataset,
                                     const Strings& chosen,
                                     const Strings& excluded);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_SITE_SOURCES_H_
