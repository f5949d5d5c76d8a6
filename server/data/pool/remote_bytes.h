#ifndef SERVER_DATA_POOL_REMOTE_BYTES_H_
#define SERVER_DATA_POOL_REMOTE_BYTES_H_

#include <string>

#include "server/data/file_bytes.h"

namespace insitu {

// For a file whose reads each cost a round trip. It is fetched in large blocks,
// which stay in a nameless file in `scratch` for as long as the result lives.
// For one thread at a time.
absl::StatusOr<FileBytes> SpoolRemoteBytes(FileBytes remote,
                                           const std::string& scratch);

}  // namespace insitu

#endif  // SERVER_DATA_POOL_REMOTE_BYTES_H_
