#ifndef CLIENT_CLI_PROGRAM_JOB_H_
#define CLIENT_CLI_PROGRAM_JOB_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/bindings.h"

namespace insitu::cli {

// A Program from a file, with what is bound in place of the constants of those
// ids or parameters' names. Its outputs are named by their ids.
absl::StatusOr<BoundJob> ProgramJob(
    v1::Program program,
    const std::vector<std::shared_ptr<const sdk::internal::ModelFile>>& models,
    const Bindings& bindings, const ProgramOptions& options);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_PROGRAM_JOB_H_
