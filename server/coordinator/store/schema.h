#ifndef SERVER_COORDINATOR_STORE_SCHEMA_H_
#define SERVER_COORDINATOR_STORE_SCHEMA_H_

#include <filesystem>

#include "server/coordinator/store/database.h"

namespace insitu {

// Makes coordinator.db in the folder, or brings it to this release's version.
Database OpenCoordinatorDatabase(const std::filesystem::path& folder);

}  // namespace insitu

#endif  // SERVER_COORDINATOR_STORE_SCHEMA_H_
