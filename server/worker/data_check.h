// The work of `insitu data check`, which starts the worker's program for it so
// that it reads files exactly as a worker does.
#ifndef SERVER_WORKER_DATA_CHECK_H_
#define SERVER_WORKER_DATA_CHECK_H_

#include <string>
#include <string_view>
#include <vector>

namespace insitu {

inline constexpr std::string_view kDataCheckFlag = "--check-data";

// `words` follow the flag: "text" or "json"; a configuration file, or an empty
// word; and then names of its datasets, or else paths. Prints the report, and
// returns the exit code.
int DataCheckMain(const std::vector<std::string>& words);

}  // namespace insitu

#endif  // SERVER_WORKER_DATA_CHECK_H_
