#ifndef SERVER_WORKER_DATASET_CONFIG_H_
#define SERVER_WORKER_DATASET_CONFIG_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "common/config/config_file.h"
#include "server/worker/config.h"

namespace insitu {

// The `datasets` of a worker's file, as docs/datasets.md and
// docs/harmonising.md describe them.
absl::StatusOr<std::map<std::string, DatasetConfig>> ReadDatasets(
    const ConfigNode& root, const Policy& site_policy);

}  // namespace insitu

#endif  // SERVER_WORKER_DATASET_CONFIG_H_
