#ifndef SERVER_DAEMON_UNGUESSABLE_ID_H_
#define SERVER_DAEMON_UNGUESSABLE_ID_H_

#include <string>

#include "absl/status/statusor.h"

namespace insitu {

// For tickets and the like: 128 bits from the kernel, in hexadecimal.
absl::StatusOr<std::string> UnguessableId();

}  // namespace insitu

#endif  // SERVER_DAEMON_UNGUESSABLE_ID_H_
