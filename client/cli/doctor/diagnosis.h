// The doctor's steps, in order. Those for one daemon end at the first failure.
#ifndef CLIENT_CLI_DOCTOR_DIAGNOSIS_H_
#define CLIENT_CLI_DOCTOR_DIAGNOSIS_H_

#include <filesystem>

#include "absl/time/time.h"
#include "client/cli/doctor/report.h"
#include "common/net/endpoints.h"

namespace insitu::cli::doctor {

// Makes the connections that the daemon with this file would, and one to it.
Report DiagnoseDaemon(const std::filesystem::path& config,
                      absl::Duration patience);

// Connects as a client would. Without an `identity`, in plain text.
Report DiagnoseTarget(const Target& target,
                      const std::filesystem::path& identity,
                      bool plaintext_beyond_loopback, absl::Duration patience);

}  // namespace insitu::cli::doctor

#endif  // CLIENT_CLI_DOCTOR_DIAGNOSIS_H_
