// The way to a daemon's port: name, TCP and proxy.
#ifndef CLIENT_CLI_DOCTOR_ROUTE_H_
#define CLIENT_CLI_DOCTOR_ROUTE_H_

#include "absl/time/time.h"
#include "client/cli/doctor/report.h"
#include "common/base/file_descriptor.h"
#include "common/net/endpoints.h"

namespace insitu::cli::doctor {

// A connection whose reads and writes give up after `patience`. It is not open
// if a step failed.
FileDescriptor Reach(const Target& target, absl::Duration patience,
                     Report& report);

}  // namespace insitu::cli::doctor

#endif  // CLIENT_CLI_DOCTOR_ROUTE_H_
