#ifndef SERVER_WORKER_POLICY_CONFIG_H_
#define SERVER_WORKER_POLICY_CONFIG_H_

#include "absl/status/statusor.h"
#include "common/config/config_file.h"
#include "server/worker/policy.h"

namespace insitu {

// `inherited` with the keys of `block`, a `policy` in the file `root`.
absl::StatusOr<Policy> ReadPolicy(const ConfigNode& root,
                                  const ConfigNode& block, Policy inherited);

}  // namespace insitu

#endif  // SERVER_WORKER_POLICY_CONFIG_H_
