#ifndef CLIENT_CLI_RESULTS_H_
#define CLIENT_CLI_RESULTS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/commands.h"
#include "common/types/value.h"
#include "insitu/v1/coordinator.pb.h"

namespace insitu::cli {

struct Results {
  std::vector<std::string> names;
  std::vector<Value> values;
  std::optional<v1::RunReport> report;
};

// Makes the folder of --save, so that a bad one fails before the work does.
absl::Status PrepareDelivery(const JobOptions& options);
// Prints the results, or saves them and prints where.
absl::Status Deliver(const Results& results, const JobOptions& options,
                     bool json);

// Does nothing without a path.
absl::Status WriteManifest(const v1::RunReport& report,
                           const std::optional<std::string>& path);

absl::Status WriteFile(const std::string& path, std::string_view bytes);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_RESULTS_H_
