#ifndef SERVER_WORKER_POOL_PORTABLE_TASK_H_
#define SERVER_WORKER_POOL_PORTABLE_TASK_H_

#include <filesystem>

#include "absl/status/status.h"

namespace insitu {

// Runs the serialised PortableTask in `task_file` on the rows of one Arrow IPC
// file, and writes its result as another. After a failure there is no output.
absl::Status RunPortableTask(const std::filesystem::path& task_file,
                             const std::filesystem::path& input,
                             const std::filesystem::path& output);

}  // namespace insitu

#endif  // SERVER_WORKER_POOL_PORTABLE_TASK_H_
