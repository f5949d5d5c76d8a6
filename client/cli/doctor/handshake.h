// Opens a connection with OpenSSL itself, which says more than gRPC does.
#ifndef CLIENT_CLI_DOCTOR_HANDSHAKE_H_
#define CLIENT_CLI_DOCTOR_HANDSHAKE_H_

#include "absl/time/time.h"
#include "client/cli/doctor/report.h"
#include "common/net/endpoints.h"
#include "common/pki/identity_folder.h"

namespace insitu::cli::doctor {

// For a certificate that was not found good, ours or a peer's.
Problem CertificateProblem(const pki::Verdict& verdict, bool is_own);

// Whether the target can be reached, and each side takes the other's
// certificate. Without a folder, whether it answers in plain text.
bool CheckConnection(const Target& target, const pki::IdentityFolder* folder,
                     absl::Duration patience, Report& report);

}  // namespace insitu::cli::doctor

#endif  // CLIENT_CLI_DOCTOR_HANDSHAKE_H_
