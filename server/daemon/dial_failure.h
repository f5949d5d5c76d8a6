#ifndef SERVER_DAEMON_DIAL_FAILURE_H_
#define SERVER_DAEMON_DIAL_FAILURE_H_

#include <string>
#include <string_view>

#include "common/net/endpoints.h"

namespace insitu {

// Why a call to `target` ended or never began, in plain words. `daemon` is what
// should have answered: "worker" or "coordinator".
std::string DialFailureText(const grpc::Status& status, const Target& target,
                            std::string_view daemon);

}  // namespace insitu

#endif  // SERVER_DAEMON_DIAL_FAILURE_H_
