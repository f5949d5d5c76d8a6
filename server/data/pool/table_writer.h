#ifndef SERVER_DATA_POOL_TABLE_WRITER_H_
#define SERVER_DATA_POOL_TABLE_WRITER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/data/pool/pool_files.h"
#include "server/data/pool/store.h"

namespace insitu {

enum class WrittenFormat : uint8_t { kParquet, kArrow };

// Every error, the writer's too, starts with `context`.
absl::StatusOr<std::unique_ptr<TableWriter>> StartTable(
    absl::StatusOr<std::unique_ptr<PendingFile>> file, WrittenFormat format,
    const std::vector<ColumnSchema>& columns, const std::string& context);

}  // namespace insitu

#endif  // SERVER_DATA_POOL_TABLE_WRITER_H_
